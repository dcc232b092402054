"""signal-cli-rest-api on loopback. Like the real one, it loses what arrives with no socket attached."""

import base64
import binascii
import itertools
import json
import re
import time
from contextlib import suppress
from dataclasses import dataclass, field

from aiohttp import web

from tests.fakes.threaded import ThreadedServer


@dataclass(frozen=True)
class User:
    uuid: str
    number: str | None = None
    name: str = ""


ACCOUNT = User("0b070000-0000-4000-8000-000000000b07", "+15550000100", "Court")
OWNER = User("a11ce000-0000-4000-8000-000000000001", "+15550000101", "Owner")
STRANGER = User("57a46e00-0000-4000-8000-000000000002", None, "Stranger")
GROUP = "Ab+/Cd+/Ef+/Gh+/Ij+/Kl+/Mn+/Op+/Qr+/St+/UvQ="
ADDRESS = re.compile(r"\+\d{7,15}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
STYLES = {"**": "BOLD", "*": "ITALIC", "~": "STRIKETHROUGH", "`": "MONOSPACE", "||": "SPOILER"}


def unstyle(source):
    """The text and styles that `text_mode: styled` leaves: every unescaped marker goes, paired or not."""
    text, styles, opened = "", [], []
    for token in re.findall(r"\\?(?:\*\*|\|\||[*~`])|\\\||.", source, re.DOTALL):
        if token not in STYLES:
            text += token[1:] or token
        elif opened and opened[-1][0] == token:
            styles.append((STYLES[token], text[opened.pop()[1] :]))
        else:
            opened.append((token, len(text)))
    return text, styles


@dataclass
class Sent:
    """A message from the bot, as its reader sees it. `to` is a UUID, a number or a group's own id."""

    timestamp: int
    to: str
    text: str
    styles: list
    request: dict
    files: dict = field(default_factory=dict)


class Refusal(Exception):
    pass


class FakeSignal(ThreadedServer):
    """`mode` may also be "normal", "native", or "daemon" for signal-cli's own HTTP server."""

    def __init__(self, mode="json-rpc", version="0.101.0", account=ACCOUNT):
        super().__init__()
        self.mode, self.version, self.account = mode, version, account
        self.sent, self.typing, self.refused, self.lost, self.downloads = [], [], [], [], []
        self.attachments = {}
        self.groups = {GROUP}
        self.accounts = None
        """A status and a body, in place of the true answer to `/v1/accounts`."""
        self.unregistered = set()
        self.echo = False
        """Whether each send comes back as a sync message."""
        self._frames = {}
        self._faults = []
        self._clock = itertools.count(int(time.time() * 1000))

    @property
    def settings(self):
        return {"number": self.account.number, "base_url": self.url}

    # Faults

    def fail(self, status, error, times=1, **more):
        """Refuse the next sends."""
        self._faults += [(status, {"error": error, **more})] * times

    def heal(self):
        self._faults.clear()

    def rate_limit(self, times=1):
        self.fail(429, "Failed to send message due to rate limiting", times, challenge_tokens=["c0ffee"])

    # The user's side. Each returns the message's timestamp, which is its id.

    def say(self, text, user=OWNER, *, group=None, mention=False, quote=None, files=(), **more):
        """`files` are (name, content type, bytes); `quote` is a `Sent`, or a person's message."""
        return self._envelope(user, "dataMessage", self._data(text, group, mention, quote, files, more))

    def say_from_phone(self, text, to=None, *, group=None, quote=None, **more):
        """The account's owner writes on their own phone: a Note to Self, unless `to` or `group` is given."""
        to = None if group else to or self.account
        data = self._data(text, group, False, quote, (), more)
        data |= {"destinationUuid": to and to.uuid, "destinationNumber": to and to.number}
        return self._envelope(self.account, "syncMessage", {"sentMessage": data}, data["timestamp"])

    def react(self, message, emoji, user=OWNER, *, remove=False):
        reaction = {
            "emoji": emoji,
            "targetAuthorUuid": self.account.uuid,
            "targetAuthorNumber": self.account.number,
            "targetSentTimestamp": message.timestamp,
            "isRemove": remove,
        }
        group = message.to if message.to in self.groups else None
        if user == self.account:
            return self.say_from_phone(None, group=group, reaction=reaction)
        return self.say(None, user, group=group, reaction=reaction)

    def edit(self, timestamp, text, user=OWNER):
        data = self._data(text, None, False, None, (), {})
        edit = {"targetSentTimestamp": timestamp, "dataMessage": data}
        return self._envelope(user, "editMessage", edit, data["timestamp"])

    def receipt(self, user=OWNER):
        now = next(self._clock)
        return self._envelope(user, "receiptMessage", {"when": now, "isRead": True, "timestamps": []}, now)

    def redeliver(self, timestamp):
        self.push(self._frames[timestamp])

    def push(self, frame):
        self.call(self._push(frame))

    def _data(self, text, group, mention, quote, files, more):
        data = {"timestamp": next(self._clock), "message": text, "expiresInSeconds": 0, "viewOnce": False}
        if group:
            data["groupInfo"] = {"groupId": group, "groupName": "Team", "revision": 1, "type": "DELIVER"}
        if mention:
            me = {"name": self.account.number, "number": self.account.number, "uuid": self.account.uuid}
            data |= {"message": f"\ufffc {text}", "mentions": [{**me, "start": 0, "length": 1}]}
        if isinstance(quote, int):
            quoted = json.loads(self._frames[quote])["envelope"]
            data["quote"] = {
                "id": quote,
                "authorUuid": quoted["sourceUuid"],
                "text": quoted["dataMessage"]["message"],
            }
        elif quote:
            author = {"authorUuid": self.account.uuid, "authorNumber": self.account.number}
            data["quote"] = {"id": quote.timestamp, **author, "text": quote.text}
        for name, kind, content in files:
            id = f"file{next(self._clock)}.bin"
            self.attachments[id] = content
            entry = {"id": id, "contentType": kind, "filename": name, "size": len(content)}
            data.setdefault("attachments", []).append(entry)
        return data | more

    def _envelope(self, user, kind, content, timestamp=None):
        timestamp = timestamp or content["timestamp"]
        self._frames[timestamp] = self._frame(user, kind, content, timestamp)
        self.redeliver(timestamp)
        return timestamp

    def _frame(self, user, kind, content, timestamp):
        envelope = {
            "source": user.number or user.uuid,
            "sourceNumber": user.number,
            "sourceUuid": user.uuid,
            "sourceName": user.name,
            "sourceDevice": 1,
            "timestamp": timestamp,
            "serverReceivedTimestamp": timestamp,
            "serverDeliveredTimestamp": timestamp,
            kind: content,
        }
        return json.dumps({"envelope": envelope, "account": self.account.number})

    async def _push(self, frame):
        if not self.sockets:
            self.lost.append(frame)
        for socket in list(self.sockets):
            with suppress(ConnectionError):  # The client is just leaving.
                await socket.send_str(frame)

    # The bridge's side

    def routes(self):
        return [
            web.get("/v1/health", self._empty),
            web.get("/api/v1/check", self._daemon_check),
            web.get("/v1/about", self._about),
            web.get("/v1/accounts", self._accounts),
            web.get("/v1/receive/{number}", self._receive),
            web.post("/v2/send", self._send),
            web.put("/v1/typing-indicator/{number}", self._typing),
            web.get("/v1/attachments/{id}", self._attachment),
        ]

    async def gate(self, request, handler):
        if (self.mode == "daemon") != request.path.startswith("/api/"):
            raise web.HTTPNotFound
        try:
            return await handler(request)
        except Refusal as refusal:
            self.refused.append(str(refusal))
            return web.json_response({"error": str(refusal)}, status=400)

    async def _empty(self, request):
        return web.Response(status=204)

    async def _daemon_check(self, request):
        return web.Response()

    async def _about(self, request):
        about = {"versions": ["v1", "v2"], "build": 2, "mode": self.mode, "version": self.version}
        return web.json_response(about | {"capabilities": {"v2/send": ["quotes", "mentions"]}})

    async def _accounts(self, request):
        status, body = self.accounts or (200, [self.account.number])
        return web.json_response(body, status=status)

    async def _receive(self, request):
        if self.mode != "json-rpc":
            return web.json_response([])
        return await self.serve_socket(request)

    async def _typing(self, request):
        self.typing.append(self._recipient(json.loads(await request.read())["recipient"]))
        return web.Response(status=204)

    async def _attachment(self, request):
        id = request.match_info["id"]
        self.downloads.append(id)
        if id not in self.attachments:
            return web.json_response({"error": "No attachment with that name found"}, status=404)
        return web.Response(body=self.attachments[id])

    async def _send(self, request):
        body = json.loads(await request.read())
        if self._faults:
            status, error = self._faults.pop(0)
            return web.json_response(error, status=status)
        if body.get("number") != self.account.number:
            raise Refusal("Specified account does not exist")
        if len(body.get("recipients") or ()) != 1:
            raise Refusal("Couldn't process request - please provide at least one recipient")
        to = self._recipient(body["recipients"][0])
        files = dict(map(self._file, body.get("base64_attachments") or ()))
        source = body.get("message", "")
        # The bridge's default mode is its owner's to set, so a request that names none gets the worse one.
        text, styles = (source, []) if body.get("text_mode") == "normal" else unstyle(source)
        if not text and not files:
            raise Refusal("Couldn't process request - please provide a message or an attachment")
        timestamp = next(self._clock)
        result = {"timestamp": str(timestamp)}
        if to in self.unregistered:
            result["errors"] = {"recipients": [{"uuid": to, "reason": "UNREGISTERED_FAILURE"}]}
            return web.json_response([result], status=201)
        self.sent.append(Sent(timestamp, to, text, styles, body, files))
        if self.echo:
            await self._echo(timestamp, to, text)
        return web.json_response([result], status=201)

    async def _echo(self, timestamp, to, text):
        data = {"timestamp": timestamp, "message": text}
        if to in self.groups:
            data["groupInfo"] = {"groupId": to, "type": "DELIVER"}
        elif to in (self.account.uuid, self.account.number):
            data |= {"destinationUuid": self.account.uuid, "destinationNumber": self.account.number}
        else:
            data["destinationUuid"] = to
        await self._push(self._frame(self.account, "syncMessage", {"sentMessage": data}, timestamp))

    def _recipient(self, address):
        if ADDRESS.fullmatch(address):
            return address
        for group in self.groups:
            if address == "group." + base64.b64encode(group.encode()).decode():
                return group
        raise Refusal(f"Invalid identifier {address}")

    def _file(self, entry):
        head, _, data = entry.rpartition("base64,")
        fields = dict(part.split("=", 1) for part in head.split(";") if "=" in part)
        name = fields.get("filename", "unnamed")
        if not data:
            raise Refusal("The base64 data does not exist.")
        if "/" in name:
            raise Refusal(f"open /tmp/attachment/{name}: no such file or directory")
        try:
            return name, base64.b64decode(data, validate=True)
        except binascii.Error as error:
            raise Refusal("illegal base64 data") from error
