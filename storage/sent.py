"""Records of sent messages, for later replies and edits, and of chats whose id the platform has changed."""

from storage.records.chat import ChannelName, Chat
from storage.records.messages import DecisionMessages, ProgressMessage, SentMessage
from storage.store import Reader, Table, Tx, key

REMEMBERED_S = 180 * 86400

ASKED = Table("asked", DecisionMessages)


def remember(tx: Tx, address: Chat, message: str, sent: SentMessage) -> None:
    tx.set(key("sent", address.channel, address.id, message), sent.model_dump_json().encode(), REMEMBERED_S)


def recall(reader: Reader, address: Chat, message: str | None) -> SentMessage | None:
    raw = reader.read(key("sent", address.channel, address.id, message)) if message else None
    return None if raw is None else SentMessage.model_validate_json(raw)


def remember_progress(tx: Tx, chat: Chat, edict: int, shown: ProgressMessage) -> None:
    tx.set(key("shown", place(chat, edict)), shown.model_dump_json().encode(), REMEMBERED_S)
    remember(tx, shown.address, shown.message, SentMessage(chat=chat, edict=edict))


def recall_progress(reader: Reader, chat: Chat, edict: int) -> ProgressMessage | None:
    raw = reader.read(key("shown", place(chat, edict)))
    return None if raw is None else ProgressMessage.model_validate_json(raw)


def note_press(tx: Tx, channel: ChannelName) -> None:
    tx.set(key("pressed", channel), b"1", REMEMBERED_S)


def buttons_work(reader: Reader, channel: ChannelName) -> bool:
    """Whether the press of a button has reached the bot on this channel."""
    return reader.read(key("pressed", channel)) is not None


def place(chat: Chat, number: int) -> str:
    """The id of a decision in `ASKED`, or of an edict's progress message."""
    return f"{number}:{chat.key}"


def move(tx: Tx, channel: ChannelName, old: str, new: str) -> None:
    """The court goes on knowing the chat by its first id, so none of its records need change."""
    first = origin(tx, Chat(channel=channel, id=old)).id
    tx.set(key("address", channel, first), new.encode())
    tx.set(origin_key(Chat(channel=channel, id=new)), first.encode())


def address(reader: Reader, chat: Chat) -> Chat:
    """Where the platform now has the chat."""
    return _renamed(reader, key("address", chat.channel, chat.id), chat)


def origin(reader: Reader, address: Chat) -> Chat:
    """The chat as the court knows it."""
    return _renamed(reader, origin_key(address), address)


def origin_key(address: Chat) -> str:
    return key("origin", address.channel, address.id)


def _renamed(reader: Reader, name: str, chat: Chat) -> Chat:
    id = reader.read(name)
    return chat if id is None else chat.model_copy(update={"id": id.decode()})
