"""The table of sandboxes, and the choice among them that `sandbox.mode` makes."""

from collections.abc import Callable

from config.words import Translatable
from pipeline.sandbox import bubblewrap, landlock
from pipeline.sandbox.protocol import Sandbox, SandboxError
from pipeline.sandbox.self_test import SelfTest, self_test
from pipeline.sandbox.unconfined import Unconfined

SANDBOXES: dict[str, Callable[[], Sandbox | str]] = {
    "bubblewrap": bubblewrap.find,
    "landlock": landlock.find,
    "ask": lambda: Unconfined(needs_approval=True),
    "none": lambda: Unconfined(needs_approval=False),
}
"""Best first. Each gives its sandbox, or says why it does not work on this host."""


def choose(mode: str) -> Sandbox:
    """The sandbox of that name, or for "auto" the first that works and passes its self-test.

    Raises `SandboxError` if a named one does not work.
    """
    name = next(name for name in SANDBOXES if not _objection(name)) if mode == "auto" else mode
    if isinstance(found := SANDBOXES[name](), str):
        raise SandboxError(Translatable("sandbox.unusable", mode=mode, cause=found))
    return found


def passed_over(mode: str) -> dict[str, str | SelfTest]:
    """The better sandboxes that "auto" did not take, each with why it does not work or the test it failed."""
    reasons = {}
    for name in SANDBOXES if mode == "auto" else []:
        if (objection := _objection(name)) is None:
            break
        reasons[name] = objection
    return reasons


def _objection(name: str) -> str | SelfTest | None:
    if isinstance(found := SANDBOXES[name](), str):
        return found
    return self_test(found) if found.confines and not self_test(found).passed else None
