"""The history of changes to agents' prompts and tools (rule F4). Each is numbered, and can be undone."""

from dataclasses import dataclass, field

from config.roles import AgentId
from storage.records.forms import RosterChange
from storage.records.owner import Revision, Roster
from storage.store import Reader, Table, Tx

ROSTERS = Table("roster", Roster)


@dataclass
class AgentOverrides:
    """What the revisions in force add up to, for one agent."""

    additions: list[str] = field(default_factory=list)
    """To its prompt."""
    granted: set[str] = field(default_factory=set)
    revoked: set[str] = field(default_factory=set)
    specialists: dict[str, str] = field(default_factory=dict)
    """Each one's brief, by name."""


def revisions(reader: Reader) -> list[Revision]:
    """Oldest first, with those that were undone."""
    return (reader.get(ROSTERS, "all") or Roster()).revisions


def apply(tx: Tx, change: RosterChange, edict_id: int | None, now: float) -> int:
    """Put the change in force, and return the number by which it can be undone."""
    earlier = revisions(tx)
    revision = Revision(number=len(earlier) + 1, change=change, edict=edict_id, at=now)
    tx.put(ROSTERS, "all", Roster(revisions=[*earlier, revision]))
    return revision.number


def undo(tx: Tx, number: int) -> Revision | None:
    """Take a revision out of force. None if there is no such revision, or it is already undone."""
    history = revisions(tx)
    revision = next((each for each in history if each.number == number and not each.undone), None)
    if revision:
        revision.undone = True
        tx.put(ROSTERS, "all", Roster(revisions=history))
    return revision


def in_force(reader: Reader, agent: AgentId) -> AgentOverrides:
    """Where revisions disagree about a tool or a specialist, the later one holds."""
    overrides = AgentOverrides()
    for change in (each.change for each in revisions(reader) if not each.undone):
        if change.agent != agent:
            continue
        match change.change:
            case "prompt":
                overrides.additions.append(change.text)
            case "grant":
                overrides.granted.add(change.name)
                overrides.revoked.discard(change.name)
            case "revoke":
                overrides.revoked.add(change.name)
                overrides.granted.discard(change.name)
            case "specialist":
                overrides.specialists[change.name] = change.text
    return overrides
