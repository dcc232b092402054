"""Changes that people make to the court's own docket: its chat and its network grants."""

from storage.records.chat import UserMessage
from storage.records.docket import Court


def note_emperor(court: Court, message: UserMessage) -> None:
    """The court's own questions go where an emperor last spoke, but not from a phone to a terminal."""
    stays = court.emperor and (court.chat == message.chat or message.chat.channel == "terminal")
    if message.sender.role == "emperor" and not stays:
        court.emperor, court.chat = message.sender, message.chat


def replace_emperor(court: Court, revoked: str, by: UserMessage) -> None:
    """If the court reports to the person whose key is `revoked`, it turns to whoever revoked them."""
    if court.emperor and court.emperor.key == revoked:
        court.emperor, court.chat = by.sender, by.chat


def end_network_grant(court: Court, project: str) -> None:
    court.online_projects = [each for each in court.online_projects if each != project]
