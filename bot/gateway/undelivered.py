"""What becomes of an outbound message that fails: its retries, its dead letter, and the chat's notice."""

import logging
import time

from bot.channels.protocol import ChannelError, Unanswered
from bot.gateway.context import GatewayContext
from config.text import one_line
from config.words import Text, Words, join, plain
from storage import outbox
from storage.records.chat import Chat, Say, Send, Settle
from storage.records.messages import Delay, Outbound
from storage.store import Tx

log = logging.getLogger(__name__)

SHORTEST_PAUSE_S = 1.0
EARLY_PAUSE_S = 10
LONGEST_PAUSE_S = 300
NOTICE_AFTER_S = 8.0
RETRIED_S = 24 * 3600
NOTICE_RETRIED_S = 7 * 24 * 3600
MOST_UNANSWERED = 2
MOST_UNANSWERED_NOTICES = 8
NAMES_SHOWN = 5
REASON_CHARS = 160


def postpone(context: GatewayContext, outbound: Outbound, error: ChannelError, began: float, tx: Tx) -> float:
    """Record a failure that may pass, or give up if it has not. Returns the seconds until the next try."""
    queue, now = outbox.watch(tx, outbound.chat), time.time()
    failed = next((each for each in queue if each.id == outbound.id), None)
    if failed is None:
        return 0
    delay = failed.delay = failed.delay or Delay(since=began)
    # Silence from a platform that cannot be reached at all is no sign that the message arrived.
    unanswered = isinstance(error, Unanswered) and context.online
    delay.unanswered += unanswered
    age = now - delay.since
    if _is_hopeless(failed, delay, age, queue):
        give_up(context, failed, error, tx)
        return 0
    outbox.update(tx, failed)
    if _is_untold(failed) and age >= NOTICE_AFTER_S:
        _tell_of_delay(context, list(filter(_is_untold, queue)), error, tx)
    # Each try at an unanswered notice may show, so those pauses go on doubling.
    longest = age if unanswered and failed.notice else min(max(EARLY_PAUSE_S, age / 10), LONGEST_PAUSE_S)
    pause = error.retry_after or max(SHORTEST_PAUSE_S, min(age, longest))
    log.info("Sending again in %.1f s: %s", pause, context.describe(error))
    return pause


def give_up(context: GatewayContext, outbound: Outbound, error: Exception, tx: Tx) -> None:
    """Take the message out of the outbox, keep it for /resend, and tell the chat."""
    if not outbox.remove(tx, outbound):
        return
    cause = None if isinstance(error, ChannelError) else error
    log.warning("A message was set aside: %s", context.describe(error), exc_info=cause)
    key = "gateway.sending_unanswered" if isinstance(error, Unanswered) else "gateway.sending_failed"
    keep(context, outbound, error, key, tx)


def keep(context: GatewayContext, outbound: Outbound, error: Exception, key: str, tx: Tx) -> None:
    """Make the message a dead letter, and post the notice with this key. A notice leaves neither."""
    if outbound.notice:
        return
    words, number = context.words(tx), context.add_dead_letter(tx, context.describe(error), outbound)
    what = words(key, name=_names([outbound], words), reason=_reason(context, error))
    how = "gateway.resend_file" if isinstance(outbound.body, Send) else "gateway.resend_text"
    outbox.post_notice(tx, outbound, join([what, words(how, number=number)]))


def discard_damaged(context: GatewayContext, chat: Chat, tx: Tx) -> None:
    """Set aside the entries of the chat's outbox that cannot be read."""
    for line in outbox.remove_damaged(tx, chat):
        context.add_dead_letter(tx, "A stored message is damaged.", received=context.describe(line))
        outbox.post(tx, chat, Say(text=context.words(tx)("gateway.sending_damaged")))


def _tell_of_delay(context: GatewayContext, late: list[Outbound], error: ChannelError, tx: Tx) -> None:
    for delay in filter(None, (each.delay for each in late)):
        delay.told = True
    outbox.update(tx, *late)
    words = context.words(tx)
    text = words("gateway.sending_late", name=_names(late, words), reason=_reason(context, error))
    outbox.post_notice(tx, late[0], text, about=[each.id for each in late])


def _is_hopeless(failed: Outbound, delay: Delay, age: float, queue: list[Outbound]) -> bool:
    if failed.notice:
        return delay.unanswered >= MOST_UNANSWERED_NOTICES or age > NOTICE_RETRIED_S
    if isinstance(failed.body, Settle) and age < NOTICE_RETRIED_S and not delay.unanswered:
        return False
    # While not even its notice gets through, the chat is cut off, and the message keeps its place.
    reachable = not _is_untold(failed) and not any(failed.id in each.about for each in queue)
    return delay.unanswered >= MOST_UNANSWERED or (age > RETRIED_S and reachable)


def _is_untold(outbound: Outbound) -> bool:
    """An outcome needs no notice: when its edit fails, it is said in a new message."""
    needs_notice = not outbound.notice and not isinstance(outbound.body, Settle)
    return needs_notice and outbound.delay is not None and not outbound.delay.told


def _names(messages: list[Outbound], words: Words) -> Text:
    """A text is never quoted, as its words may be what was refused."""

    def name(outbound: Outbound) -> str:
        if isinstance(outbound.body, Send):
            return one_line(outbound.body.file.name)
        kind = "question" if isinstance(outbound.body, Say) and outbound.body.decision else "message"
        return words.line(f"gateway.a_{kind}" + "_about" * bool(outbound.edict), id=outbound.edict or 0)

    names = list(dict.fromkeys(map(name, messages)))
    more = words("progress.more", count=len(names) - NAMES_SHOWN) if len(names) > NAMES_SHOWN else []
    return join([plain(", ".join(names[:NAMES_SHOWN])), more], " ")


def _reason(context: GatewayContext, error: Exception) -> str:
    return one_line(context.describe(error), REASON_CHARS)
