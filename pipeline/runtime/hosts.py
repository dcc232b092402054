"""Which RQ queues the workers on this host serve, and in what order. A project's steps need its checkout."""

import os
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
ADVERTISED = queues.PREFIX + "offers"
ADVERTISED_S = 600


def has_project(settings: Settings, name: str) -> bool:
    if name not in settings.projects:
        return False
    folder = checkout(settings, name)
    # `Path.exists` raises on a folder that this user may not enter.
    return folder is None or os.path.exists(folder)  # noqa: PTH110


def by_priority(queue_names: Iterable[QueueName]) -> list[QueueName]:
    return sorted(queue_names, key=lambda queue: (not queue.urgent, ACTORS.index(queue.actor), queue.where))


@dataclass(frozen=True)
class WorkerHost:
    store: Store
    settings: Settings
    gateway: bool = True
    actors: Collection[Actor] = ACTORS

    def queue_names(self, backlog: Iterable[QueueName] = ()) -> list[QueueName]:
        """In the order in which a worker looks at them.

        The gateway's host also takes those of `backlog` that no host has advertised, so that a step
        whose project has gone fails in the chat instead of waiting for ever.
        """
        settings = preferences.in_force(self.store, self.settings)
        places = ["", *(name for name in settings.projects if has_project(settings, name))]
        if self.gateway:
            places.append(HOME)
        own = {
            QueueName(actor, urgent, at) for actor in self.actors for urgent in (True, False) for at in places
        }
        foreign = {queue for queue in backlog if self.gateway and queue.actor in self.actors} - own
        return by_priority(own | (foreign - self._advertised() if foreign else set()))

    def advertise(self) -> None:
        """Tell the gateway's host which projects' steps can wait for this one."""
        if expiries := {queue.key: time.time() + ADVERTISED_S for queue in self.queue_names() if queue.where}:
            self.store.redis.zadd(ADVERTISED, expiries)

    def _advertised(self) -> set[QueueName]:
        keys = cast(list[bytes], self.store.redis.zrangebyscore(ADVERTISED, time.time(), "+inf"))
        return {QueueName.from_key(key.decode()) for key in keys}
