"""Data for the web board's home page: open decisions, open edicts by stage, and the latest to close."""

from dataclasses import dataclass
from heapq import nlargest

from bot.board.spending import BudgetUse, budgets
from config.settings import Settings
from pipeline.rules.labels import state_label
from storage import dockets
from storage.records.chat import Decision
from storage.records.edict import Edict, EdictCard, State
from storage.records.report import Memorial
from storage.store import Reader, Table

SHOWN = 20
RECENT = 8

STAGES: dict[str, tuple[State, ...]] = {
    "plan": (State.PENDING, State.TAIZI, State.ZHONGSHU),
    "review": (State.MENXIA,),
    "work": (State.ASSIGNED, State.NEXT, State.DOING),
    "audit": (State.REVIEW, State.PENDING_CONFIRM),
    "ruling": (State.BLOCKED,),
}

CARDS = Table(dockets.EDICTS.name, EdictCard)


@dataclass(frozen=True)
class Column:
    stage: str
    cards: list[EdictCard]
    count: int


@dataclass(frozen=True)
class Board:
    waiting: list[Decision]
    waiting_count: int
    columns: list[Column]
    open_count: int
    done_count: int
    recent: list[Memorial]
    budgets: list[BudgetUse]


def stage_of(edict: Edict | EdictCard) -> str | None:
    """None once it has closed. While its cancellation is reviewed, it stays where it was."""
    if state_label(edict) == "delivering":
        return "audit"
    state = edict.parked.origin if edict.parked else edict.state
    return next((stage for stage, states in STAGES.items() if state in states), None)


def read(reader: Reader, settings: Settings, everything: bool = False) -> Board:
    """Reads each open edict, but only the last few that closed."""
    cards = sorted(reader.many(CARDS, reader.members(dockets.OPEN_EDICTS)), key=lambda c: (c.priority, c.id))
    columns = []
    for stage in STAGES:
        here = [card for card in cards if stage_of(card) == stage]
        columns.append(Column(stage, here if everything else here[:SHOWN], len(here)))
    # Questions that hold work up go before offers to merge, which finished edicts may leave open for ever.
    holding = {question.decision for card in cards for question in card.questions.values()}
    asked = [int(id) for id in reader.members(dockets.OPEN_DECISIONS)]
    first = nlargest(len(asked) if everything else SHOWN, asked, key=lambda id: (id in holding, id))
    return Board(
        waiting=reader.many(dockets.DECISIONS, first),
        waiting_count=len(asked),
        columns=columns,
        open_count=len(cards),
        done_count=dockets.endings(reader)[State.DONE.value],
        recent=reader.many(dockets.MEMORIALS, dockets.closed_ids(reader, RECENT)),
        budgets=budgets(reader, settings),
    )
