"""A loopback Telegram Bot API that refuses what the real one refuses, with the users' side beside it.

with FakeTelegram() as telegram:        # settings: telegram.token, telegram.url; or telegram.env()
    owner = telegram.user()             # id 4242, in a private chat
    owner.say("hello")
    question = owner.wait_for("three times")
    owner.press(question, 1)
"""

import json
import re
import threading
import time
from dataclasses import dataclass, field
from itertools import count

from tests.fakes.telegram_http import Server
from tests.fakes.telegram_user import DEADLINE_S, User

TOKEN = "123456:fake-token-for-tests"
OWNER = 4242
BOT = {"id": 123456, "is_bot": True, "first_name": "Sansheng", "username": "sansheng_bot"}
ENTITY_TYPES = {"bold", "italic", "strikethrough", "code", "pre", "text_link"}


class Rejection(Exception):
    def __init__(self, status, description, **parameters):
        self.status = status
        self.reply = {"ok": False, "error_code": status, "description": description}
        if parameters:
            self.reply["parameters"] = parameters


def bad(description, **parameters):
    return Rejection(400, f"Bad Request: {description}", **parameters)


@dataclass
class Message:
    """A message from the bot, as it now stands."""

    id: int
    chat: int
    thread: int | None
    text: str = ""
    entities: list = field(default_factory=list)
    buttons: list = field(default_factory=list)
    """Pairs of label and callback data."""
    file_name: str | None = None
    data: bytes | None = None
    photo: bool = False
    silent: bool = False
    edits: int = 0
    at: float = field(default_factory=time.perf_counter)

    def styled(self, kind):
        units = self.text.encode("utf-16-le")
        spans = [(e["offset"], e["offset"] + e["length"]) for e in self.entities if e["type"] == kind]
        return [units[2 * start : 2 * end].decode("utf-16-le") for start, end in spans]


@dataclass
class Call:
    method: str
    params: dict
    reply: dict | None = None
    at: float = field(default_factory=time.perf_counter)


@dataclass
class Fault:
    method: str
    times: float
    when: object
    rejection: Rejection | None = None
    gate: threading.Event | None = None
    taken: bool = False
    """The call takes effect before it waits at the gate."""
    hits: int = 0


class FakeTelegram:
    def __init__(self, token=TOKEN):
        self.token = token
        self.messages, self.calls, self.updates, self.commands = [], [], [], []
        self.toasts = {}
        self.refusals = []
        """The calls that broke one of Telegram's rules. Injected faults are not among them."""
        self.chats, self.topics, self.migrations, self.files = {}, {}, {}, {}
        self.blocked = set()
        self._faults = []
        self.ids, self._update_ids = count(1), count(1000)
        self._poll = 0
        self._closed = False
        self._changed = threading.Condition()
        self._server = Server(self)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        self.heal()
        self._server.shutdown()
        self._server.server_close()

    def env(self, emperors=(OWNER,)):
        return {
            "SANSHENG_TELEGRAM__TOKEN": self.token,
            "SANSHENG_TELEGRAM__BASE_URL": self.url,
            "SANSHENG_TELEGRAM__EMPERORS": json.dumps(list(emperors)),
        }

    def user(self, id=OWNER, name="Owner", group=None, topic=None):
        """Someone in their private chat, or in the group with this (negative) id, or in its topic."""
        chat = group or id
        self.chats.setdefault(chat, {"id": chat, "type": "supergroup" if group else "private"})
        if topic:
            self.topics.setdefault(chat, set()).add(topic)
        return User(self, {"id": id, "is_bot": False, "first_name": name}, chat, topic)

    def push(self, **update):
        """Offer an update of any shape."""
        with self._changed:
            self.updates.append({**update, "update_id": next(self._update_ids)})
            self._changed.notify_all()

    def migrate(self, old, new):
        self.migrations[old] = new
        self.user(group=new)
        self.user(group=old).post(migrate_to_chat_id=new)
        self.user(group=new).post(migrate_from_chat_id=old)

    def fail(self, method, status=502, description="Bad Gateway", times=1, when=None, **parameters):
        """Reject the next calls of a method ("*": any; "download": files) for which `when(params)` holds."""
        fault = Fault(method, times, when, rejection=Rejection(status, description, **parameters))
        self._faults.append(fault)
        return fault

    def stall(self, method, times=1, when=None, taken=False):
        """Leave the next calls unanswered until `heal`. If `taken`, they take effect at once."""
        fault = Fault(method, times, when, gate=threading.Event(), taken=taken)
        self._faults.append(fault)
        return fault

    def heal(self):
        faults, self._faults = self._faults, []
        for fault in faults:
            if fault.gate:
                fault.gate.set()

    def called(self, method):
        return [call for call in self.calls if call.method == method]

    def wait(self, condition, what="the condition", timeout=DEADLINE_S):
        """Returns the condition's first true value. It is tried after every call that the bot makes."""
        with self._changed:
            result = self._changed.wait_for(condition, timeout)
        shown = "\n".join(f"[{m.chat}] {m.file_name or m.text[:300]}" for m in self.messages[-25:])
        assert result, f"Timed out waiting for {what}. The bot's last messages:\n{shown}"
        return result

    def wait_until_polling(self):
        self.wait(lambda: self.called("getUpdates"), "a poll")

    def wait_until_confirmed(self):
        self.wait(lambda: not self.updates, "every update to be confirmed")

    def handle(self, token, method, params):
        call, fault = Call(method, params), None
        try:
            if token != self.token:
                raise Rejection(401, "Unauthorized")
            fault = self._inject(call)
            with self._changed:
                status, call.reply = 200, {"ok": True, "result": self._dispatch(call)}
        except Rejection as rejection:
            status, call.reply = rejection.status, rejection.reply
        with self._changed:
            self._changed.notify_all()
        if fault and fault.taken:
            fault.gate.wait()
        return status, call.reply

    def _inject(self, call):
        with self._changed:
            self.calls.append(call)
            live = (f for f in self._faults if f.method in ("*", call.method) and f.hits < f.times)
            fault = next((f for f in live if f.when is None or f.when(call.params)), None)
            if fault:
                fault.hits += 1
            self._changed.notify_all()
        if fault and fault.rejection:
            raise fault.rejection
        if fault and not fault.taken:
            fault.gate.wait()
        return fault

    def _dispatch(self, call):
        handler = getattr(self, f"_api_{call.method}", None)
        try:
            if handler is None:
                raise Rejection(404, "Not Found")
            return handler(call.params)
        except Rejection as rejection:
            if rejection.status != 409:
                self.refusals.append(call)
            raise

    def _api_getMe(self, _):
        return BOT

    def _api_getUpdates(self, params):
        self.updates[:] = [u for u in self.updates if u["update_id"] >= params.get("offset", 0)]
        self._poll = poll = self._poll + 1
        self._changed.notify_all()
        self._changed.wait_for(
            lambda: self.updates or self._poll != poll or self._closed, params.get("timeout", 0)
        )
        if self._poll != poll:
            raise Rejection(409, "Conflict: terminated by other getUpdates request")
        return self.updates[:100]

    def _api_setMyCommands(self, params):
        for each in params["commands"]:
            if (
                not re.fullmatch(r"[a-z0-9_]{1,32}", each["command"])
                or not 0 < len(each["description"]) <= 256
            ):
                raise bad("BOT_COMMAND_INVALID")
        self.commands = params["commands"]
        return True

    def _api_sendMessage(self, params):
        return self._add(params, **checked_content(params))

    def _api_sendDocument(self, params, kind="document", limit=50 * 2**20):
        name, data = params[kind]
        if not data:
            raise bad("file must be non-empty")
        if len(data) > limit:
            raise Rejection(413, "Request Entity Too Large")
        content = checked_caption(params) if "caption" in params else {}
        return self._add(params, file_name=name, data=data, photo=kind == "photo", **content)

    def _api_sendPhoto(self, params):
        if not params["photo"][1].startswith((b"\x89PNG", b"\xff\xd8")):
            raise bad("IMAGE_PROCESS_FAILED")
        return self._api_sendDocument(params, "photo", 10 * 2**20)

    def _api_editMessageText(self, params):
        chat, content = self._chat(params), checked_content(params)
        message = next((m for m in self.messages if (m.chat, m.id) == (chat, params["message_id"])), None)
        if message is None:
            raise bad("message to edit not found")
        if all(getattr(message, name) == value for name, value in content.items()):
            raise bad("message is not modified: specified new message content is exactly the same")
        vars(message).update(content, edits=message.edits + 1)
        return self.wire(message)

    def _api_sendChatAction(self, params):
        self._chat(params)
        return True

    def _api_answerCallbackQuery(self, params):
        if len(params.get("text", "")) > 200:
            raise bad("MESSAGE_TOO_LONG")
        self.toasts[params["callback_query_id"]] = params.get("text", "")
        return True

    def _api_getFile(self, params):
        id = params["file_id"]
        if id not in self.files:
            raise bad("invalid file_id")
        if len(self.files[id]) > 20 * 2**20:
            raise bad("file is too big")
        return {"file_id": id, "file_unique_id": id, "file_size": len(self.files[id]), "file_path": f"f/{id}"}

    def _api_download(self, params):
        return self.files[params["file_id"]]

    def _chat(self, params):
        chat, thread = params.get("chat_id"), params.get("message_thread_id")
        if chat in self.migrations:
            raise bad(
                "group chat was upgraded to a supergroup chat", migrate_to_chat_id=self.migrations[chat]
            )
        if chat not in self.chats:
            raise bad("chat not found")
        if chat in self.blocked:
            raise Rejection(403, "Forbidden: bot was blocked by the user")
        if thread is not None and thread not in self.topics.get(chat, ()):
            raise bad("message thread not found")
        return chat

    def _add(self, params, **content):
        message = Message(next(self.ids), self._chat(params), params.get("message_thread_id"), **content)
        message.silent = params.get("disable_notification", False)
        self.messages.append(message)
        return self.wire(message)

    def wire(self, message):
        wire = {
            "message_id": message.id,
            "date": int(time.time()),
            "chat": self.chats[message.chat],
            "from": BOT,
        }
        if message.thread:
            wire |= {"message_thread_id": message.thread, "is_topic_message": True}
        if message.text and message.file_name:
            return wire | {"caption": message.text, "caption_entities": message.entities}
        return wire | ({"text": message.text, "entities": message.entities} if message.text else {})


def checked_caption(params):
    if len(params["caption"].encode("utf-16-le")) // 2 > 1024:
        raise bad("message caption is too long")
    return checked_content(
        params | {"text": params["caption"], "entities": params.get("caption_entities", [])}
    )


def checked_content(params):
    text, entities = params.get("text", ""), params.get("entities", [])
    units = text.encode("utf-16-le")
    if not text.strip():
        raise bad("message text is empty")
    if len(units) // 2 > 4096:
        raise bad("message is too long")
    # The real server ignores entities past the hundredth, which would let a defused mention go live.
    if len(entities) > 100:
        raise bad("ENTITIES_TOO_LONG")
    for entity in entities:
        start, end = entity["offset"], entity["offset"] + entity["length"]
        halved = any(at < len(units) // 2 and 0xDC <= units[2 * at + 1] <= 0xDF for at in (start, end))
        if entity["type"] not in ENTITY_TYPES or not 0 <= start < end <= len(units) // 2 or halved:
            raise bad("can't parse entities: wrong entity")
        if entity["type"] == "text_link" and not re.match(r"https?://\S+$", entity.get("url", "")):
            raise bad("entity URL is invalid: wrong HTTP URL")
    rows = params.get("reply_markup", {}).get("inline_keyboard", [])
    buttons = [(button["text"], button["callback_data"]) for row in rows for button in row]
    if len(buttons) > 100 or not all(label and 0 < len(data.encode()) <= 64 for label, data in buttons):
        raise bad("BUTTON_DATA_INVALID")
    return {"text": text, "entities": entities, "buttons": buttons}
