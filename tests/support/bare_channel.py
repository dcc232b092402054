"""Runs one channel with no gateway behind it, for tests of what is particular to its platform."""

import asyncio
import threading
from contextlib import contextmanager

from hypothesis import strategies as st

from bot.channels.protocol import Page
from bot.channels.segments import split
from bot.channels.styling import styled
from config.words import Span, flatten, words_for
from tests.support.waiting import until

PIECES = [
    *"*_~`|\\<>&$#[]()!:-\"' \n\tab1中。😀",
    *["**", "||", "```", "\n\n", "**bold**", "*it*", "~~no~~", "`code`", "**重要：**请看", "&amp;", ":OK:"],
    *["<at id=all></at>", "[here](https://example.com/a)", "\n```python\nx = 1\n```\n", "\n- item"],
    "\n| a | b |\n|---|---|\n| 1 | 2 |\n",
]
awkward_texts = st.lists(
    st.builds(
        Span,
        kind=st.sampled_from(["own", "plain", "markdown", "code"]),
        text=st.lists(st.sampled_from(PIECES), max_size=12).map("".join),
        bold=st.booleans(),
    ),
    max_size=5,
)


def solid(text):
    return "".join(text.split())


def pages(text, traits, **more):
    parts = split(styled(text), traits.text_limit, traits.measure, traits.styled_runs)
    return [Page(runs, **more) for runs in parts]


class Bare:
    """Both the `Port` that the channel reports to, and a way to call it from a test's thread."""

    words = words_for("en")

    def __init__(self, channel, loop):
        self.channel, self._loop = channel, loop
        self.received, self.dead_letters, self.notices = [], [], []
        self.connections = 0
        self.lets_in = True
        self.store_is_up = threading.Event()
        self.store_is_up.set()

    def run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(timeout=60)

    def say(self, chat, text, key="key", **more):
        each = enumerate(pages(text, self.channel.traits, **more))
        return [self.run(self.channel.send(chat, page, f"{key}-{number}")) for number, page in each]

    def listen(self):
        """Returns, once connected, the future that ends when the channel stops listening."""
        before = self.connections
        listening = asyncio.run_coroutine_threadsafe(self.channel.listen(self), self._loop)
        until(lambda: self.connections > before or (listening.done() and listening.result()))
        return listening

    def wait_for_message(self, count=1):
        until(lambda: len(self.received) >= count)
        return self.received[count - 1]

    async def accept(self, inbound):
        self.received.append(inbound)
        await asyncio.to_thread(self.store_is_up.wait)
        return self.lets_in

    async def add_dead_letter(self, received, reason):
        self.dead_letters.append((received, reason))

    async def connected(self):
        self.connections += 1

    async def tell_emperor(self, text):
        self.notices.append(flatten(text))


@contextmanager
def bare(channel):
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    harness = Bare(channel, loop)

    async def stop():
        await channel.close()
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    try:
        yield harness
    finally:
        harness.store_is_up.set()
        harness.run(stop())
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
