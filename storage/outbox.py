"""The durable queue of outbound messages for each chat, the dead letters, and each channel's health."""

import time
from collections.abc import Sequence
from typing import cast
from uuid import uuid4

from pydantic import ValidationError

from config.words import Text
from storage.records.chat import Body, ChannelName, Chat, Progress, Say, Send, Settle
from storage.records.messages import Audience, ChannelHealth, DeadLetter, Outbound
from storage.store import Reader, Table, Tx, key

HEAD = 20
"""A queue is first read only this far, or a long one would take quadratic time to send."""
DEAD_LETTERS_KEPT = 200
DETAILS_KEPT_S = 30 * 86400

AUDIENCES = Table("audience", Audience)
HEALTH = Table("health", ChannelHealth)
DEAD_LETTERS = key("aside")


def wake_topic(channel: ChannelName) -> str:
    """The topic on which a commit announces a chat that has outbound messages."""
    return key("bell", channel)


def lease_key(channel: ChannelName) -> str:
    return key("gateway", channel)


def post(tx: Tx, chat: Chat, body: Body, edict: int | None = None) -> None:
    """Queue a message. `Progress` needs its edict; `Settle` goes to every chat that was asked."""
    match body:
        case Progress():
            assert edict is not None
            tx.write(lambda pipe: pipe.zincrby(_stale_key(chat), 1, edict))
            _wake_gateway(tx, chat)
            return
        case Say(decision=int(decision)):
            tx.put(AUDIENCES, decision, Audience(chats=list(dict.fromkeys([*audience(tx, decision), chat]))))
        case Settle(decision=decision):
            for other in audience(tx, decision):
                if other != chat:
                    _queue(tx, other, body, edict)
            tx.delete(AUDIENCES, decision)
    _queue(tx, chat, body, edict)


def audience(reader: Reader, decision: int) -> list[Chat]:
    """The chats in which an open decision has been asked. `Settle` reaches them all."""
    return (reader.get(AUDIENCES, decision) or Audience()).chats


def post_notice(tx: Tx, failed: Outbound, text: Text, about: Sequence[str] = ()) -> None:
    """Queue a notice that a message has failed, or that those in `about` are late."""
    _queue(tx, failed.chat, Say(text=text), failed.edict, notice=True, about=about)


def details(reader: Reader, chat: Chat, number: int) -> str | None:
    """What a message to this chat kept behind Details. None if it has expired, or was another chat's."""
    raw = reader.read(key("details", chat.key, number))
    return None if raw is None else raw.decode()


def drop_details(tx: Tx, edict: int) -> None:
    """Delete what the messages about an edict kept behind Details."""
    tx.watch(_details_of(edict))
    for name in (*tx.members(_details_of(edict)), _details_of(edict)):
        tx.unset(name)


def waiting(reader: Reader, chat: Chat) -> list[Outbound]:
    """Oldest first. Progress is not among them: see `stale_progress`."""
    return readable(reader, chat)[0]


def readable(reader: Reader, chat: Chat, whole: bool = True) -> tuple[list[Outbound], bool]:
    """The chat's messages, or the first `HEAD`, and whether any entry had to be left out as damaged."""
    entries = list(map(_parse, _lines(reader, chat, whole)))
    return [each for each in entries if each], not all(entries)


def watch(tx: Tx, chat: Chat) -> list[Outbound]:
    """`waiting`, for a transaction that depends on it."""
    tx.watch(_queue_key(chat))
    return waiting(tx, chat)


def is_empty(reader: Reader, chat: Chat) -> bool:
    return not reader.redis.exists(_queue_key(chat))


def update(tx: Tx, *messages: Outbound) -> None:
    """Store the changes to messages that are still queued. Not in a transaction that removes one."""
    for outbound in messages:
        if found := _find(tx, outbound):
            _overwrite(tx, found[0], outbound)


def advance(tx: Tx, outbound: Outbound, parts_sent: int) -> None:
    """Remember how much of a message has been sent."""
    if found := _find(tx, outbound):
        stored = Outbound.model_validate_json(found[1])
        stored.parts_sent = parts_sent
        if stored.delay:
            stored.delay.unanswered = 0
        _overwrite(tx, found[0], stored)


def remove(tx: Tx, outbound: Outbound) -> bool:
    """False if it has already left."""
    if found := _find(tx, outbound):
        _remove_line(tx, outbound.chat, found[1])
    return found is not None


def remove_damaged(tx: Tx, chat: Chat) -> list[str]:
    """Remove the entries that cannot be read, and return them."""
    tx.watch(_queue_key(chat))
    damaged = [line for line in tx.lines(_queue_key(chat)) if _parse(line) is None]
    for line in damaged:
        _remove_line(tx, chat, line)
    return [line.decode(errors="replace") for line in damaged]


def stale_progress(reader: Reader, chat: Chat) -> dict[int, int]:
    """The edicts whose progress message is behind, each with the number of changes not yet shown."""
    scored = cast(list[tuple[bytes, float]], reader.redis.zrange(_stale_key(chat), 0, -1, withscores=True))
    return dict(sorted((int(edict), int(changes)) for edict, changes in scored))


def progress_shown(tx: Tx, chat: Chat, edict: int, changes: int) -> None:
    """Changes posted since `stale_progress` was read keep the edict stale."""
    tx.write(lambda pipe: pipe.zincrby(_stale_key(chat), -changes, edict))
    tx.write(lambda pipe: pipe.zremrangebyscore(_stale_key(chat), "-inf", 0))


def chats(reader: Reader, channel: ChannelName) -> list[Chat]:
    """The channel's chats that may have outbound messages."""
    return [Chat.model_validate_json(member) for member in reader.members(key("outbox-chats", channel))]


def forget_if_empty(tx: Tx, chat: Chat) -> None:
    """Take the chat off `chats`, which would otherwise keep every stranger and every thread."""
    tx.watch(_queue_key(chat), _stale_key(chat))
    if not tx.redis.exists(_queue_key(chat), _stale_key(chat)):
        tx.write(lambda pipe: pipe.srem(key("outbox-chats", chat.channel), chat.model_dump_json()))


def add_dead_letter(tx: Tx, entry: DeadLetter) -> int:
    """Returns the number that it is given."""
    number = tx.next_id("aside")
    line = entry.model_copy(update={"number": number}).model_dump_json()
    tx.write(lambda pipe: pipe.rpush(DEAD_LETTERS, line))
    tx.write(lambda pipe: pipe.ltrim(DEAD_LETTERS, -DEAD_LETTERS_KEPT, -1))
    return number


def dead_letters(reader: Reader) -> list[DeadLetter]:
    """The latest dead letters of any channel, oldest first."""
    return [DeadLetter.model_validate_json(line) for line in reader.lines(DEAD_LETTERS)]


def note_health(tx: Tx, channel: ChannelName, fault: str | None) -> None:
    now, ok = time.time(), fault is None
    state = tx.get(HEALTH, channel) or ChannelHealth(channel=channel, ok=ok, since=now)
    if state.ok != ok:
        state.ok, state.since = ok, now
    if fault is not None:
        state.fault, state.fault_at = fault, now
    tx.put(HEALTH, channel, state)


def health(reader: Reader, channel: ChannelName) -> ChannelHealth | None:
    """None when no gateway is serving the channel."""
    return reader.get(HEALTH, channel) if reader.redis.exists(lease_key(channel)) else None


def _queue_key(chat: Chat) -> str:
    return key("outbox", chat.key)


def _stale_key(chat: Chat) -> str:
    return key("stale", chat.key)


def _details_of(edict: int) -> str:
    """The key of the set of the keys of an edict's Details texts."""
    return key("details-of", edict)


def _lines(reader: Reader, chat: Chat, whole: bool) -> list[bytes]:
    return cast(list[bytes], reader.redis.lrange(_queue_key(chat), 0, -1 if whole else HEAD - 1))


def _parse(line: bytes) -> Outbound | None:
    try:
        return Outbound.model_validate_json(line)
    except ValidationError:
        return None


def _find(tx: Tx, outbound: Outbound) -> tuple[int, bytes] | None:
    """The message's index in its queue, and its entry as stored."""
    tx.watch(_queue_key(outbound.chat))
    for whole in (False, True):
        for at, line in enumerate(_lines(tx, outbound.chat, whole)):
            if (each := _parse(line)) and each.id == outbound.id:
                return at, line
    return None


def _overwrite(tx: Tx, index: int, outbound: Outbound) -> None:
    line = outbound.model_dump_json()
    tx.write(lambda pipe: pipe.lset(_queue_key(outbound.chat), index, line))


def _remove_line(tx: Tx, chat: Chat, line: bytes) -> None:
    tx.write(lambda pipe: pipe.lrem(_queue_key(chat), 1, cast(str, line)))


def _queue(
    tx: Tx,
    chat: Chat,
    body: Say | Send | Settle,
    edict: int | None,
    notice: bool = False,
    about: Sequence[str] = (),
) -> None:
    if isinstance(body, Say) and (hidden := [span.text for span in body.text if span.kind == "detail"]):
        number = tx.next_id("details")
        name = key("details", chat.key, number)
        tx.set(name, "\n\n".join(hidden).encode(), DETAILS_KEPT_S)
        if edict is not None:
            tx.write(lambda pipe: pipe.sadd(_details_of(edict), name))
            tx.write(lambda pipe: pipe.expire(_details_of(edict), DETAILS_KEPT_S))
        body = body.model_copy(update={"details": number})
    outbound = Outbound(id=uuid4().hex, chat=chat, body=body, edict=edict, notice=notice, about=list(about))
    line = outbound.model_dump_json()
    tx.write(lambda pipe: pipe.rpush(_queue_key(chat), line))
    _wake_gateway(tx, chat)


def _wake_gateway(tx: Tx, chat: Chat) -> None:
    name = chat.model_dump_json()
    tx.write(lambda pipe: pipe.sadd(key("outbox-chats", chat.channel), name))
    tx.write(lambda pipe: pipe.publish(wake_topic(chat.channel), name))
