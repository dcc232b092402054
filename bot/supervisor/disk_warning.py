"""Warns an emperor, once, that this host's disk is running out."""

import shutil
import socket

from config.settings import Settings
from config.words import code
from pipeline.sandbox.disk import MB, reserve
from storage import outbox, people, preferences
from storage.records.chat import Say
from storage.store import Store, Tx, key

WARN_BELOW_RESERVES = 2
OVER_ABOVE_RESERVES = 3
"""More than the first, so that a disk that hovers at the mark is not news again and again."""


class DiskWarning:
    def __init__(self, store: Store, settings: Settings) -> None:
        self._store, self._settings = store, settings
        self._host = socket.gethostname()
        self._warned = key("disk-warned", self._host)
        self._has_room = False

    def look(self) -> None:
        total, _, free = shutil.disk_usage(self._settings.home)
        if free < WARN_BELOW_RESERVES * reserve(total):
            self._has_room = False
            self._store.transact(lambda tx: self._warn(tx, free, reserve(total)))
        elif free > OVER_ABOVE_RESERVES * reserve(total) and not self._has_room:
            self._store.redis.delete(self._warned)
            self._has_room = True

    def _warn(self, tx: Tx, free: int, kept: int) -> None:
        if tx.read(self._warned) or not (found := people.reach_emperor(tx, self._settings)):
            return
        tx.set(self._warned, b"1")
        text = preferences.words(tx, self._settings)(
            "upkeep.disk_low",
            host=self._host,
            free=free // MB,
            reserve=kept // MB,
            home=code(str(self._settings.home)),
        )
        outbox.post(tx, found[1], Say(text=text))
