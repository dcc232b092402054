"""The real `sansheng` command, run against a home folder of the test's own."""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import tomlkit

from config.settings import Settings
from storage.connection import opened
from tests.support.ports import closed_address
from tests.support.preloaded import PreloadedProcess
from tests.support.waiting import until

ROOT = Path(__file__).parents[2]
SANSHENG = [sys.executable, "-m", "bot"]
DEFAULTS = {
    "model": {"api_key": "dummy-test-key", "base_url": f"http://{closed_address()}"},
    "limits": {"retry_delays_s": [0.05, 0.1, 0.15]},
}


class Bot:
    """`with Bot(home, telegram={...}, model={...}).start() as bot:`. Leaving kills whatever is left.

    Keyword arguments are config.toml, laid over a dummy key, a closed model port and short retry delays.
    """

    preloaded = False
    """Whether `start` skips importing the libraries. The tests set it, and the benchmarks do not."""

    def __init__(self, home, *, env=None, **config):
        self.home = Path(home)
        self.env = {**os.environ, "SANSHENG_HOME": str(home), "PYTHONPATH": str(ROOT), **(env or {})}
        # Compiling the sources again would add a second to each start.
        self.env.pop("PYTHONDONTWRITEBYTECODE", None)
        self.config = config | {name: table | config.get(name, {}) for name, table in DEFAULTS.items()}
        self.process = None
        self._arguments = ()
        self._seen = set()
        self.home.mkdir(parents=True, exist_ok=True)
        self._output = self.home / "output.txt"
        self._output.touch()
        self.configure()

    def __enter__(self):
        return self

    def __exit__(self, kind, *_):
        self.kill()
        if kind:
            print(self.output)

    def configure(self, **config):
        """Replace these tables or keys in config.toml."""
        self.config |= config
        (self.home / "config.toml").write_text(tomlkit.dumps(self.config), encoding="utf-8")

    def start(self, *arguments):
        """Start `sansheng run`, or another long-lived command. It does not wait; see `ready`."""
        self._arguments = arguments or ["run"]
        return self._launch()

    def _launch(self):
        self._starts = self.log.count("Sansheng is running")
        if self.preloaded:
            self.process = PreloadedProcess(self._arguments, self.env, self.home, self._output)
            return self
        with self._output.open("ab") as output:
            self.process = subprocess.Popen(
                [*SANSHENG, *self._arguments],
                env=self.env,
                cwd=self.home,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        return self

    def ready(self):
        """Wait until the supervisor has started everything and is in its main loop."""
        self.until(lambda: self.log.count("Sansheng is running") > self._starts)
        return self

    @property
    def output(self):
        """stdout and stderr, of this start and the earlier ones."""
        return self._output.read_text(encoding="utf-8", errors="replace")

    @property
    def log(self):
        path = self.home / "sansheng.log"
        return path.read_text(encoding="utf-8", errors="replace") if path.exists() else ""

    def until(self, condition, timeout=60):
        """Like `waiting.until`, but fails at once if the bot exits."""

        def check():
            exited = self.process.poll() is not None
            value = condition()
            assert value or not exited, f"The bot exited with {self.process.returncode}:\n{self.output}"
            return value

        return until(check, timeout, lambda: self.output)

    def expect(self, pattern):
        """Wait for the output to match, and return the match."""
        return self.until(lambda: re.search(pattern, self.output))

    def type(self, line):
        self.process.stdin.write(f"{line}\n".encode())
        self.process.stdin.flush()

    def cli(self, *arguments, input=""):
        """Run a command to its end against the same home."""
        command = [*SANSHENG, *map(str, arguments)]
        return subprocess.run(
            command, env=self.env, cwd=self.home, input=input, capture_output=True, text=True, timeout=120
        )

    def json(self, *arguments):
        """As in `bot.json("show", 1)`."""
        done = self.cli(*arguments, "--json")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    @contextmanager
    def store(self):
        """The bot's store, which is much quicker to poll than the command line."""
        with opened(
            Settings(home=self.home, redis=self.config.get("redis", {}), s3=self.config.get("s3"))
        ) as store:
            yield store

    def processes(self):
        """The living processes of this bot, including those seen earlier that have lost their parent."""
        if self.process and self.process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                supervisor = psutil.Process(self.process.pid)
                self._seen.update([supervisor, *supervisor.children(recursive=True)])
        self._seen = set(filter(is_alive, self._seen))
        return sorted(self._seen, key=lambda process: process.pid)

    def named(self, prefix):
        """On Linux, the living processes of one kind: "worker", "valkey", "board" or a channel's name."""
        found = []
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                found += [process] * process.name().startswith(prefix)
        return found

    def kill(self):
        """kill -9 of every process."""
        if self.process is None:
            return
        # Stopped first, so that it replaces nothing while the rest are found.
        self.process.send_signal(signal.SIGSTOP)
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.wait()
        until(lambda: not self.processes())

    def restart(self):
        """kill -9 of every process, then the same command again."""
        self.kill()
        return self._launch()

    def stop(self, number=signal.SIGTERM):
        """Signal the supervisor alone, and return its exit code."""
        self.processes()
        self.process.send_signal(number)
        return self.wait()

    def wait(self):
        code = self.process.wait(60)
        with suppress(BrokenPipeError):
            self.process.stdin.close()
        return code


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
