"""Decides which of a chat's outbound messages is sent next. Chats go in parallel.

Messages go one at a time, in order. One that fails or hangs for longer than its hold is overtaken, and is
tried again with growing pauses. Older text is tried before newer, so an outage leaves the order as it was.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from functools import partial

from bot.channels.protocol import BadCredentials, Unavailable
from bot.gateway import undelivered
from bot.gateway.context import GatewayContext, PerChatTasks
from bot.gateway.sender import Destination, OutboundSender
from storage import outbox, sent
from storage.records.chat import Chat, Say, Send, Settle
from storage.records.messages import Outbound
from storage.store import Store

TEXT_HOLD_S = 12.0
OTHER_HOLD_S = 4.0
"""How long a text, and how long a file or an edit, may keep later messages waiting."""
COMPANION_BYTES = 2 * 10**6
"""A larger file goes by itself, so that the text does not wait for its upload."""


@dataclass
class SendOrder:
    """When one chat's messages may be tried. It is not stored: after a restart all are due."""

    sending: set[str] = field(default_factory=set)
    tried: set[str] = field(default_factory=set)
    """Those that have had their turn since the chat's task woke, or since a message last landed."""
    retry_at: dict[str, float] = field(default_factory=dict)
    limited_until: dict[str, float] = field(default_factory=dict)
    """By kind of message: the end of the wait that the platform asked for."""

    def next(self, queue: list[Outbound], busy: set[str], online: bool) -> Outbound | None:
        """The message to try now, if any. Those in `busy` are being sent."""
        now, ready = time.monotonic(), []
        uploading = any(each.id in busy and isinstance(each.body, Send) for each in queue)
        texts_ahead, questions_ahead = False, set()
        for each in queue:
            match each.body:
                case Say(decision=decision):
                    # With the connection down it is the platform that fails, and not one message.
                    blocked = texts_ahead and not online
                    texts_ahead = True
                    questions_ahead.add(decision)
                case Send():
                    blocked = uploading
                case Settle(decision=decision):
                    blocked = decision in questions_ahead
            if not blocked and each.id not in busy and self.limited_until.get(each.body.kind, 0) <= now:
                ready.append(each)
        due = min(ready, key=lambda each: self.retry_at.get(each.id, 0), default=None)
        if due is None or self.retry_at.get(due.id, 0) > now:
            return None
        older = ready[: ready.index(due)]
        return next((each for each in older if each.id not in self.tried and _may_go_early(each)), due)


class Delivery:
    def __init__(self, context: GatewayContext, on_due: Callable[[Chat], None]) -> None:
        """A chat's task ends when nothing can be sent now. `on_due` is called when that may have changed."""
        self._context, self._on_due = context, on_due
        self._orders: defaultdict[Chat, SendOrder] = defaultdict(SendOrder)
        self.tasks = PerChatTasks(context, self._drain)

    async def _drain(self, chat: Chat) -> None:
        context, order = self._context, self._orders[chat]
        order.tried.clear()
        while True:
            # Noted first: a send that ends during the read may or may not be in what is read.
            busy = set(order.sending)
            for whole in (False, True):
                queue, destination = await context.read(partial(self._look, chat, whole))
                outbound = order.next(queue, busy, context.online)
                # What lies further back matters only once the oldest message has to wait or has failed.
                if len(queue) < outbox.HEAD or (outbound is queue[0] and queue[0].id not in order.retry_at):
                    break
            if outbound is None:
                break
            if outbound.about and not any(each.id in outbound.about for each in queue):
                await context.transact(partial(outbox.remove, outbound=outbound))
                continue
            order.tried.add(outbound.id)
            is_text = isinstance(outbound.body, Say)
            hold_s = TEXT_HOLD_S if is_text else OTHER_HOLD_S
            # The chat waits once for each kind of message, and not again for every file of ten that fail.
            patient = not any(each.delay and each.body.kind == outbound.body.kind for each in queue)
            sender = OutboundSender(context, outbound, destination, hold_s if patient else 0)
            companion = _companion(outbound, queue, busy) if destination.traits.caption_limit else None
            order.sending.update(each.id for each in (outbound, companion) if each)
            attempt = context.spawn(self._attempt(order, sender, companion))
            if not ((patient or is_text) and await _ends_in_time(attempt, sender, hold_s)):
                context.spawn(self._wake_after(chat, attempt))
        if not queue and not order.sending:
            del self._orders[chat]

    def _look(self, chat: Chat, whole: bool, store: Store) -> tuple[list[Outbound], Destination]:
        queue, damaged = outbox.readable(store, chat, whole)
        if damaged:
            store.transact(partial(undelivered.discard_damaged, self._context, chat))
            queue = outbox.waiting(store, chat)
        traits = self._context.channel.traits
        if traits.buttons_need_setup and sent.buttons_work(store, chat.channel):
            traits = replace(traits, buttons_need_setup=False)
        return queue, Destination(sent.address(store, chat), traits, self._context.words(store))

    async def _attempt(self, order: SendOrder, sender: OutboundSender, companion: Outbound | None) -> None:
        context, outbound, began = self._context, sender.outbound, time.time()
        try:
            await sender.deliver(companion)
            order.tried.clear()
            if outbound.delay:
                # The fault has passed, most likely for the others too.
                order.retry_at.clear()
        # Bad credentials end the process by way of `listen`; the message waits for the next one.
        except (Unavailable, BadCredentials) as error:
            pause = await context.transact(partial(undelivered.postpone, context, outbound, error, began))
            order.retry_at[outbound.id] = time.monotonic() + pause
            if error.retry_after:
                order.limited_until[outbound.body.kind] = order.retry_at[outbound.id]
            context.spawn(self._wake_after(outbound.chat, asyncio.sleep(pause)))
        except Exception as error:
            await context.transact(partial(undelivered.give_up, context, outbound, error))
        finally:
            order.sending.difference_update(each.id for each in (outbound, companion) if each)

    async def _wake_after(self, chat: Chat, event: Awaitable[None]) -> None:
        await event
        self._on_due(chat)


async def _ends_in_time(attempt: asyncio.Task[None], sender: OutboundSender, hold_s: float) -> bool:
    """False as soon as one page or file has waited `hold_s` for the platform."""
    while not attempt.done() and (left := hold_s - sender.waited_s) > 0:
        await asyncio.wait([attempt], timeout=left)
    if attempt.done():
        attempt.result()
    return attempt.done()


def _companion(outbound: Outbound, queue: list[Outbound], busy: set[str]) -> Outbound | None:
    """The file that may share this text's message. Not while anything in the chat is late or under way."""
    if busy or any(each.delay for each in queue):
        return None
    match queue[queue.index(outbound) :]:
        case [
            Outbound(body=Say(heads_files=True), parts_sent=0),
            Outbound(body=Send(file=file)) as after,
            *_,
        ]:
            return after if after.edict == outbound.edict and 0 < file.size <= COMPANION_BYTES else None
    return None


def _may_go_early(outbound: Outbound) -> bool:
    """Not a file, which is costly to send, nor a text that may already have arrived."""
    return isinstance(outbound.body, Say) and not (outbound.delay and outbound.delay.unanswered)
