"""Removes the stored files that nothing holds or names, and never one that a writer is about to name."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import get_args
from uuid import uuid4

from redis import RedisError

from storage import dockets, inbox, outbox, queues
from storage.files import index
from storage.files.backends import IN_REDIS
from storage.pages import PAGES
from storage.records.base import PREFIX
from storage.records.chat import ChannelName
from storage.store import Store, key

GRACE_S = 600
"""For readers, and for the hosts' clocks to differ."""
BATCH = 2000
SCRATCH = key("scratch", "")
"""Keys of a backup or a restore in progress."""
READERS = SCRATCH + "readers"
READER_LEASE_S = 900
UNSEARCHED = (SCRATCH, IN_REDIS, key("files", ""), PAGES, dockets.CLOSED, key("ids", ""), queues.PREFIX)
"""Keys that name no file, and are many or large."""
SCRIPT = Path(__file__).with_suffix(".lua").read_text(encoding="utf-8")


def collect(store: Store, grace_s: float = GRACE_S) -> Iterator[None]:
    """One pass. It yields after each piece of work, and may be dropped or run twice at once."""
    keys = (index.INDEX, index.LOOSE, index.HELD, index.TRASH, READERS)
    before, skip = _oldest_writer(store) - grace_s, 0
    while True:
        arguments = (PREFIX, f"{index.KEPT}:", before, skip, BATCH, *UNSEARCHED)
        if (staying := int(store.redis.eval(SCRIPT, len(keys), *keys, *arguments))) < 0:
            break
        skip += staying
        yield
    for name in store.redis.sscan_iter(index.TRASH):
        store.files.backend.delete(name.decode())
        store.redis.srem(index.TRASH, name)
        yield


@contextmanager
def suspended(store: Store) -> Iterator[Callable[[], None]]:
    """No file leaves the index meanwhile. Call the function now and then, or that lapses."""
    reader, renewed = uuid4().hex, -float("inf")

    def renew() -> None:
        nonlocal renewed
        if time.time() > renewed + READER_LEASE_S / 10:
            renewed = time.time()
            store.redis.zadd(READERS, {reader: store.redis.time()[0] + READER_LEASE_S})
            store.redis.expire(READERS, READER_LEASE_S)

    renew()
    try:
        yield renew
    finally:
        with suppress(RedisError):
            store.redis.zrem(READERS, reader)


def _oldest_writer(store: Store) -> float:
    """When the oldest running step or unhandled message began. Either may yet name a file that it stored."""
    now = time.time()
    steps = [lease.epoch / 1e6 for lease in queues.survey(store).leases]
    # Nobody is handling a message whose channel has no gateway. The next one fetches its files afresh.
    served = [channel for channel in get_args(ChannelName) if store.redis.exists(outbox.lease_key(channel))]
    messages = [each.at for channel in served for each in inbox.waiting(store, channel)]
    return min([now, *steps, *messages])
