"""Keeps some of the disk free, because the store ends when it cannot write, and the bot falls silent."""

import shutil
from contextlib import suppress
from pathlib import Path

MB = 1 << 20
RESERVE = 512 * MB
SMALL_WRITE = 16 * MB


def reserve(total: int) -> int:
    """The bytes that no command may take, on a disk of this size."""
    return min(RESERVE, total // 5)


class DiskWatch:
    """Tells whether work that began just now is filling the disk that holds `folder`.

    Work that writes little may run on a disk that is nearly full already: it may be what clears it.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._most_free = 0
        self.filling()

    def filling(self) -> bool:
        with suppress(OSError):
            total, _, free = shutil.disk_usage(self._folder)
            self._most_free = max(self._most_free, free)
            return free < reserve(total) and self._most_free - free > min(SMALL_WRITE, self._most_free // 4)
        return False
