"""People on every channel who give an order, do what the bot's messages ask, and give the next."""

import re
import time
from collections import Counter
from dataclasses import dataclass, field
from functools import partial

from tests.chaos.orders import Order
from tests.support.phones import PEOPLE

REPORT = re.compile(r"(?:✅|☑️) #(\d+) delivered.*Carry out job (\d+)")
MERGED = re.compile(r"(?:Merged|already holds) edict/(\d+)|#(\d+) main now holds")
"""The last two follow a merge that a kill cut off."""
JOB_FILE = re.compile(r"[a-z]+-(\d+)\.txt")
PATCH = re.compile(r"edict-(\d+)\.patch")


@dataclass
class Exchange:
    """An order, and what has come of it in the chat."""

    order: Order
    channel: str
    reported: int | None = None
    """The number of the edict, once its report has come."""
    files: dict = field(default_factory=dict)
    merged: bool = False

    @property
    def over(self):
        done = self.merged and "patch" in self.files if self.order.in_project else True
        return bool(self.reported) and done and self.files.keys() >= self.order.files.keys()


class Emperor:
    """One person in a private chat. They do not wait for an order's files before they give the next."""

    def __init__(self, platform, who):
        self.platform, self.phone = platform, platform.phone(who)
        self.exchanges = {}
        self.shown = Counter()
        """How often each report and file has come."""
        self.notices = set()
        """The numbers of the messages that the bot said it had set aside."""
        self.told_of_delay_at = []
        self._patches, self._merged, self._answered = {}, set(), set()
        self._unsaid, self._unsure = [], []
        self._read, self._connection = 0, 0

    @property
    def free(self):
        return all(each.reported for each in self.exchanges.values())

    def give(self, order):
        self.exchanges[order.number] = Exchange(order, self.platform.name)
        self._unsaid.append(partial(self._say, order.text))
        return self.exchanges[order.number]

    def read(self):
        start, self._read = self._read, len(self.platform.sent)
        news = self.phone.among(self.platform.sent[start : self._read])
        for seen in news:
            self._read_text(seen.text, seen)
            for name, data in seen.files.items():
                self._read_file(name, data)
        for exchange in self.exchanges.values() if news else ():
            exchange.merged = exchange.reported in self._merged
            if exchange.reported in self._patches:
                exchange.files["patch"] = self._patches[exchange.reported]
        self._speak()

    def _read_text(self, text, seen=None):
        if (found := REPORT.match(text)) and (exchange := self.exchanges.get(int(found[2]))):
            exchange.reported = int(found[1])
            self.shown[found[1]] += seen is not None
        if found := MERGED.search(text):
            self._merged.add(int(found[1] or found[2]))
        if "will keep trying" in text:
            self.told_of_delay_at.append(time.monotonic())
        if (found := re.search(r"/resend (\d+)", text)) and int(found[1]) not in self.notices:
            self.notices.add(int(found[1]))
            self._unsaid.append(partial(self._say, found[0]))
        asked = seen and re.search(r"/decide \d+ 1\b", " ".join([*seen.buttons, text]))
        if asked and asked[0] not in self._answered:
            self._answered.add(asked[0])
            self._unsaid.append(partial(self._press, seen) if seen.buttons else partial(self._say, asked[0]))

    def _read_file(self, name, data):
        self.shown[name] += 1
        if name.startswith("message-"):
            self._read_text(data.decode())
        elif found := PATCH.fullmatch(name):
            self._patches[int(found[1])] = data
        elif (found := JOB_FILE.fullmatch(name)) and (exchange := self.exchanges.get(int(found[1]))):
            exchange.files[name] = data

    def _speak(self):
        """What a platform would lose with its connection is said again on the next one."""
        if self.platform.name != "telegram":
            if not self.platform.fake.connected:
                return
            if self._connection != self.platform.connections:
                self._connection = self.platform.connections
                self._unsaid, self._unsure = self._unsure + self._unsaid, []
        unsaid, self._unsaid = self._unsaid, []
        for say in unsaid:
            say()

    def _say(self, text):
        handle = self.phone.say(text)
        if not self.platform.keeps_messages:
            self._unsure.append(partial(self._repeat, handle, time.monotonic()))

    def _repeat(self, handle, first_said):
        """With the same id, so that the bot drops it if it has it. It has, a minute after the last loss."""
        if not all(each.over for each in self.exchanges.values()) or time.monotonic() - first_said < 60:
            self.phone.repeat(handle)
            self._unsure.append(partial(self._repeat, handle, first_said))

    def _press(self, seen, earlier=None):
        if self.platform.name == "telegram":
            self.phone.choose(seen, 1)
        elif earlier not in self.platform.fake.acks:
            try:
                earlier = self.phone.choose(seen, 1)
            except AssertionError:
                self._connection = 0  # It has dropped just now.
            self._unsure.append(partial(self._press, seen, earlier))


class Emperors:
    def __init__(self, platforms):
        self.all = [Emperor(platform, who) for who in PEOPLE for platform in platforms]
        self.exchanges = []

    def read(self):
        for emperor in self.all:
            emperor.read()

    @property
    def free(self):
        self.read()
        return [emperor for emperor in self.all if emperor.free]

    @property
    def waiting(self):
        self.read()
        return [(each.order, each.channel) for each in self.exchanges if not each.over]

    def give(self, order):
        """Through whoever is free and has given fewest, so that a slow channel gets its share."""
        emperor = min(self.free, key=lambda each: len(each.exchanges))
        self.exchanges.append(emperor.give(order))
        emperor.read()
