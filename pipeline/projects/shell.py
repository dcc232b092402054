"""Programs that run on the host, outside any sandbox: bounded in time, and unable to prompt."""

import os
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryFile
from threading import Event, Thread

from config.loading import secrets
from config.logs import conceal, redact
from config.settings import Settings
from config.words import Words, words_for
from pipeline.projects.sources import without_credentials

GIT_LIMIT_S = 600
MOST_OUTPUT = 200 * 2**20
POLL_S = 0.05

NO_PROMPTS = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
    "GH_PROMPT_DISABLED": "1",
}
# Set when Sansheng is started from a git hook or alias; they would send git to another repository.
GIT_LOCATIONS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR")
GIT_ENVIRONMENT = {
    "LC_ALL": "C",
    "GIT_ALLOW_PROTOCOL": "file:git:http:https:ssh",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_AUTHOR_NAME": "Sansheng",
    "GIT_AUTHOR_EMAIL": "sansheng@localhost",
    "GIT_COMMITTER_NAME": "Sansheng",
    "GIT_COMMITTER_EMAIL": "sansheng@localhost",
}
# Hooks may be tracked files, which the work can change. Sandboxes borrow a mirror's objects, so no gc.
GIT_CONFIG = (
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.quotePath=false",
    "commit.gpgSign=false",
    "protocol.version=2",
    "gc.auto=0",
    "maintenance.auto=false",
)


class ProjectError(Exception):
    """The message is for the emperor, in the bot's language, and holds no credentials."""

    def __init__(self, message: str, transient: bool = False) -> None:
        super().__init__(message)
        self.transient = transient


@dataclass(frozen=True)
class Exit:
    code: int | None
    """None when it was cut off."""
    stdout: bytes
    stderr: bytes

    @property
    def text(self) -> str:
        return self.stdout.decode(errors="replace").strip()


@dataclass(frozen=True)
class HostShell:
    settings: Settings
    stop: Event = field(default_factory=Event)
    """Kills the running program."""

    @property
    def words(self) -> Words:
        return words_for(self.settings.language)

    def run(
        self,
        argv: Sequence[str | Path],
        cwd: Path,
        *,
        env: Mapping[str, str] = {},
        stdin: bytes = b"",
        limit_s: float = GIT_LIMIT_S,
    ) -> Exit:
        # Files, not pipes: a server that an action leaves running must neither block us nor get SIGPIPE.
        with TemporaryFile() as source, TemporaryFile() as out, TemporaryFile() as err:
            source.write(stdin)
            source.seek(0)
            # A session of its own has no terminal for ssh to prompt on, and can be killed whole.
            process = subprocess.Popen(
                argv,
                cwd=cwd,
                env=self._environment() | dict(env),
                stdin=source,
                stdout=out,
                stderr=err,
                start_new_session=True,
            )
            code = self._wait(process, limit_s, [out.fileno(), err.fileno()])
            out.seek(0)
            err.seek(0)
            return Exit(code, out.read(MOST_OUTPUT), err.read(MOST_OUTPUT))

    def try_git(
        self,
        cwd: Path,
        *args: str | Path,
        env: Mapping[str, str] = {},
        stdin: bytes = b"",
        limit_s: float = GIT_LIMIT_S,
    ) -> Exit:
        options = [part for setting in GIT_CONFIG for part in ("-c", setting)]
        return self.run(
            ["git", *options, *args], cwd, env=GIT_ENVIRONMENT | dict(env), stdin=stdin, limit_s=limit_s
        )

    def git(self, cwd: Path, *args: str | Path, env: Mapping[str, str] = {}, stdin: bytes = b"") -> Exit:
        """Like `try_git`, but a failure raises `ProjectError`."""
        done = self.try_git(cwd, *args, env=env, stdin=stdin)
        if done.code != 0:
            raise self.error("repo.git_failed", command=str(args[0]), cause=self.cause(done))
        return done

    def resolve(self, cwd: Path, revision: str) -> str | None:
        """The commit that the revision names, if the repository has it."""
        return self.try_git(cwd, "rev-parse", "--verify", "--quiet", f"{revision}^{{commit}}").text or None

    def error(self, key: str, /, transient: bool = False, **values: str | float) -> ProjectError:
        return ProjectError(self.words.line(key, **values).strip(), transient)

    def cause(self, done: Exit) -> str:
        """Why a program failed, fit to show."""
        if done.code is None:
            return self.words.line("repo.cut_off")
        return self.shown(done.stderr or done.stdout, 600)

    def shown(self, output: bytes, chars: int) -> str:
        """The end of a program's output, where it says how things went, without secrets."""
        conceal(secrets(self.settings))
        text = redact(without_credentials(output[-(2**20) :].decode(errors="replace").strip()))
        return text if len(text) <= chars else "…" + text[-chars:]

    def _environment(self) -> dict[str, str]:
        hidden = secrets(self.settings)
        return NO_PROMPTS | {
            name: value
            for name, value in os.environ.items()
            if name not in (*NO_PROMPTS, *GIT_LOCATIONS)
            and not name.startswith(("SANSHENG_", "ANTHROPIC_"))
            and value not in hidden
        }

    def _wait(self, process: subprocess.Popen[bytes], limit_s: float, outputs: list[int]) -> int | None:
        # Popen.wait with a timeout polls, which would double the time of a quick git command.
        waiter = Thread(target=process.wait)
        waiter.start()
        deadline = time.monotonic() + limit_s
        try:
            while True:
                waiter.join(POLL_S)
                if not waiter.is_alive():
                    return process.returncode
                flooded = any(os.fstat(output).st_size > MOST_OUTPUT for output in outputs)
                if flooded or self.stop.is_set() or time.monotonic() > deadline:
                    return None
        finally:
            if waiter.is_alive():
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                waiter.join()
