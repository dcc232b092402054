"""Edits each edict's receipt to show its progress, between the chat's other messages."""

import asyncio
import logging
import time
from dataclasses import dataclass
from functools import partial
from uuid import NAMESPACE_URL, uuid5

from bot.channels.protocol import BadCredentials, Moved, Page, Refused, Unanswered, Unavailable
from bot.channels.segments import text_of
from bot.channels.styling import styled
from bot.gateway.context import GatewayContext, PerChatTasks
from bot.gateway.fallbacks import with_fallbacks
from bot.gateway.layout import paginate
from bot.gateway.wording import with_jobs
from config.text import one_line
from config.words import Text, Words, join, markdown, own, plain
from pipeline.rules.labels import heading, state_label, subtask_label
from storage import dockets, ledger, outbox, sent
from storage.records.chat import Chat, Say
from storage.records.edict import Edict, State, Subtask
from storage.records.messages import ProgressMessage
from storage.records.report import Spend
from storage.store import Store, Tx

log = logging.getLogger(__name__)

RETRY_S = 5
CHANNEL_GAP_S = 0.1
"""Over all chats. Of the 30 calls a second that Telegram allows, most are left for other messages."""
SUBTASKS_SHOWN = 12
ITEMS_SHOWN = 6
LINE_CHARS = 72
MARKS = {"done": "✓", "auditing": "✓", "in_progress": "▸", "blocked": "!", "rejected": "↺"}
SAID_BY_MARK = ("pending", "assigned", "in_progress", "done", "auditing")


@dataclass(frozen=True)
class ProgressUpdate:
    address: Chat
    page: Page
    message: str | None
    """The message to edit, if there is one."""


class ProgressUpdater:
    def __init__(self, context: GatewayContext, delivery: PerChatTasks) -> None:
        self._context, self._delivery, self._channel = context, delivery, context.channel
        self._turn_at = 0.0
        self.tasks = PerChatTasks(context, self._catch_up)

    async def _catch_up(self, chat: Chat) -> None:
        await self._delivery.finished(chat)
        for edict, changes in (await self._context.read(lambda s: outbox.stale_progress(s, chat))).items():
            await self._delivery.finished(chat)
            try:
                await self._refresh(chat, edict, changes)
            except Moved as moved:
                await self._context.transact(
                    partial(sent.move, channel=chat.channel, old=chat.id, new=moved.to)
                )
                self.tasks.wake(chat)
            except (Unavailable, BadCredentials) as error:
                await asyncio.sleep(error.retry_after or RETRY_S)
                self.tasks.wake(chat)
        await self._context.transact(partial(outbox.forget_if_empty, chat=chat))

    async def _refresh(self, chat: Chat, edict: int, changes: int) -> None:
        update = await self._context.read(lambda store: self._update(store, chat, edict))
        message = await self._show(update, edict) if update else None

        def record(tx: Tx) -> None:
            outbox.progress_shown(tx, chat, edict, changes)
            if update and message:
                shown = ProgressMessage(
                    address=update.address, message=message, text=text_of(update.page.segments)
                )
                sent.remember_progress(tx, chat, edict, shown)

        await self._context.transact(record)
        if update:
            await asyncio.sleep(self._channel.pace(update.address))

    def _update(self, store: Store, chat: Chat, id: int) -> ProgressUpdate | None:
        """None if there is nothing new to show."""
        # A receipt that is late asks for progress itself, once it has landed.
        if any(
            isinstance(each.body, Say) and each.body.receipt == id for each in outbox.waiting(store, chat)
        ):
            return None
        edict, shown = store.get(dockets.EDICTS, id), sent.recall_progress(store, chat, id)
        address, traits, words = sent.address(store, chat), self._channel.traits, self._context.words(store)
        message = shown.message if shown and traits.edits and shown.address == address else None
        # A closed edict's last word is its report, not a new message after it.
        if edict is None or not (edict.open or message):
            return None
        if traits.edits:
            text = progress(edict, ledger.edict_spend(store, id), time.time(), words)
        elif not (traits.milestones and (text := milestone(edict, words))):
            return None
        segments = paginate(styled(with_jobs(text, words)), traits)[0]
        if shown and shown.text == text_of(segments):
            return None
        return ProgressUpdate(address, Page(segments, editable=traits.edits), message)

    async def _show(self, update: ProgressUpdate, edict: int) -> str | None:
        if self._channel.pace(update.address):
            self._turn_at = max(time.monotonic(), self._turn_at + CHANNEL_GAP_S)
            await asyncio.sleep(self._turn_at - time.monotonic())

        async def send(page: Page) -> str:
            key = uuid5(NAMESPACE_URL, f"{update.address.key} {edict} {page}").hex
            return await self._channel.send(update.address, page, key)

        try:
            if update.message is None:
                return await with_fallbacks(send, update.page)
            await with_fallbacks(partial(self._channel.edit, update.address, update.message), update.page)
        except Refused as refusal:
            # Most likely the message was deleted, by someone who would not thank us for another.
            log.info("The progress of edict %s is not shown: %s", edict, self._context.describe(refusal))
        except Unanswered:
            log.info("The progress of edict %s may be shown, and is not repeated before it changes", edict)
        return update.message


def milestone(edict: Edict, words: Words) -> Text:
    """Empty in most states: an edict's receipt, vetoes, questions and holds have messages of their own."""
    if edict.state is State.REVIEW:
        return words("progress.checking", id=edict.id)
    if edict.state is not State.DOING:
        return []
    subtasks = list(edict.subtasks.values())
    lines = [
        own("• ")
        + words(f"agent.{each.assigned_to}")
        + own(" · ")
        + markdown(one_line(each.spec.description, LINE_CHARS))
        for each in subtasks[:SUBTASKS_SHOWN]
    ]
    return join([words("progress.begun", id=edict.id), *lines, _more(len(subtasks) - SUBTASKS_SHOWN, words)])


def progress(edict: Edict, spend: Spend, now: float, words: Words) -> Text:
    spent = words(
        "progress.spent",
        time=words.duration(max(0, (edict.closed_at or now) - edict.created_at)),
        cost=words.cost(spend.usd, spend.unpriced_tokens),
    )
    route = words("progress.fast_track") if edict.mode == "fast_track" else []
    head = [heading(edict, words), join([_stage(edict, words), route, spent], " · ")]
    if edict.open and edict.questions and state_label(edict) != State.BLOCKED.value:
        head.append(words("progress.asking"))
    subtasks = list(edict.subtasks.values())
    if len(subtasks) > SUBTASKS_SHOWN:
        subtasks.sort(key=lambda subtask: subtask.finished)
    lines = [_subtask(edict, subtask, words) for subtask in subtasks[:SUBTASKS_SHOWN]]
    return join([join(head), join([*lines, _more(len(subtasks) - SUBTASKS_SHOWN, words)])], "\n\n")


def _stage(edict: Edict, words: Words) -> Text:
    if edict.report and edict.report.status != "delivered":
        return words(f"status.{edict.report.status}")
    state = words(f"state.{state_label(edict)}")
    if edict.open and edict.held:
        return words("progress.held", state=state, reason=words(f"hold.{edict.held}"))
    return state


def _subtask(edict: Edict, subtask: Subtask, words: Words) -> Text:
    label = subtask_label(edict, subtask)
    facts = [
        words(f"agent.{subtask.assigned_to}"),
        markdown(one_line(subtask.spec.description, LINE_CHARS)),
        [] if label in SAID_BY_MARK else words(f"subtask_state.{label}"),
    ]
    todo = [] if subtask.finished else subtask.todo
    # A long checklist is shown from just before its first open item.
    done = next((index for index, item in enumerate(todo) if item.status != "done"), len(todo))
    start = max(0, min(done - 1, len(todo) - ITEMS_SHOWN))
    items = [
        _mark(item.status) + plain(one_line(item.text, LINE_CHARS))
        for item in todo[start : start + ITEMS_SHOWN]
    ]
    rest = _more(len(todo) - start - ITEMS_SHOWN, words)
    return join([_mark(subtask.state) + join(facts, " · "), *items, rest], "\n    ")


def _mark(state: str) -> Text:
    return own(MARKS.get(state, "○") + " ")


def _more(count: int, words: Words) -> Text:
    return words("progress.more", count=count) if count > 0 else []
