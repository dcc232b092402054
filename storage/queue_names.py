"""The RQ queues: one for each actor, with variants for urgency and for work that only some hosts can do."""

from dataclasses import dataclass
from typing import cast

from config.roles import Actor
from storage.records.docket import QueuedStep

NAMESPACE = "sansheng/"
HOME = "@home"


@dataclass(frozen=True)
class QueueName:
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
