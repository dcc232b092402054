"""The Redis lease that allows one gateway for each channel, and its subscription to new outbound messages.

The lease names its holder, who also subscribes to a topic of that name. A killed process loses its
subscription with its socket, so a successor need not wait. The lease's expiry covers a vanished host.
"""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast
from uuid import uuid4

from redis import RedisError

from storage import outbox
from storage.records.chat import ChannelName, Chat
from storage.store import Store, Tx, key

log = logging.getLogger(__name__)

LIFE_S = 30
RENEW_S = 10
RETRY_S = 0.5


class GatewayLease(threading.Thread):
    """Calls back from its own thread. `on_outbound(None)` means that announcements may have been missed."""

    def __init__(
        self,
        store: Store,
        channel: ChannelName,
        on_claim: Callable[[bool], None],
        on_outbound: Callable[[Chat | None], None],
    ) -> None:
        super().__init__(daemon=True)
        self._store, self._on_claim, self._on_outbound = store, on_claim, on_outbound
        self._key, self._topic = outbox.lease_key(channel), outbox.wake_topic(channel)
        self._holder = key("holder", uuid4().hex).encode()
        self._ending = threading.Event()

    def run(self) -> None:
        while not self._ending.is_set():
            try:
                with cast(Any, self._store.redis).pubsub() as subscription:
                    subscription.subscribe(self._topic, self._holder)
                    self._listen(subscription)
            except (RedisError, OSError) as error:
                log.debug("The store is away: %s", error)
                self._ending.wait(RETRY_S)
        with suppress(RedisError):
            self._store.transact(self._release)

    def end(self) -> None:
        self._ending.set()
        with suppress(RedisError):
            self._store.redis.publish(self._holder, b"")
        self.join(timeout=2)

    def _listen(self, subscription: Any) -> None:
        claim_at = time.monotonic() + RENEW_S
        while not self._ending.is_set():
            match subscription.get_message(timeout=max(0.0, claim_at - time.monotonic())):
                case {"type": "subscribe", "channel": self._holder}:
                    claim_at = 0
                    self._on_outbound(None)
                case {"type": "message", "data": chat} if chat:
                    self._on_outbound(Chat.model_validate_json(chat))
            if time.monotonic() >= claim_at:
                if not self._is_alive(self._holder):
                    return
                held = self._store.transact(self._claim)
                self._on_claim(held)
                claim_at = time.monotonic() + (RENEW_S if held else RETRY_S)

    def _is_alive(self, holder: bytes) -> bool:
        return cast(list[tuple[bytes, int]], self._store.redis.pubsub_numsub(holder))[0][1] > 0

    def _claim(self, tx: Tx) -> bool:
        holder = tx.read(self._key)
        if holder and holder != self._holder and self._is_alive(holder):
            return False
        tx.set(self._key, self._holder, LIFE_S)
        return True

    def _release(self, tx: Tx) -> None:
        if tx.read(self._key) == self._holder:
            tx.unset(self._key)
