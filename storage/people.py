"""Access control: the users named in the settings and those who paired with a code, with their roles."""

from collections.abc import Sequence
from typing import Literal

from config.settings import ChannelSettings, Settings
from storage.records.chat import ChannelName, Person
from storage.records.owner import Member
from storage.store import Reader, Table, Tx

Role = Literal["emperor", "guest"]

MEMBERS = Table("member", Member)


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
    if channel == "terminal" or "emperor" in roles:
        return Person(channel=channel, id=id, name=name, role="emperor")
    return Person(channel=channel, id=id, name=name, role="guest") if roles else None


def configured(settings: Settings, channel: ChannelName) -> list[Person]:
    """Those whom the settings name. Only a change of the settings takes their access away."""
    section: ChannelSettings = ChannelSettings() if channel == "terminal" else getattr(settings, channel)
    return [Person(channel=channel, id=id, role="emperor") for id in section.emperors] + [
        Person(channel=channel, id=id, role="guest") for id in section.guests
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
    return member.person
