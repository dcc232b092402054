"""What the supervisor does to the store in its own time, done at once."""

import time
from unittest.mock import patch

from storage import archive, garbage


def archive_all(store):
    with patch.dict(archive.SHARED_BATCH, dict.fromkeys(archive.SHARED_BATCH, 1)):
        list(archive.move_resting(store, closed_before=time.time()))


def collect(store):
    list(garbage.collect(store, grace_s=0))


def stored_contents(store):
    return [store.files.get(file.digest) for file in store.files.written()]
