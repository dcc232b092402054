"""The twelve states, and the only moves between them (rules A1, A2, A4)."""

from config.roles import AgentId
from storage.records.edict import Edict
from storage.records.edict import State as S

MOVES: dict[S, set[S]] = {
    S.PENDING: {S.TAIZI, S.CANCELLED},
    S.TAIZI: {S.ZHONGSHU, S.CANCELLED},
    S.ZHONGSHU: {S.MENXIA, S.BLOCKED, S.CANCELLED},
    S.MENXIA: {S.ASSIGNED, S.ZHONGSHU, S.CANCELLED},
    S.ASSIGNED: {S.DOING, S.NEXT, S.BLOCKED, S.CANCELLED},
    S.NEXT: {S.DOING, S.BLOCKED, S.CANCELLED},
    S.DOING: {S.REVIEW, S.DONE, S.BLOCKED, S.CANCELLED},
    S.REVIEW: {S.DONE, S.MENXIA, S.DOING, S.PENDING_CONFIRM, S.CANCELLED},
    S.PENDING_CONFIRM: {S.DONE, S.REVIEW, S.CANCELLED},
    S.BLOCKED: {S.TAIZI, S.ZHONGSHU, S.MENXIA, S.ASSIGNED, S.NEXT, S.DOING, S.REVIEW, S.CANCELLED},
    S.DONE: set(),
    S.CANCELLED: set(),
}

CONFIRMERS: dict[tuple[S, S], AgentId] = {
    (S.REVIEW, S.DONE): "menxia",
    (S.DOING, S.CANCELLED): "shangshu",
    (S.MENXIA, S.CANCELLED): "zhongshu",
}

# The next state on the way to Blocked, from those with no edge to it (rule A9).
TOWARDS_BLOCKED: dict[S, S] = {
    S.TAIZI: S.ZHONGSHU,
    S.MENXIA: S.ZHONGSHU,
    S.REVIEW: S.DOING,
    S.PENDING_CONFIRM: S.REVIEW,
}


class IllegalMove(Exception):
    def __init__(self, origin: S, target: S, agent: str, why: str) -> None:
        super().__init__(f"{origin} → {target}: {why}")
        self.origin, self.target, self.agent, self.why = origin, target, agent, why


def check_move(edict: Edict, target: S, agent: str) -> None:
    origin = edict.state
    if target not in MOVES[origin]:
        raise IllegalMove(origin, target, agent, "there is no such move")
    if (origin, target) in CONFIRMERS and not (agent == "emperor" and target is S.CANCELLED):
        raise IllegalMove(origin, target, agent, f"it needs {CONFIRMERS[origin, target]} to confirm")
    if (origin, target) == (S.DOING, S.DONE) and edict.mode == "full":
        raise IllegalMove(origin, target, agent, "only a shortcut may skip the audit")
    if edict.parked and target is not edict.parked.origin:
        confirmed = target is edict.parked.target and agent in (edict.parked.confirmer, "emperor")
        if not confirmed and not (agent == "emperor" and target is S.CANCELLED):
            raise IllegalMove(origin, target, agent, f"it waits for {edict.parked.confirmer} to confirm")
