"""The daily backup and the warning of a full disk."""

import os
import shutil
import time

import pytest

from bot.supervisor.daily_backup import DAY_S, RETRY_S, DailyBackup
from bot.supervisor.disk_warning import DiskWarning
from pipeline.engine import scheduling
from storage import blobs, chat_log, dockets, memory
from storage.backup import restore
from storage.records.chat import Chat, Exchange, Person, UserMessage
from storage.records.owner import Timing
from tests.pipeline.test_engine import Court

GB = 1 << 30


class Child:
    """Does its work when told to, in this process."""

    exitcode = None

    def __init__(self, name, target):
        self.target = target

    def kill(self):
        self.exitcode = -9

    def join(self):
        pass

    close = join


@pytest.fixture
def court(store, settings):
    court = Court(store, settings)
    court.configure(telegram={"token": "1:a", "emperors": ["1"]})
    return court


@pytest.fixture
def free(monkeypatch):
    return lambda gb: monkeypatch.setattr(shutil, "disk_usage", lambda _: (25 * GB, 0, int(gb * GB)))


def back_up(court, after_s):
    """As after a restart. Returns whether a backup was due."""
    backups, now = DailyBackup(court.store, court.settings, Child), time.time() + after_s
    backups.tend(now)
    if not backups.processes:
        return False
    backups.processes[0].exitcode = backups.processes[0].target()
    backups.tend(now)
    for newest in sorted(court.settings.home.glob("backups/daily-*"))[-1:]:
        os.utime(newest, (now, now))
    return True


def test_a_backup_is_taken_each_day_and_three_are_kept(court):
    assert not back_up(court, 60)
    court.open_edict()
    (folder := court.settings.home / "backups").mkdir()
    (folder / "mine.gz").touch()
    assert [back_up(court, 60 + half * DAY_S * 0.51) for half in range(9)] == [True, False] * 4 + [True]
    *dailies, mine = sorted(folder.iterdir())
    assert (len(dailies), mine.name) == (3, "mine.gz")
    court.store.redis.flushall()
    restore(court.store, dailies[-1])
    assert dockets.open_count(court.store) == 1
    court.configure(backup={"keep": 0})
    assert not back_up(court, 9 * DAY_S)


def test_a_store_that_holds_only_a_reminder_is_backed_up(court):
    chat, person = Chat(channel="telegram", id="1"), Person(channel="telegram", id="1", role="emperor")
    message, now = UserMessage(chat=chat, sender=person, text="tea"), time.time()
    court.store.transact(lambda tx: scheduling.create(tx, "reminder", Timing(at=now + DAY_S), message, now))
    assert back_up(court, 60)


def test_a_store_that_holds_only_a_note_is_backed_up(court):
    court.store.transact(lambda tx: memory.add(tx, memory.SHARED, "Prefers tea"))
    assert back_up(court, 60)


def test_a_store_that_holds_only_chat_is_backed_up(court):
    exchange = Exchange(at=0, chat="telegram:1", person="telegram:1", said="Tea?", answer="At four.")
    court.store.transact(lambda tx: chat_log.append(tx, exchange, keep=10))
    assert back_up(court, 60)


def test_a_lost_file_stops_no_backup_and_those_that_hold_it_are_kept(court):
    court.open_edict()
    court.configure(backup={"keep": 1})
    store, folder = court.store, court.settings.home / "backups"
    blob = blobs.put(store, b"figures")
    assert back_up(court, 60)
    store.files.backend.delete(store.files.find(blobs.digest_of(blob)).name)
    assert [back_up(court, DAY_S * days) for days in (1.1, 1.2, 2.2)] == [True, False, True]
    whole, incomplete = sorted(folder.iterdir())
    assert incomplete.name == "daily-incomplete.gz" and "gone or damaged" in court.said()[-1]
    restore(store, whole, replace=True)
    restore(store, incomplete, replace=True)
    assert blobs.get(store, blob) == b"figures"
    assert back_up(court, DAY_S * 3.3) and len(list(folder.iterdir())) == 1


def test_a_backup_that_fails_is_told_once_with_its_cause(court):
    court.open_edict()
    (court.settings.home / "backups").touch()
    assert back_up(court, 60) and back_up(court, 60 + RETRY_S)
    [told] = [text for text in court.said() if "backup failed" in text]
    assert "File exists" in told


def test_a_backup_that_would_fill_the_disk_is_stopped_and_tried_later(court, free):
    court.open_edict()
    backups, now = DailyBackup(court.store, court.settings, Child), time.time() + 60
    running = []
    for gb, after_s in (2, 0), (1, 1), (0.4, 2), (2, 60), (2, 2 + RETRY_S):
        free(gb)
        backups.tend(now + after_s)
        running.append(len(backups.processes))
    assert running == [1, 1, 0, 0, 1] and "no room" in court.said()[-1]


def test_the_chat_is_warned_once_each_time_that_the_disk_runs_low(court, free):
    warnings = []
    for gb in 5, 0.9, 0.6, 1.1, 0.9, 5, 0.9:
        free(gb)
        DiskWarning(court.store, court.settings).look()
        warnings.append(len(court.said()))
    assert warnings == [0, 1, 1, 1, 1, 1, 2] and "921 MB are left" in court.said()[0]
