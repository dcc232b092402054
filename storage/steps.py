"""Queues, claims and cancels steps. Each queuing gets a new epoch, which fences off earlier attempts."""

import time
from dataclasses import dataclass

from storage import queues
from storage.records.docket import QueuedStep
from storage.store import Reader, Store, Table, Tx, key

STEPS = Table("step", QueuedStep)
PARKED = key("steps", "parked")
ABANDONED = key("steps", "abandoned")


class Fenced(Exception):
    """This attempt no longer owns its step, and must change nothing."""


@dataclass(frozen=True)
class Claim:
    step: QueuedStep
    deaths: int
    """How many attempts since the step was queued have lost their worker."""


def edict_of(step: QueuedStep) -> int | None:
    """None for a step of a desk or of the court."""
    number = step.docket.removeprefix("e")
    return int(number) if number.isdigit() else None


def enqueue(tx: Tx, step: QueuedStep) -> QueuedStep:
    """Have the step run, or run again. Returns it with its new epoch; an earlier attempt is fenced."""
    queued = _advance(tx, step)
    tx.write(lambda pipe: pipe.srem(PARKED, step.id))
    tx.write(lambda pipe: pipe.srem(ABANDONED, step.id))
    queues.place(tx, queued)
    return queued


def park(tx: Tx, id: str) -> None:
    """Fence the step, and leave it idle until it is queued again."""
    if step := tx.get(STEPS, id):
        _advance(tx, step)
        tx.write(lambda pipe: pipe.sadd(PARKED, id))
        tx.write(lambda pipe: pipe.srem(ABANDONED, id))
        queues.remove(tx, id)


def drop(tx: Tx, id: str) -> None:
    if tx.read(STEPS.key(id)) is not None:
        tx.delete(STEPS, id)
        tx.write(lambda pipe: pipe.srem(PARKED, id))
        tx.write(lambda pipe: pipe.srem(ABANDONED, id))
        queues.remove(tx, id)
        queues.fill_slots(tx)


def rerank(tx: Tx, id: str, rank: int) -> None:
    """Change the step's turn. An attempt that is running goes on."""
    if (step := tx.get(STEPS, id)) and step.rank != rank:
        step.rank = rank
        tx.put(STEPS, id, step)
        queues.rerank(tx, step)


def fence(tx: Tx, step: QueuedStep) -> None:
    """Raise `Fenced` unless this attempt still owns its step when the transaction commits."""
    if _at_epoch(tx, step.id, step.epoch) is None:
        raise Fenced(step.id)


def claim(store: Store, id: str, epoch: int, owner: str) -> Claim | None:
    """Take the lease on a queued step. Only one owner gets it for each epoch."""
    answer = queues.call(store.redis, "claim", id, epoch, owner, queues.LEASE_S, STEPS.key(id))
    return Claim(STEPS.parse(id, answer[1] or b""), answer[0]) if answer else None


def renew(store: Store, step: QueuedStep) -> bool:
    """Keep the lease. False once the attempt has lost its step."""
    return bool(queues.call(store.redis, "renew", step.id, step.epoch, queues.LEASE_S))


def revive(tx: Tx, id: str, epoch: int, *, died: bool) -> None:
    """Run again an attempt that was cut off, unless the step has moved on. `died` counts against the step."""
    if step := _at_epoch(tx, id, epoch):
        queues.resume(tx, _advance(tx, step), died)
    elif tx.read(STEPS.key(id)) is None:
        queues.remove(tx, id)
        queues.fill_slots(tx)


def push_again(tx: Tx, id: str) -> None:
    """Queue once more a step whose job was lost between the queue and the claim."""
    if step := tx.get(STEPS, id):
        queues.push_again(tx, step)


def abandon(tx: Tx, id: str) -> None:
    """Take a step that cannot be ended out of the queues, until it is queued again or the bot restarts."""
    tx.write(lambda pipe: pipe.sadd(ABANDONED, id))
    queues.remove(tx, id)
    queues.fill_slots(tx)


def unplaced(reader: Reader) -> set[str]:
    """Steps that should run and of which the queues know nothing, as after a restore."""
    idle = {*reader.members(PARKED), *reader.members(ABANDONED)}
    return set(reader.members(STEPS.index)) - idle - queues.placed(reader)


def replace(tx: Tx, id: str) -> None:
    """Arm an unplaced step."""
    step = tx.get(STEPS, id)
    if step and not tx.redis.hexists(queues.PLACES, id) and not tx.redis.sismember(PARKED, id):
        enqueue(tx, step)


def _at_epoch(tx: Tx, id: str, epoch: int) -> QueuedStep | None:
    step = tx.get(STEPS, id)
    return step if step and step.epoch == epoch else None


def _advance(tx: Tx, step: QueuedStep) -> QueuedStep:
    previous = tx.get(STEPS, step.id)
    # The clock is a floor, so an id that is dropped and used again, or restored, never repeats an epoch.
    epoch = max(previous.epoch + 1 if previous else 0, time.time_ns() // 1000)
    advanced = step.model_copy(update={"epoch": epoch})
    tx.put(STEPS, step.id, advanced)
    if step.needs_slot or (previous and previous.needs_slot):
        queues.fill_slots(tx)
    return advanced
