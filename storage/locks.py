"""File locks. The kernel releases them when their holders die, so none is ever stale."""

import fcntl
import os
import time
from pathlib import Path
from typing import BinaryIO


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
