"""File locks, and the home folder's lock. The kernel releases them when their holders die."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from config.settings import Settings
from config.words import Translatable
from storage.store import StoreError

HOME_LOCK = "run.lock"
# `is_running` holds the lock for an instant, and a supervisor that was just killed for a little longer.
HOME_PATIENCE_S = 1


def open_lock(path: Path) -> BinaryIO:
    return os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+b", buffering=0)


def try_lock(lock: BinaryIO, patience_s: float = 0) -> bool:
    """Take the lock exclusively, unless someone else keeps it for longer than `patience_s`."""
    deadline = time.monotonic() + patience_s
    while True:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() >= deadline:
                return False
            time.sleep(0.01)
        else:
            return True


def is_locked(path: Path) -> bool:
    if not path.exists():
        return False
    with open_lock(path) as lock:
        return not try_lock(lock)


def is_running(settings: Settings) -> bool:
    return is_locked(settings.home / HOME_LOCK)


@contextmanager
def home_lock(settings: Settings) -> Iterator[None]:
    """Keep to one supervisor for each home folder. Raises `StoreError` if another is running."""
    settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
    with open_lock(settings.home / HOME_LOCK) as lock:
        if not try_lock(lock, HOME_PATIENCE_S):
            raise StoreError(Translatable("store.already_running", home=str(settings.home)))
        os.register_at_fork(after_in_child=lock.close)
        yield
