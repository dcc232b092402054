"""A ministry's commands: what one leaves running stays up for the next, and its output is passed on."""

import time
from dataclasses import dataclass

from config.settings import Limits
from pipeline.sandbox.directory import SandboxDir
from pipeline.sandbox.protocol import View
from pipeline.sandbox.session import Job, Session

SETTLE_S = 1
"""How long a process that stays behind is given to start listening, or to fail."""
BACKGROUND_CHARS = 1500


@dataclass(frozen=True)
class CommandResult:
    exit_code: int | None
    """None when a limit cut the command off. The last line of `output` then says which."""
    output: str
    """Both streams, cut to `limits.output_chars`."""
    seconds: float
    running: bool = False
    """It was started in the background, and has no exit code yet."""
    background: str = ""
    """What has become of the processes that it and earlier commands left running."""


class Shell:
    def __init__(self, directory: SandboxDir, limits: Limits) -> None:
        self._directory, self._limits = directory, limits
        self._session: Session | None = None
        self._left: list[Job] = []

    def run(self, view: View, command: str, seconds: float, background: bool) -> CommandResult:
        began, news = time.monotonic(), []
        if self._session and (self._session.ended or self._session.view != view):
            # A running sandbox cannot be shown new folders.
            why = self._session.ended or "Packages were installed, so start it again."
            self._session.close()
            news, self._session = self._news(self._session, why), None
        session = self._session = self._session or Session(self._directory, view, self._limits)
        job = session.start([self._directory.shell, "-c", command])
        in_time = background or session.wait(job.exited, seconds)
        stays = in_time and not session.wait(job.gone, SETTLE_S) and not session.ended
        cut_off = session.ended or (None if in_time else f"Cut off: it ran for more than {seconds:g} s.")
        code = job.exit_code if in_time else None
        if not stays:
            session.end(job)
        output = session.take_output(job, self._limits.output_chars)
        news += self._news(session, session.ended)
        if stays:
            self._left.append(job)
            news.append(f"[Job {job.group} is running. `kill -- -{job.group}` stops it.]")
        output += f"\n[{cut_off}]" if cut_off else ""
        return CommandResult(code, output, time.monotonic() - began, stays and code is None, "\n".join(news))

    def close(self) -> None:
        if self._session:
            self._session.close()

    def _news(self, session: Session, ended: str | None) -> list[str]:
        news = []
        for job in list(self._left):
            gone = job.gone.is_set()
            if printed := session.take_output(job, BACKGROUND_CHARS):
                news.append(f"[Job {job.group} printed:]\n{printed.rstrip()}")
            if gone or ended:
                how = "" if job.exit_code in (None, 0) else f" Exit code {job.exit_code}."
                news.append(f"[Job {job.group} has ended.{how if gone else f' {ended}'}]")
                self._left.remove(job)
                session.end(job)
        return news
