"""A bot between its two fakes, and the owner's side of the chat. The fakes stamp the times."""

import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from tempfile import TemporaryDirectory

import psutil

from storage import dockets
from tests.fakes.anthropic import FakeAnthropic
from tests.fakes.telegram import OWNER, FakeTelegram
from tests.support.process import ROOT, Bot

PATIENCE_S = 120


class Stage:
    """The fakes alone."""

    def __init__(self, script):
        self.model, self.telegram = FakeAnthropic(script), FakeTelegram()
        self.owner = self.telegram.user()
        self.patience_s = PATIENCE_S
        self._stack = ExitStack()

    def __enter__(self):
        self._stack.enter_context(self.model)
        self._stack.enter_context(self.telegram)
        return self

    def __exit__(self, *error):
        return self._stack.__exit__(*error)

    def start(self):
        """Launch the bot, and return the seconds until its first poll."""
        calls, began = self.telegram.calls, time.perf_counter()
        before = len(calls)
        self._launch()
        poll = self.telegram.wait(
            lambda: next((call for call in calls[before:] if call.method == "getUpdates"), None), "a poll"
        )
        return poll.at - began

    def timed(self, act, wanted=lambda message: True, count=1):
        """Call `act`. Returns the seconds until `count` new messages have passed the test, and the last."""
        messages, found = self.telegram.messages, []
        read = len(messages)

        def more_than(known):
            nonlocal read
            found.extend(filter(wanted, messages[read:]))
            read = len(messages)
            return len(found) > known

        began = time.perf_counter()
        act()
        while len(found) < count:
            what = f"message {len(found) + 1} of {count}"
            self.telegram.wait(partial(more_than, len(found)), what, self.patience_s + count / 2)
        return found[count - 1].at - began, found[count - 1]

    def ask(self, text):
        """The seconds until the reply."""
        return self.timed(lambda: self.owner.say(text))[0]


class Rig(Stage):
    """The real `sansheng run` in a new home, with default settings but for those given."""

    def __init__(self, script, **config):
        super().__init__(script)
        self.bot = Bot(
            self._stack.enter_context(TemporaryDirectory(prefix="sansheng-bench-")),
            model={"api_key": self.model.key, "base_url": self.model.url},
            telegram={"token": self.telegram.token, "base_url": self.telegram.url, "emperors": [OWNER]},
            **config,
        )

    def __enter__(self):
        super().__enter__()
        self._stack.enter_context(self.bot)
        return self

    def _launch(self):
        self.bot.start()

    def ready(self):
        self.start()
        self.bot.ready()
        return self

    def processes(self):
        return self.bot.processes()

    def order(self, text):
        """See one edict through. Returns the seconds until its report, and its record."""
        seconds, report = self.timed(lambda: self.owner.say(text), is_report)
        id = int(dict(report.buttons).popitem()[1].split()[1])
        with self.bot.store() as store:
            edict = store.get(dockets.EDICTS, id)
        assert edict.report.status == "delivered", report.text
        last = edict.report.deliverables[-1].name
        self.telegram.wait(
            lambda: any(m.id >= report.id and m.file_name == last for m in self.telegram.messages),
            "its files",
        )
        return seconds, edict

    def cpu_s(self):
        """Used so far by the bot and its children. The kernel hands none up from inside bubblewrap."""
        total = 0
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                total += sum(process.cpu_times()[:4])
        return total


class BareRig(Stage):
    """The baseline: `bare_bot` in the place of Sansheng."""

    def _launch(self):
        addresses = self.telegram.url, self.telegram.token, self.model.url, self.model.key
        self._process = self._stack.enter_context(running("bare_bot", *addresses))

    def processes(self):
        return [psutil.Process(self._process.pid)]


def is_report(message):
    return [command.split()[0] for _, command in message.buttons] == ["/page"]


@contextmanager
def running(module, *arguments):
    """One of this package's programs. Leaving kills it, with its children."""
    with subprocess.Popen([sys.executable, "-m", f"tests.bench.{module}", *arguments], cwd=ROOT) as process:
        try:
            yield process
        finally:
            for each in [*psutil.Process(process.pid).children(), process]:
                each.kill()
