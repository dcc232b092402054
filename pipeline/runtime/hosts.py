"""Which queues a host serves."""

import time
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import cast

from config.roles import MINISTRIES, Actor
from config.settings import Settings
from pipeline.projects.sources import checkout
from storage import preferences, queues
from storage.queues import HOME, QueueName
from storage.store import Store

# Triage, then the later stages first: under load the court finishes edicts before it begins more.
ACTORS: tuple[Actor, ...] = ("taizi", "workshop", "menxia", "shangshu", *MINISTRIES, "zhongshu")
OFFERS = queues.PREFIX + "offers"
OFFER_S = 600


def has_project(settings: Settings, name: str) -> bool:
    if name not in settings.projects:
        return False
    folder = checkout(settings, name)
    return folder is None or folder.exists()


def by_turn(queue_names: Iterable[QueueName]) -> list[QueueName]:
    return sorted(
        queue_names,
        key=lambda queue_name: (not queue_name.urgent, ACTORS.index(queue_name.actor), queue_name.where),
    )


@dataclass(frozen=True)
class WorkerHost:
    store: Store
    settings: Settings
    gateway: bool = True
    actors: Collection[Actor] = ACTORS

    def queue_names(self, backlog: Iterable[QueueName] = ()) -> list[QueueName]:
        """In the order in which a worker looks at them.

        The gateway's host also takes those of `backlog` that no host offers to serve, so that a step
        whose project has gone fails in the chat instead of waiting for ever.
        """
        settings = preferences.in_force(self.store, self.settings)
        places = ["", *(name for name in settings.projects if has_project(settings, name))]
        if self.gateway:
            places.append(HOME)
        own = {
            QueueName(actor, urgent, at) for actor in self.actors for urgent in (True, False) for at in places
        }
        foreign = {
            queue_name for queue_name in backlog if self.gateway and queue_name.actor in self.actors
        } - own
        return by_turn(own | (foreign - self._offered() if foreign else set()))

    def offer(self) -> None:
        """Tell the gateway's host which projects' steps can wait for this one."""
        if offers := {
            queue_name.key: time.time() + OFFER_S for queue_name in self.queue_names() if queue_name.where
        }:
            self.store.redis.zadd(OFFERS, offers)

    def _offered(self) -> set[QueueName]:
        keys = cast(list[bytes], self.store.redis.zrangebyscore(OFFERS, time.time(), "+inf"))
        return {QueueName.from_key(key.decode()) for key in keys}
