"""Feishu's open API and long connection on loopback. It shares no code with the SDK, not even for frames."""

import asyncio
import base64
import itertools
import json
import re
import time
from contextlib import suppress
from dataclasses import dataclass, field

from aiohttp import web

from tests.fakes.feishu_content import Refusal, View, view
from tests.fakes.feishu_frames import decode, encode
from tests.fakes.threaded import ThreadedServer

BOT, OWNER, STRANGER, GROUP = "ou_bot", "ou_owner", "ou_stranger", "oc_group"
JSON_TYPE = {"Content-Type": "application/json"}
SCOPES = (
    "im:message:send_as_bot",
    "im:message.p2p_msg:readonly",
    "im:message.group_at_msg:readonly",
    "im:message:readonly",
    "im:resource",
    "im:message.reactions:write_only",
    "application:application:self_manage",
)
FRAGMENT_BYTES = 16_000
SENSITIVE = re.compile(r"[\w.*+-]+@[\w-]+\.\w+|(?<!\d)1[3-9]\d{9}(?!\d)")


def chat_of(user):
    return user.replace("ou_", "oc_")


@dataclass
class Sent:
    """A message from the bot, as its reader now sees it."""

    id: str
    chat: str
    kind: str
    view: View
    thread: str | None = None
    files: dict = field(default_factory=dict)
    edits: int = 0

    @property
    def text(self):
        return self.view.text


class FakeFeishu(ThreadedServer):
    def __init__(self, ping_interval=120):
        super().__init__()
        self.app_id, self.app_secret = "cli_a1b2c3", "feishu-dummy-secret"
        self.ping_interval = ping_interval
        self.bot_enabled = True
        self.audits = False
        """Whether the tenant's data-loss filter is on, which refuses email addresses and phone numbers."""
        self.pong = b""
        self.scopes = set(SCOPES)
        self.callbacks = {"callback_type": "websocket", "subscribed_callbacks": ["card.action.trigger"]}
        self.sent, self.calls, self.refused = [], [], []
        self.reactions, self.pings = {}, 0
        self.acks = {}
        """The client's answer to each event, by the id that `push` returned."""
        self.unacknowledged = {}
        self.resources = {}
        self._chats = {GROUP}
        self._received, self._uploads, self._uuids = {}, {}, {}
        self._tokens, self._faults = set(), []
        self._ids = itertools.count(1)

    @property
    def settings(self):
        return {"app_id": self.app_id, "app_secret": self.app_secret, "base_url": self.url}

    def _id(self, prefix):
        return f"{prefix}_{self.port}x{next(self._ids)}"

    # Faults

    def fail(self, code, *, status=400, msg="injected", **more):
        self.answer(status, json.dumps({"code": code, "msg": msg}), **more)

    def answer(self, status, body, *, method="POST", path="/im/v1/messages", times=1, headers=JSON_TYPE):
        """Give the next such requests this answer, whatever it is."""
        self._faults += [(method, path, status, body, headers)] * times

    def rate_limit(self, seconds=1, **where):
        self.fail(99991400, status=429, headers=JSON_TYPE | {"x-ogw-ratelimit-reset": str(seconds)}, **where)

    def heal(self):
        self._faults.clear()

    def expire_tokens(self):
        self._tokens.clear()

    # The user's side. Each returns the message's id.

    def say(self, text, user=OWNER, *, mention=False, **where):
        if mention:
            text = f"@_user_1 {text}"
            where["mentions"] = [{"key": "@_user_1", "id": {"open_id": BOT}, "name": "Sansheng"}]
        return self.send("text", {"text": text}, user, **where)

    def send_file(self, name, content, user=OWNER, **where):
        return self.send("file", {"file_key": self.store(content), "file_name": name}, user, **where)

    def send_image(self, content, user=OWNER, **where):
        return self.send("image", {"image_key": self.store(content, "img")}, user, **where)

    def store(self, content, prefix="file"):
        key = self._id(prefix)
        self.resources[key] = content
        return key

    def send(self, kind, content, user=OWNER, *, group=None, reply_to=None, thread=None, mentions=None):
        """`reply_to` is a message's id. `thread` is that of a thread's first message; True starts one."""
        id = self._id("om")
        root = id if thread is True else thread
        message = {
            "message_id": id,
            "chat_id": group or chat_of(user),
            "chat_type": "group" if group else "p2p",
            "message_type": kind,
            "content": json.dumps(content),
            "create_time": str(int(time.time() * 1000)),
            "mentions": mentions,
            "parent_id": reply_to or (root if root != id else None),
            "root_id": (root if root != id else None) or reply_to,
            "thread_id": root and f"omt_{root}",
        }
        self._chats.add(message["chat_id"])
        sender = {"sender_id": {"open_id": user}, "sender_type": "user"}
        self._received[id] = {"sender": sender, "message": {k: v for k, v in message.items() if v}}
        self.redeliver(id)
        return id

    def redeliver(self, id):
        """Deliver a message's event again. As on the real service, the event's id is new."""
        return self.event("im.message.receive_v1", self._received[id])

    def press(self, message, value, user=OWNER):
        """Press a card's button. Callbacks are never delivered again, so a client must be connected."""
        assert self.connected, "200671: no client took the callback"
        assert "card.action.trigger" in self.callbacks["subscribed_callbacks"], "200340"
        press = {
            "operator": {"open_id": user},
            "token": self._id("c"),
            "action": {"tag": "button", "value": value},
            "context": {"open_message_id": message.id, "open_chat_id": message.chat},
        }
        return self.event("card.action.trigger", press, keep=False)

    def event(self, kind, event, keep=True):
        header = {"event_id": self._id("ev"), "event_type": kind, "app_id": self.app_id}
        return self.push(json.dumps({"schema": "2.0", "header": header, "event": event}).encode(), keep)

    def push(self, payload, keep=True):
        """Send an event. A kept one is sent again on each new connection until it is acknowledged."""
        id = self._id("frame")

        async def push():
            if keep:
                self.unacknowledged[id] = payload
            if self.sockets:
                with suppress(ConnectionError):  # The client is just leaving.
                    await self._deliver(self.sockets[-1], id, payload)

        self.call(push())
        return id

    # The long connection

    async def _deliver(self, socket, id, payload):
        parts = [payload[at : at + FRAGMENT_BYTES] for at in range(0, len(payload), FRAGMENT_BYTES)]
        for seq, part in enumerate(parts):
            headers = {"type": "event", "message_id": id, "trace_id": id, "sum": len(parts), "seq": seq}
            await socket.send_bytes(encode(1, headers, part))

    async def _endpoint(self, request):
        body = json.loads(await request.read())
        if (body.get("AppID"), body.get("AppSecret")) != (self.app_id, self.app_secret):
            return web.json_response({"code": 1000040345, "msg": "app_id or app_secret is invalid"})
        config = {"ReconnectCount": -1, "ReconnectInterval": 120, "ReconnectNonce": 30}
        url = f"ws://127.0.0.1:{self.port}/ws?device_id=1&service_id=7&ticket=feishu-dummy-ticket"
        return _ok({"URL": url, "ClientConfig": config | {"PingInterval": self.ping_interval}})

    async def _socket(self, request):
        async def on_open(socket):
            for id, payload in list(self.unacknowledged.items()):
                await self._deliver(socket, id, payload)

        async def on_frame(socket, frame):
            headers, payload = decode(frame)
            if headers["type"] == "ping":
                await socket.send_bytes(encode(0, {"type": "pong"}, self.pong))
                self.pings += 1
                return
            ack = json.loads(payload)
            assert headers["biz_rt"].isdecimal()
            if ack.get("data"):
                ack["data"] = json.loads(base64.b64decode(ack["data"]))
            if ack["code"] == 200:
                self.unacknowledged.pop(headers["message_id"], None)
            self.acks[headers["message_id"]] = ack

        return await self.serve_socket(request, on_open, on_frame)

    # The open API

    def routes(self):
        messages = "/open-apis/im/v1/messages"
        return [
            web.post("/callback/ws/endpoint", self._endpoint),
            web.get("/ws", self._socket),
            web.post("/open-apis/auth/v3/tenant_access_token/internal", self._token),
            web.get("/open-apis/bot/v3/info", self._bot),
            web.get("/open-apis/application/v6/applications/{app}", self._application),
            web.post(messages, self._create),
            web.post(messages + "/{id}/reply", self._reply),
            web.get(messages + "/{id}", self._get),
            web.patch(messages + "/{id}", self._patch),
            web.get(messages + "/{id}/resources/{key}", self._resource),
            web.post(messages + "/{id}/reactions", self._react),
            web.delete(messages + "/{id}/reactions/{reaction}", self._unreact),
            web.post("/open-apis/im/v1/{kind:file|image}s", self._upload),
        ]

    async def gate(self, request, handler):
        if request.path.startswith("/open-apis/"):
            self.calls.append(f"{request.method} {request.path}")
        for fault in self._faults:
            method, path, status, body, headers = fault
            if request.method == method and request.path.endswith(path):
                self._faults.remove(fault)
                await request.read()
                return web.Response(body=body.encode(), status=status, headers=headers)
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if (
            request.path.startswith("/open-apis/")
            and "/auth/" not in request.path
            and token not in self._tokens
        ):
            await request.read()
            return web.json_response({"code": 99991663, "msg": "Invalid access token"}, status=400)
        try:
            return await handler(request)
        except Refusal as refusal:
            self.refused.append(str(refusal))
            return web.json_response({"code": refusal.code, "msg": refusal.message}, status=refusal.status)

    def _need(self, scope):
        if scope not in self.scopes:
            raise Refusal(99991672, f"Access denied. One of the following scopes is required: [{scope}]")

    async def _token(self, request):
        body = json.loads(await request.read())
        if body.get("app_id") != self.app_id:
            return web.json_response({"code": 10003, "msg": "invalid param"})
        if body.get("app_secret") != self.app_secret:
            return web.json_response({"code": 10014, "msg": "app secret invalid"})
        token = self._id("t")
        self._tokens.add(token)
        return web.json_response({"code": 0, "msg": "ok", "tenant_access_token": token, "expire": 7200})

    async def _bot(self, request):
        if not self.bot_enabled:
            return web.json_response({"code": 11205, "msg": "app do not have bot"})
        return web.json_response({"code": 0, "msg": "ok", "bot": {"open_id": BOT, "app_name": "Sansheng"}})

    async def _application(self, request):
        self._need("application:application:self_manage")
        if "lang" not in request.query:
            raise Refusal(99992402, "field validation failed: lang")
        scopes = [{"scope": scope} for scope in sorted(self.scopes)]
        return _ok({"app": {"app_id": self.app_id, "scopes": scopes, "callback_info": self.callbacks}})

    async def _create(self, request):
        body = await _json(request)
        if request.query.get("receive_id_type") != "chat_id":
            raise Refusal(230001, "invalid receive_id_type")
        return self._accept(request, body, body["receive_id"], None)

    async def _reply(self, request):
        body, id = await _json(request), request.match_info["id"]
        if id not in self._received:
            raise Refusal(230011, "The message was withdrawn.")
        chat = self._received[id]["message"]["chat_id"]
        return self._accept(request, body, chat, id if body.get("reply_in_thread") else None)

    def _accept(self, request, body, chat, thread):
        self._need("im:message:send_as_bot")
        if chat not in self._chats:
            raise Refusal(230002, "Bot/User can NOT be out of the chat.")
        uuid = body.get("uuid")
        if uuid and len(uuid) > 50:
            raise Refusal(99992402, "field validation failed: uuid")
        if uuid in self._uuids:
            return _ok({"message_id": self._uuids[uuid]})
        self._audit(body["content"])
        kind = body["msg_type"]
        message = Sent(
            self._id("om"), chat, kind, view(kind, body["content"], request.content_length), thread
        )
        if kind in ("file", "image"):
            key = json.loads(body["content"]).get(f"{kind}_key", "")
            if key not in self._uploads or not key.startswith(kind):
                raise Refusal(230001, f"invalid {kind}_key")
            message.files = self._uploads[key]
        self.sent.append(message)
        if uuid:
            self._uuids[uuid] = message.id
        return _ok({"message_id": message.id, "chat_id": chat})

    def _audit(self, content):
        if self.audits and SENSITIVE.search(str(content)):
            raise Refusal(230028, "The messages do NOT pass the audit, ext=contain sensitive data")

    async def _get(self, request):
        self._need("im:message:readonly")
        message = self._received[request.match_info["id"]]["message"]
        mentions = [each | {"id": each["id"]["open_id"]} for each in message.get("mentions", [])]
        item = {"msg_type": message["message_type"], "body": {"content": message["content"]}}
        return _ok({"items": [item | {"message_id": message["message_id"], "mentions": mentions}]})

    async def _patch(self, request):
        body = await _json(request)
        message = next((sent for sent in self.sent if sent.id == request.match_info["id"]), None)
        if message is None or message.kind != "interactive":
            raise Refusal(230001, "This message is NOT a card.")
        if not json.loads(body["content"]).get("config", {}).get("update_multi"):
            raise Refusal(230001, "update_multi must be true")
        self._audit(body["content"])
        message.view = view("interactive", body["content"], request.content_length)
        message.edits += 1
        return _ok({})

    async def _resource(self, request):
        self._need("im:message:readonly")
        id, key = request.match_info["id"], request.match_info["key"]
        content = self._received.get(id, {}).get("message", {}).get("content", "")
        if key not in content or key not in self.resources:
            raise Refusal(234003, "File not in message.")
        if request.query.get("type") != ("image" if key.startswith("img") else "file"):
            raise Refusal(234001, "Invalid request param.")
        # The real service labels a file by its kind, so a JSON file looks like an API's answer.
        looks_like_json = self.resources[key].startswith((b"{", b"["))
        kind = "application/json" if looks_like_json else "application/octet-stream"
        headers = {"Content-Disposition": "attachment"}
        return web.Response(body=self.resources[key], content_type=kind, headers=headers)

    async def _react(self, request):
        self._need("im:message.reactions:write_only")
        id = self._id("reaction")
        self.reactions[id] = (request.match_info["id"], (await _json(request))["reaction_type"]["emoji_type"])
        return _ok({"reaction_id": id})

    async def _unreact(self, request):
        if not self.reactions.pop(request.match_info["reaction"], None):
            raise Refusal(231011, "The reaction does not exist.")
        return _ok({})

    async def _upload(self, request):
        self._need("im:resource")
        kind, form = request.match_info["kind"], await request.post()
        with form[kind].file as part:
            content = await asyncio.to_thread(part.read)
        if not content:
            raise Refusal(234010, "File's size can't be 0.")
        if len(content) > (30 if kind == "file" else 10) * 2**20:
            raise Refusal(234006, "The file size exceed the max value.")
        if kind == "image" and not content.startswith((b"\x89PNG", b"\xff\xd8", b"GIF8", b"RIFF")):
            raise Refusal(234011, "Can't recognize the image format.")
        if form.get(f"{kind}_type") not in ("message", "stream", "pdf", "doc", "xls", "ppt", "mp4", "opus"):
            raise Refusal(234001, "Invalid request param.")
        key = self._id(kind)
        self._uploads[key] = {form["file_name"] if kind == "file" else "image": content}
        return _ok({f"{kind}_key": key})


async def _json(request):
    if request.content_type != "application/json":
        raise Refusal(9499, "Bad Request: the body must be labelled as JSON")
    return await request.json()


def _ok(data):
    return web.json_response({"code": 0, "msg": "success", "data": data})
