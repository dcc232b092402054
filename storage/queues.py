"""The RQ queues, with their delays, slots and leases. All can be rebuilt from the steps: no backup holds it.

The moves themselves are in queues.lua. `storage.steps` is the interface for changing a step.
"""

import json
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any, cast

from redis import Redis
from rq import Queue
from rq.job import Job, JobStatus
from rq.serializers import JSONSerializer
from rq.worker_registration import clean_worker_registry

from config.roles import Actor
from config.settings import Limits
from storage.records.docket import QueuedStep
from storage.store import Reader, Store, Tx, key

NAMESPACE = "sansheng/"
HOME = "@home"
PREFIX = key("queues", "")
PLACES = PREFIX + "places"
WAKE_TOPIC = PREFIX + "bell"
"""The pub/sub channel on which supervisors hear of new work."""
JOB_PREFIX = "rq:job:sansheng-"
RQ_PATTERNS = (f"{JOB_PREFIX}*", f"rq:queue:{NAMESPACE}*")
LEASE_S = 6

SCRIPT = Path(__file__).with_suffix(".lua").read_text(encoding="utf-8")
DEFAULT_SLOTS = (Limits().clerks_per_ministry, Limits().clerks)


@dataclass(frozen=True)
class QueueName:
    """Each actor has an RQ queue, with variants for urgency and for work that only some hosts can do."""

    actor: Actor
    urgent: bool = False
    where: str = ""
    """A project's name, `HOME` for the gateway's host, or nothing for any host."""

    @classmethod
    def of(cls, step: QueuedStep) -> "QueueName":
        return cls(step.actor, step.rank < 0, HOME if step.at_home else step.project or "")

    @classmethod
    def from_key(cls, key: str) -> "QueueName":
        actor, _, where = key.partition(NAMESPACE)[2].partition("/")
        return cls(cast(Actor, actor.rstrip("!")), actor.endswith("!"), where)

    @property
    def name(self) -> str:
        return f"{NAMESPACE}{self.actor}{'!' if self.urgent else ''}/{self.where}".rstrip("/")

    @property
    def key(self) -> str:
        return f"rq:queue:{self.name}"


@dataclass(frozen=True)
class Lease:
    step: str
    epoch: int
    owner: str
    expired: bool


@dataclass(frozen=True)
class Survey:
    backlog: dict[QueueName, int]
    """Steps that could run now, and that nobody has claimed."""
    leases: list[Lease]
    next_due_s: float | None
    """How long until the next delayed step may run."""


def call(redis: Redis, operation: str, *arguments: str | float) -> Any:
    return redis.eval(SCRIPT, 0, PREFIX, operation, *map(str, arguments))


def place(tx: Tx, step: QueuedStep) -> None:
    tx.write(lambda pipe: call(pipe, "place", _new_place(pipe, step)))


def resume(tx: Tx, step: QueuedStep, died: bool) -> None:
    tx.write(lambda pipe: call(pipe, "resume", _new_place(pipe, step), int(died)))


def remove(tx: Tx, id: str) -> None:
    tx.write(lambda pipe: call(pipe, "remove", id))


def rerank(tx: Tx, step: QueuedStep) -> None:
    tx.write(
        lambda pipe: call(pipe, "rerank", step.id, step.rank, QueueName.of(step).key, _save_job(pipe, step))
    )


def push_again(tx: Tx, step: QueuedStep) -> None:
    tx.write(lambda pipe: call(pipe, "push_again", step.id, _save_job(pipe, step)))


def fill_slots(tx: Tx) -> None:
    """Give free slots away after the transaction's other writes, so that the best of all its steps wins."""
    tx.write(lambda _: tx.write(lambda pipe: call(pipe, "fill_slots", *DEFAULT_SLOTS)))


def set_limits(store: Store, limits: Limits) -> None:
    """Set the limits on clerks, for every host."""

    def change(tx: Tx) -> None:
        slots = {"each": limits.clerks_per_ministry, "all": limits.clerks}
        tx.write(lambda pipe: pipe.hset(PREFIX + "limits", mapping=cast(Any, slots)))
        fill_slots(tx)

    store.transact(change)


def survey(store: Store) -> Survey:
    """Queue the delayed steps whose time has come, and see what waits and what runs."""
    backlog, leases, next_due_ms = call(store.redis, "survey", *DEFAULT_SLOTS)
    return Survey(
        {QueueName.from_key(queue.decode()): count for queue, count in backlog},
        [Lease(id.decode(), int(epoch), owner.decode(), bool(late)) for id, epoch, owner, late in leases],
        None if next_due_ms < 0 else next_due_ms / 1000,
    )


def strays(store: Store) -> list[str]:
    """Steps whose job has left its queue, and that nobody has claimed."""
    return [id.decode() for id in call(store.redis, "strays")]


def placed(reader: Reader) -> set[str]:
    return {id.decode() for id in cast(list[bytes], reader.redis.hkeys(PLACES))}


def delete_leftovers(store: Store) -> None:
    """Delete the RQ jobs that belong to no step, and the names of workers that were killed."""
    for name in store.redis.scan_iter(f"rq:workers:{NAMESPACE}*", count=5000):
        clean_worker_registry(Queue(name.decode().removeprefix("rq:workers:"), connection=store.redis))
    # In this order: a job and its place are written together, so a new job is never taken for dead.
    jobs = {name.decode() for name in store.redis.scan_iter(f"{JOB_PREFIX}*", count=5000)}
    live = {json.loads(raw)["job_key"] for raw in cast(list[bytes], store.redis.hvals(PLACES))}
    if dead := jobs - live:
        store.redis.delete(*dead)


def _save_job(pipe: Redis, step: QueuedStep) -> str:
    name = f"{JOB_PREFIX}{sha256(step.id.encode()).hexdigest()[:16]}-{step.epoch}"
    job = Job.create(
        "step",
        args=(step.id, step.epoch),
        id=name.rpartition(":")[2],
        connection=pipe,
        origin=QueueName.of(step).name,
        status=JobStatus.QUEUED,
        serializer=JSONSerializer,
    )
    job.save()
    pipe.sadd("rq:queues", QueueName.of(step).key)
    return name


def _new_place(pipe: Redis, step: QueuedStep) -> str:
    job_key = _save_job(pipe, step)
    return json.dumps(
        step.model_dump(include={"id", "actor", "rank", "needs_slot", "not_before"})
        | {
            # As text: Lua's JSON keeps only 14 digits of a number.
            "epoch": str(step.epoch),
            "queue": QueueName.of(step).key,
            "job": job_key.rpartition(":")[2],
            "job_key": job_key,
            "deaths": 0,
        }
    )
