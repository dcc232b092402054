"""The three chat servers, with faults that come at random and faults that last."""

import asyncio
import random
import re
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

from aiohttp import web

from tests.fakes.feishu import FakeFeishu
from tests.fakes.signal import FakeSignal
from tests.fakes.telegram import FakeTelegram, Rejection

FAULT_RATE = 0.05
REFUSAL_RATE = 0.05
"""Of reports and files, which are then refused for good."""
LATE_S = (17, 45)
"""Sooner and later than the bot gives up on an answer."""
REPORT = re.compile(r"#\d+ delivered")


@dataclass
class Spell:
    """A fault that lasts: every call of one kind ("text", "file" or "edit") fails, or texts are "late"."""

    channel: str
    kind: str
    start: float = 0
    end: float = 0
    first_hit: float | None = None
    hits: int = 0

    def overlaps(self, other):
        return self.channel == other.channel and self.start < other.end and other.start < self.end


def spells(channels):
    """One of each kind that each channel can have."""
    kinds = ("text", "file", "edit", "late")
    return [Spell(name, kind) for name in channels for kind in kinds if (name, kind) != ("signal", "edit")]


class Weather:
    """Chooses the fault that a call to one platform meets, while `rough` is set."""

    def __init__(self, seed):
        self.rough = False
        self.spells = []
        self.faults = Counter()
        self.dice = random.Random(seed)

    def begin(self, spell, seconds):
        spell.start = time.monotonic()
        spell.end = spell.start + seconds
        self.spells.append(spell)

    def fault(self, kind, text=""):
        """None, "error", "limited", "refused", or for a call that takes effect "unacknowledged" or "late"."""
        fault = (self._lasting(kind) or self._random(kind, text)) if self.rough else None
        if fault:
            self.faults[fault] += 1
        return fault

    def _lasting(self, kind):
        now = time.monotonic()
        for spell in self.spells:
            if now < spell.end and kind == ("text" if spell.kind == "late" else spell.kind):
                spell.first_hit, spell.hits = spell.first_hit or now, spell.hits + 1
                return "late" if spell.kind == "late" else "error"
        return None

    def _random(self, kind, text):
        if (kind == "file" or (kind == "text" and REPORT.search(text))) and self.dice.random() < REFUSAL_RATE:
            return "refused"
        if self.dice.random() < FAULT_RATE:
            return self.dice.choice(["error", "error", "limited", "unacknowledged"])
        return None


class FlakyTelegram(FakeTelegram):
    KINDS = {"sendMessage": "text", "sendDocument": "file", "editMessageText": "edit"}
    ANSWERS = {
        "error": Rejection(504, "Gateway Timeout"),
        "unacknowledged": Rejection(502, "Bad Gateway"),
        "limited": Rejection(429, "Too Many Requests: retry after 1", retry_after=1),
        "refused": Rejection(400, "Bad Request: not enough rights"),
    }

    def __init__(self, weather):
        super().__init__()
        self.weather = weather

    def handle(self, token, method, params):
        fault = self.weather.fault(self.KINDS.get(method), params.get("text") or params.get("caption", ""))
        if fault in (None, "late", "unacknowledged"):
            answer = super().handle(token, method, params)
        if fault == "late":
            time.sleep(self.weather.dice.choice(LATE_S))
        return (self.ANSWERS[fault].status, self.ANSWERS[fault].reply) if fault in self.ANSWERS else answer


class FlakyGate:
    """For the fakes on aiohttp. A subclass gives `ANSWERS`, and the `kind` of a request with its text."""

    def __init__(self, weather):
        super().__init__()
        self.weather = weather
        self._closing = asyncio.Event()

    def __exit__(self, *error):
        self._loop.call_soon_threadsafe(self._closing.set)
        super().__exit__(*error)

    async def gate(self, request, handler):
        try:
            return await self._answer(request, handler)
        except ConnectionError:
            return web.Response(status=499)  # The bot was killed in the middle of its request.

    async def _answer(self, request, handler):
        kind, text = await self.kind(request)
        fault = self.weather.fault(kind, text) if kind else None
        if fault in (None, "late", "unacknowledged"):
            answer = await super().gate(request, handler)
        else:
            await request.read()
        if fault == "late":
            with suppress(TimeoutError):
                await asyncio.wait_for(self._closing.wait(), self.weather.dice.choice(LATE_S))
        if fault in self.ANSWERS:
            status, body = self.ANSWERS[fault]
            return web.json_response(body, status=status)
        return answer


class FlakyFeishu(FlakyGate, FakeFeishu):
    ANSWERS = {
        "error": (500, {"code": 2200, "msg": "Internal Error"}),
        "unacknowledged": (504, "Gateway Timeout"),
        "limited": (429, {"code": 99991400, "msg": "request trigger frequency limit"}),
        "refused": (400, {"code": 230013, "msg": "Bot has NO availability to this user."}),
    }

    def __init__(self, weather):
        super().__init__(weather)
        self.audits = True

    async def kind(self, request):
        if request.path.endswith("/messages"):
            return "text", await request.text()
        return "edit" if request.method == "PATCH" else "file" * request.path.endswith("/files"), ""


class FlakySignal(FlakyGate, FakeSignal):
    ANSWERS = {
        "error": (400, {"error": "Failed to send message"}),
        "unacknowledged": (502, "Bad Gateway"),
        "limited": (429, {"error": "Failed to send message due to rate limiting"}),
        "refused": (400, {"error": "Failed to send message due to untrusted identities"}),
    }

    async def kind(self, request):
        if request.path != "/v2/send":
            return None, ""
        body = await request.json()
        return "file" if body.get("base64_attachments") else "text", body.get("message") or ""


FLAKY = {"telegram": FlakyTelegram, "feishu": FlakyFeishu, "signal": FlakySignal}
