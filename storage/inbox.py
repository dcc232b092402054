"""The durable queue of inbound chat messages that are not yet handled. Repeats are dropped."""

from storage.records.chat import ChannelName
from storage.records.messages import Attachment, Inbound
from storage.store import Reader, Table, Tx, key

REMEMBERED_S = 30 * 86400
"""How long a repeat of a message is recognised."""
QUOTATION = "quoted-message.txt"


def quotation(text: str | None) -> list[Attachment]:
    """The words of a message that was replied to. As a file they are material, and never an order."""
    return [Attachment(ref="", name=QUOTATION, text=text)] if text else []


def add(tx: Tx, inbound: Inbound) -> Inbound | None:
    """Returns the inbound message as it waits in the inbox, or None if it has already been handled."""
    channel = inbound.chat.channel
    seen, counter = key("seen", channel, inbound.id), f"inbox-{channel}"
    tx.read_ahead(seen, key("counter", counter))
    if tx.read(seen):
        return tx.get(_table(channel), inbound.id)
    placed = inbound.model_copy(update={"place": tx.next_id(counter)})
    tx.set(seen, b"1", REMEMBERED_S)
    tx.put(_table(channel), placed.id, placed)
    return placed


def take(tx: Tx, inbound: Inbound) -> bool:
    """Use the message up. False if that has been done, in which case its effect must not be repeated."""
    if tx.read(record_key(inbound)) is None:
        return False
    tx.delete(_table(inbound.chat.channel), inbound.id)
    return True


def record_key(inbound: Inbound) -> str:
    return _table(inbound.chat.channel).key(inbound.id)


def waiting(reader: Reader, channel: ChannelName) -> list[Inbound]:
    """Oldest first."""
    return sorted(reader.all(_table(channel)), key=lambda inbound: inbound.place)


def _table(channel: ChannelName) -> Table[Inbound]:
    return Table(f"inbox-{channel}", Inbound)
