"""Choosing the sandbox: the best one that a probe shows to work, or the one that the settings name."""

import shutil
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from threading import Event

from config.settings import Settings
from pipeline.sandbox.bubblewrap import Bubblewrap
from pipeline.sandbox.process import Bounds, execute
from pipeline.sandbox.protocol import Sandbox, SandboxError, View, system_folders
from pipeline.sandbox.unconfined import Unconfined

PROBE_S = 30


def choose(settings: Settings) -> Sandbox:
    """Raises `SandboxError` if the settings name a sandbox that does not work here."""
    mode = settings.sandbox.mode
    if mode in ("ask", "none"):
        return Unconfined(needs_approval=mode == "ask")
    found = _bubblewrap(shutil.which("bwrap")) if mode != "landlock" else _landlock()
    if isinstance(found, str) and mode == "auto":
        found = _landlock()
    if not isinstance(found, str):
        return found
    if mode == "auto":
        return Unconfined(needs_approval=True)
    raise SandboxError(f'sandbox.mode is "{mode}", but {found}. Mend that, or set sandbox.mode to "auto".')


@cache
def _bubblewrap(program: str | None) -> Sandbox | str:
    if program is None:
        return "bwrap is not installed (the package is called bubblewrap)"
    found = _probe(Bubblewrap(program, recent=True))
    return _probe(Bubblewrap(program, recent=False)) if isinstance(found, str) else found


@cache
def _landlock() -> Sandbox | str:
    if sys.platform == "linux":
        import landlockpy

        from pipeline.sandbox.landlock import Landlock

        # A container's own filter may refuse even the question.
        with suppress(OSError):
            if abi := landlockpy.abi_version():
                return _probe(Landlock(abi))
    return "this system has no Landlock (it needs Linux 5.13 or later, with Landlock turned on)"


def _probe(sandbox: Sandbox) -> Sandbox | str:
    view = View(Path("/"), env={}, writable=[], readable=system_folders())
    done = execute(sandbox, view, ["/bin/sh", "-c", ":"], Bounds(PROBE_S, keep=1000), Event())
    if done.exit_code == 0:
        return sandbox
    return f"a trial command failed ({done.output.text(300).strip() or done.cut_off or done.exit_code})"
