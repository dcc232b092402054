"""Access control: the users named in the settings and those who paired with a code, with their roles."""

from collections.abc import Callable, Sequence
from typing import Literal

from config.settings import ChannelSettings, Settings
from storage import dockets
from storage.records.chat import ChannelName, Chat, Person
from storage.records.owner import BoardLogin, Member
from storage.store import Reader, Table, Tx, key

Role = Literal["emperor", "guest"]

MEMBERS = Table("member", Member)
BOARD_LINKS = Table("board-link", BoardLogin)
BOARD_SESSIONS = Table("board-session", BoardLogin)


def identify(
    reader: Reader,
    settings: Settings,
    channel: ChannelName,
    id: str,
    name: str = "",
    aliases: Sequence[str] = (),
) -> Person | None:
    """The person with their present role, or None for a stranger. The settings may name them by an alias."""
    roles = {person.role for person in configured(settings, channel) if person.id in (id, *aliases)}
    if member := reader.get(MEMBERS, f"{channel}:{id}"):
        roles.add(member.person.role)
    role: Role = "emperor" if channel == "terminal" or "emperor" in roles else "guest"
    person = Person(channel=channel, id=id, name=name, role=role, aliases=list(aliases))
    return person if roles or channel == "terminal" else None


def is_still_emperor(reader: Reader, settings: Settings, person: Person) -> bool:
    """For what is done in the name of someone who spoke earlier."""
    aliases = person.aliases
    if person.channel == "signal" and not aliases:
        # The first release stored no aliases, so any number in the settings may be theirs.
        aliases = [id for id in settings.signal.emperors if id.startswith("+")]
    now = identify(reader, settings, person.channel, person.id, aliases=aliases)
    return now is not None and now.role == "emperor"


def keeps_role(reader: Reader, settings: Settings, person: Person) -> bool:
    """Whether someone who spoke earlier may still do all that they could then."""
    if person.role == "emperor":
        return is_still_emperor(reader, settings, person)
    return identify(reader, settings, person.channel, person.id, aliases=person.aliases) is not None


def private_chat_key(person: Person) -> str:
    """Where the id of the person's private chat with the bot is kept."""
    return key("private-chat", person.key)


def reach_emperor(reader: Reader, settings: Settings) -> tuple[Person, Chat] | None:
    """Whom to tell of what only an emperor can deal with, and where.

    That is where one last gave an order, or else the private chat of any. The terminal comes last.
    """
    court = dockets.court(reader)
    last = None
    if court.emperor and is_still_emperor(reader, settings, court.emperor):
        last = court.emperor, court.chat
    if last and court.chat.channel != "terminal":
        return last
    listed = [person for channel in settings.channels() for person in configured(settings, channel)]
    joined = [person for person in paired(reader) if person.channel in settings.channels()]
    emperors = [person for person in listed + joined if person.role == "emperor"]
    for person in emperors:
        if id := reader.read(private_chat_key(person)):
            return person, Chat(channel=person.channel, id=id.decode())
    # Only on Feishu does a private chat have an id other than the person's.
    unheard = (
        (each, Chat(channel=each.channel, id=each.id)) for each in emperors if each.channel != "feishu"
    )
    return next(unheard, last)


def chat_for_notices(reader: Reader, settings: Settings) -> Chat:
    """The chat of `reach_emperor`. While there is no emperor, messages wait for the terminal."""
    found = reach_emperor(reader, settings)
    return found[1] if found else Chat(channel="terminal", id="local")


def configured(settings: Settings, channel: ChannelName) -> list[Person]:
    """Those whom the settings name. Only a change of the settings takes their access away."""
    section: ChannelSettings = ChannelSettings() if channel == "terminal" else getattr(settings, channel)
    listed: dict[Role, list[str]] = {"emperor": section.emperors, "guest": section.guests}
    return [
        Person(channel=channel, id=id, role=role)
        for role, ids in listed.items()
        for id in ids
        if section.is_id(id)
    ]


def paired(reader: Reader) -> list[Person]:
    """Those who came in with a code, on every channel, earliest first."""
    return [member.person for member in sorted(reader.all(MEMBERS), key=lambda member: member.paired_at)]


def has_emperor(reader: Reader, settings: Settings, channel: ChannelName) -> bool:
    known = configured(settings, channel) + paired(reader)
    return any(person.channel == channel and person.role == "emperor" for person in known)


def admit(tx: Tx, person: Person, now: float) -> None:
    tx.put(MEMBERS, person.key, Member(person=person, paired_at=now))


def revoke(tx: Tx, person_key: str) -> Person | None:
    """Take away a paired person's access, by `Person.key`. Returns who it was, or None if nobody."""
    member = tx.get(MEMBERS, person_key)
    if member is None:
        return None
    tx.delete(MEMBERS, person_key)
    _end_board_logins(tx, lambda holder: holder.key == person_key)
    return member.person


def end_revoked_board_logins(tx: Tx, settings: Settings) -> None:
    """Delete the logins of those taken out of the settings, so that putting them back revives none."""
    _end_board_logins(tx, lambda holder: not is_still_emperor(tx, settings, holder))


def _end_board_logins(tx: Tx, is_revoked: Callable[[Person], bool]) -> None:
    # They expire by themselves, and so have no index.
    for table in (BOARD_LINKS, BOARD_SESSIONS):
        for name in tx.redis.scan_iter(table.key("*"), count=10_000):
            id = name.decode().rpartition(":")[2]
            if (login := tx.get(table, id)) and login.holder and is_revoked(login.holder):
                tx.unset(table.key(id))
