"""No sandbox: only a clean environment, the limits, and a launcher that ends what a command started."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

from config.words import Translatable
from pipeline.sandbox.protocol import Launch, View
from pipeline.sandbox.python import INTERPRETER

LAUNCHER = Path(__file__).with_name("launcher.py")


@contextmanager
def through_launcher(argv: list[str], ruleset: int = -1, seccomp: bytes = b"") -> Iterator[Launch]:
    theirs, ours = os.pipe()
    try:
        launcher = [str(INTERPRETER), "-I", "-S", str(LAUNCHER), str(theirs), str(ruleset), seccomp.hex()]
        yield Launch([*launcher, *argv], (theirs, ruleset) if ruleset >= 0 else (theirs,), ours)
    finally:
        os.close(theirs)
        os.close(ours)


@dataclass(frozen=True)
class Unconfined:
    needs_approval: bool
    confines = False
    ends_every_process = False

    @property
    def advice(self) -> str:
        waits = " Waiting for approval of a command ends your servers." if self.needs_approval else ""
        return f"There is no sandbox: localhost is the host's own, so bind a free port on 127.0.0.1.{waits}"

    @property
    def name(self) -> str:
        return "ask" if self.needs_approval else "none"

    def describe(self) -> list[str]:
        return [
            Translatable("sandbox.none"),
            Translatable("sandbox.open_servers"),
            Translatable("sandbox.asks" if self.needs_approval else "sandbox.never_asks"),
        ]

    def launch(self, view: View, argv: list[str]) -> AbstractContextManager[Launch]:
        return through_launcher(argv)
