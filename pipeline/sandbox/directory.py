"""One private folder, and the view that a process gets from inside it."""

import os
import shutil
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from threading import Event

from config.settings import Settings
from pipeline.sandbox.network import network_access
from pipeline.sandbox.protocol import PRIVATE_SYSTEM, SYSTEM_PATH, View, system_folders
from pipeline.sandbox.python import Python
from pipeline.sandbox.registry import choose

ENVIRONMENT = {
    "LANG": "C.UTF-8",
    "TERM": "dumb",
    "NO_COLOR": "1",
    "PAGER": "cat",
    "PYTHONUNBUFFERED": "1",
    # Bytecode is checked by the second and the size, so a quick edit could run as it was before.
    "PYTHONDONTWRITEBYTECODE": "1",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "PIP_ROOT_USER_ACTION": "ignore",
    "MPLBACKEND": "Agg",
    # Each thread reserves memory, and there is one for each core.
    "OPENBLAS_NUM_THREADS": "2",
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_ATTR_NOSYSTEM": "1",
}


def toolchain_path(read_only: Sequence[str]) -> list[Path]:
    """Where programs are looked for: in a project's read-only folders, then in the system's."""
    folders = [Path(name).expanduser().absolute() for name in read_only]
    own = [folder / "bin" if (folder / "bin").is_dir() else folder for folder in folders]
    return [*own, *map(Path, SYSTEM_PATH)]


class SandboxDir:
    def __init__(self, settings: Settings, folder: Path, stop: Event, read_only: Sequence[str] = ()) -> None:
        self.settings = settings
        self.folder = folder
        self.stop = stop
        self.sandbox = choose(settings)
        self.work, self.home, self.tmp = folder / "work", folder / "home", folder / "tmp"
        for each in (self.work, self.home, self.tmp):
            each.mkdir()
        self.readable = [Path(name).expanduser().absolute() for name in read_only]
        self.first_on_path: list[Path] = []
        self._toolchain = toolchain_path(read_only)

    @cached_property
    def python(self) -> Python:
        return Python(self.folder)

    @property
    def shell(self) -> str:
        return shutil.which("bash", path=os.pathsep.join(SYSTEM_PATH)) or "/bin/sh"

    def view(
        self, *, network: bool = False, readable: Sequence[Path] = (), writable: Sequence[Path] = ()
    ) -> View:
        """For a command: the work, scratch folders, Python and the project's toolchain."""
        path = [*self.first_on_path, *self.python.path, *self._toolchain]
        online, for_network = network_access() if network else ({}, [])
        own = {"PATH": os.pathsep.join(map(str, path)), "HOME": str(self.home), "TMPDIR": str(self.tmp)}
        return View(
            self.work,
            {**ENVIRONMENT, **online, **own},
            writable=[self.work, self.home, self.tmp, *writable],
            readable=[*system_folders(), *self.python.readable, *self.readable, *readable, *for_network],
            hidden=self._hidden,
            network=network,
        )

    def bare_view(self, env: dict[str, str], readable: Sequence[Path], writable: Sequence[Path]) -> View:
        """For our own git: the work, and nothing that a command could have put on its PATH or in its home."""
        env = {**ENVIRONMENT, "PATH": os.pathsep.join(SYSTEM_PATH), **env}
        return View(self.work, env, [self.work, *writable], [*system_folders(), *readable], self._hidden)

    @cached_property
    def _hidden(self) -> list[Path]:
        homes = {self.settings.home.resolve(), Path.home().resolve()} - {Path("/")}
        return [*homes, *PRIVATE_SYSTEM]
