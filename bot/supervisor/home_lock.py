"""One supervisor for each home folder."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from config.settings import Settings
from storage.locks import is_locked, open_lock, try_lock
from storage.store import StoreError

# `is_running` holds the lock for an instant, and a supervisor that was just killed for a little longer.
PATIENCE_S = 1


def is_running(settings: Settings) -> bool:
    return is_locked(_path(settings))


@contextmanager
def tenure(settings: Settings) -> Iterator[None]:
    """Hold the home folder, or raise `StoreError` if another process does."""
    settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
    with open_lock(_path(settings)) as lock:
        if not try_lock(lock, PATIENCE_S):
            raise StoreError(
                f"Sansheng is already running in {settings.home}. "
                "Stop it first, or set SANSHENG_HOME to another folder."
            )
        os.register_at_fork(after_in_child=lock.close)
        yield


def _path(settings: Settings) -> Path:
    return settings.home / "run.lock"
