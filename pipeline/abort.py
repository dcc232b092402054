"""Cancelling work when its `stop` event is set, as happens when an attempt loses its step.

`complete` runs a network call from synchronous code, because cancelling a coroutine closes its connection at
any point, and a blocking call offers nothing like it. Do not use it inside a running event loop.
"""

import asyncio
import os
import threading
import time
from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")

STOP_POLL_S = 0.05


class Aborted(Exception):
    """The `stop` event was set, so the work in hand was given up."""


class _Loops(threading.local):
    """A forked child keeps its parent's loop unused: collecting it would close what the parent shares."""

    def __init__(self) -> None:
        self.by_process: dict[int, asyncio.AbstractEventLoop] = {}


_loops = _Loops()


def own_loop() -> asyncio.AbstractEventLoop:
    """One for each thread of each process. It lasts, so that connections can be used again."""
    if os.getpid() not in _loops.by_process:
        _loops.by_process[os.getpid()] = asyncio.new_event_loop()
    return _loops.by_process[os.getpid()]


def complete(
    call: Coroutine[Any, Any, T],
    deadline: float,
    stop: threading.Event,
    loop: asyncio.AbstractEventLoop | None = None,
) -> T | None:
    """The call's result, or None if `stop` or the deadline (by `time.monotonic`) came first."""
    loop = loop or own_loop()
    task = loop.create_task(call)
    try:
        while not task.done() and not stop.is_set() and (left := deadline - time.monotonic()) > 0:
            loop.run_until_complete(asyncio.wait([task], timeout=min(left, STOP_POLL_S)))
    finally:
        while task.cancel():
            loop.run_until_complete(asyncio.wait([task], timeout=STOP_POLL_S))
    return None if task.cancelled() else task.result()
