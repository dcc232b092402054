"""The durable queue of outbound messages for each chat, the dead letters, and each channel's health."""

import time
from typing import cast
from uuid import uuid4

from storage.records.chat import Body, ChannelName, Chat, Progress, Say, Send, Settle
from storage.records.messages import Audience, ChannelHealth, DeadLetter, Outbound
from storage.store import Reader, Table, Tx, key

DEAD_LETTERS_KEPT = 200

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


def waiting(reader: Reader, chat: Chat) -> list[Outbound]:
    """Oldest first. Progress is not among them: see `stale_progress`."""
    return [Outbound.model_validate_json(line) for line in reader.lines(_queue_key(chat))]


def first(reader: Reader, chat: Chat) -> Outbound | None:
    line = cast(bytes | None, reader.redis.lindex(_queue_key(chat), 0))
    return None if line is None else Outbound.model_validate_json(line)


def advance(tx: Tx, outbound: Outbound, parts_sent: int) -> None:
    """Remember how much of the chat's first message has been sent."""
    if _is_first(tx, outbound):
        line = outbound.model_copy(update={"parts_sent": parts_sent}).model_dump_json()
        tx.write(lambda pipe: pipe.lset(_queue_key(outbound.chat), 0, line))


def remove(tx: Tx, outbound: Outbound) -> None:
    if _is_first(tx, outbound):
        tx.write(lambda pipe: pipe.lpop(_queue_key(outbound.chat)))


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


def add_dead_letter(tx: Tx, entry: DeadLetter) -> None:
    line = entry.model_dump_json()
    tx.write(lambda pipe: pipe.rpush(DEAD_LETTERS, line))
    tx.write(lambda pipe: pipe.ltrim(DEAD_LETTERS, -DEAD_LETTERS_KEPT, -1))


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


def _is_first(tx: Tx, outbound: Outbound) -> bool:
    # Not watched: others only append, and the channel's lease makes its gateway the only one to remove.
    head = first(tx, outbound.chat)
    return head is not None and head.id == outbound.id


def _queue(tx: Tx, chat: Chat, body: Say | Send | Settle, edict: int | None) -> None:
    line = Outbound(id=uuid4().hex, chat=chat, body=body, edict=edict).model_dump_json()
    tx.write(lambda pipe: pipe.rpush(_queue_key(chat), line))
    _wake_gateway(tx, chat)


def _wake_gateway(tx: Tx, chat: Chat) -> None:
    name = chat.model_dump_json()
    tx.write(lambda pipe: pipe.sadd(key("outbox-chats", chat.channel), name))
    tx.write(lambda pipe: pipe.publish(wake_topic(chat.channel), name))
