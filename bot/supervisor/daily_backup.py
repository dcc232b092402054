"""Takes a backup each day in a child process, keeps the newest few, and tells an emperor when it fails."""

import logging
import shutil
import time
from collections.abc import Callable
from functools import partial
from multiprocessing.process import BaseProcess
from pathlib import Path

from bot.supervisor.children import ChildMain
from config.settings import Settings
from pipeline.sandbox.disk import DiskWatch
from storage import chat_log, dockets, memory, outbox, people, preferences, schedules
from storage.backup import IncompleteBackup, backup
from storage.connection import connect
from storage.records.chat import Say
from storage.repair import backup_folder
from storage.store import Store, StoreError, Tx, key

DAY_S = 86_400
LOOK_EVERY_S = 30
RETRY_S = 3600
INCOMPLETE = "daily-incomplete.gz"
"""The newest backup that lacks files. It must not push out the older ones, which may hold them."""
TOLD = key("backup-failed")

log = logging.getLogger(__name__)


class DailyBackup:
    """The files say when the next is due, so restarts neither skip nor repeat one."""

    def __init__(
        self, store: Store, settings: Settings, start: Callable[[str, ChildMain], BaseProcess]
    ) -> None:
        self._store, self._settings, self._start = store, settings, start
        self._running: tuple[BaseProcess, DiskWatch] | None = None
        # Not at once: a start has more pressing work.
        self._look_at = time.time() + LOOK_EVERY_S

    @property
    def processes(self) -> list[BaseProcess]:
        return [self._running[0]] if self._running else []

    def tend(self, now: float) -> None:
        """Start a backup that is due, or look after the one that runs. It does not wait for either."""
        if self._running:
            self._watch(*self._running, now)
        elif now >= self._look_at:
            self._look_at = now + LOOK_EVERY_S
            if self._is_due(now):
                disk = DiskWatch(self._settings.home)
                self._running = self._start("backup", partial(take, self._settings, now)), disk

    def _is_due(self, now: float) -> bool:
        taken = [*_dailies(self._settings), *backup_folder(self._settings.home).glob(INCOMPLETE)]
        is_fresh = any(abs(now - file.stat().st_mtime) < DAY_S for file in taken)
        # Backups of a store that was just emptied must not push out those that could refill it.
        return bool(self._settings.backup.keep) and not is_fresh and _has_data(self._store)

    def _watch(self, process: BaseProcess, disk: DiskWatch, now: float) -> None:
        if no_room := process.exitcode is None and disk.filling():
            process.kill()
            process.join()
        if (exit_code := process.exitcode) is None:
            return
        self._running = None
        process.close()
        if exit_code:
            self._look_at = now + RETRY_S
            shutil.rmtree(_drafts(self._settings), ignore_errors=True)
            words = preferences.words(self._store, self._settings)
            cause = words.line("upkeep.backup_no_room" if no_room else "upkeep.backup_ended")
            self._store.transact(partial(_tell, settings=self._settings, cause=cause))


def take(settings: Settings, now: float) -> int:
    """What the child does. Returns its exit code."""
    store, drafts = connect(settings), _drafts(settings)
    name = time.strftime("daily-%Y%m%d-%H%M%S.gz", time.gmtime(now))
    try:
        backup_folder(settings.home).mkdir(mode=0o700, exist_ok=True)
        shutil.rmtree(drafts, ignore_errors=True)
        drafts.mkdir()
        _save(store, settings, drafts / name)
        drafts.rmdir()
    except (StoreError, OSError) as error:
        log.error("The daily backup failed: %s", error)
        store.transact(partial(_tell, settings=settings, cause=str(error)))
        return 1
    log.info("Saved the daily backup")
    return 0


def _has_data(store: Store) -> bool:
    tables = (dockets.EDICTS, schedules.SCHEDULES, memory.BOOKS)
    return bool(store.redis.exists(*(table.index for table in tables))) or chat_log.has_begun(store)


def _save(store: Store, settings: Settings, draft: Path) -> None:
    folder = backup_folder(settings.home)
    try:
        backup(store, draft)
    except IncompleteBackup as error:
        draft.replace(folder / INCOMPLETE)
        log.error("The daily backup lacks these stored files: %s", ", ".join(error.lost))
        text = preferences.words(store, settings)("upkeep.backup_incomplete", count=len(error.lost))
        store.transact(lambda tx: outbox.post(tx, people.chat_for_notices(tx, settings), Say(text=text)))
        return
    draft.replace(folder / draft.name)
    earlier = [file for file in reversed(_dailies(settings)) if file.name != draft.name]
    for old in [*earlier[settings.backup.keep - 1 :], *folder.glob(INCOMPLETE)]:
        old.unlink()


def _dailies(settings: Settings) -> list[Path]:
    """Oldest first. Whatever else the owner keeps in the folder is left alone."""
    return sorted(backup_folder(settings.home).glob("daily-????????-??????.gz"))


def _drafts(settings: Settings) -> Path:
    """Holds all that a backup leaves behind if it is killed."""
    return backup_folder(settings.home) / ".unfinished"


def _tell(tx: Tx, settings: Settings, cause: str) -> None:
    """Once a day at most."""
    if not tx.read(TOLD):
        tx.set(TOLD, b"1", DAY_S)
        text = preferences.words(tx, settings)("upkeep.backup_failed", cause=cause)
        outbox.post(tx, people.chat_for_notices(tx, settings), Say(text=text))
