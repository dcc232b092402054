"""The table of sandboxes, and the choice among them that `sandbox.mode` makes."""

from collections.abc import Callable

from pipeline.sandbox import bubblewrap, landlock
from pipeline.sandbox.protocol import Sandbox, SandboxError
from pipeline.sandbox.unconfined import Unconfined

SANDBOXES: dict[str, Callable[[], Sandbox | str]] = {
    "bubblewrap": bubblewrap.find,
    "landlock": landlock.find,
    "ask": lambda: Unconfined(needs_approval=True),
    "none": lambda: Unconfined(needs_approval=False),
}
"""Best first. Each gives its sandbox, or says why it does not work on this host."""


def choose(mode: str) -> Sandbox:
    """The sandbox of that name, or for "auto" the first that works. Raises `SandboxError` if it does not."""
    for name in SANDBOXES if mode == "auto" else [mode]:
        if not isinstance(found := SANDBOXES[name](), str):
            return found
    raise SandboxError(f'sandbox.mode is "{mode}", but {found}. Mend that, or set sandbox.mode to "auto".')
