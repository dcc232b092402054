"""A private folder in which sandboxed commands run, and the paths and variables that they get there.

With the network, they also get the host's proxy, certificate and package index settings.
"""

import configparser
import os
import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from threading import Event
from urllib.parse import unquote

from config.loading import expand_home
from pipeline.sandbox.protocol import (
    PRIVATE_SYSTEM,
    SYSTEM_PATH,
    Sandbox,
    View,
    basic_folders,
    system_folders,
)
from pipeline.sandbox.python import Python
from pipeline.sandbox.toolchains import SECRET_FILES, Toolchain, discover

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
PACKAGE_MANAGERS = {
    "COREPACK_ENABLE_AUTO_PIN": "0",
    "COREPACK_ENABLE_DOWNLOAD_PROMPT": "0",
    "NPM_CONFIG_UPDATE_NOTIFIER": "false",
    # Elsewhere an environment is named after the checkout's path, which no two clones share.
    "PIPENV_VENV_IN_PROJECT": "1",
    "POETRY_VIRTUALENVS_IN_PROJECT": "true",
    "UV_LINK_MODE": "copy",
}
COREPACK_FOLDER = ".local/corepack"
HOME_PROGRAMS = (".local/bin", COREPACK_FOLDER, ".local/share/pnpm", ".cargo/bin", "go/bin")
"""Where, in the private home, a "global" install puts its programs."""
NETWORK_VARIABLES = re.compile(
    r"(https?|all|no)_proxy|SSL_CERT_(FILE|DIR)|(REQUESTS|CURL)_CA_BUNDLE|NODE_EXTRA_CA_CERTS|GIT_SSL_CAINFO"
    r"|PIP_((EXTRA_)?INDEX_URL|NO_INDEX|FIND_LINKS|CERT|TRUSTED_HOST|PROXY|RETRIES|(DEFAULT_)?TIMEOUT)"
    r"|UV_(INDEX|DEFAULT_INDEX|(EXTRA_)?INDEX_URL|NATIVE_TLS)|NPM_CONFIG_(REGISTRY|CAFILE)|GOPROXY|GOSUMDB"
    r"|GOPRIVATE|GONO(PROXY|SUMDB)|COREPACK_NPM_REGISTRY|YARN_NPM_REGISTRY_SERVER|CARGO_HTTP_(PROXY|CAINFO)",
    re.IGNORECASE,
)
PIP_FILES = ("/etc/xdg/pip/pip.conf", "/etc/pip.conf", "~/.pip/pip.conf", "~/.config/pip/pip.conf")
NPM_REGISTRY = re.compile(r"""^[ \t]*registry[ \t]*=[ \t]*["']?([^\s"']+)""", re.MULTILINE)
RESOLVER = [Path("/etc", name) for name in ("resolv.conf", "host.conf", "gai.conf")]


def toolchain_path(read_only: Sequence[str]) -> list[Path]:
    """Where a project's programs are looked for: its read-only folders, the toolchains and the system."""
    return discover(read_only).path


class SandboxDir:
    def __init__(
        self, sandbox: Sandbox, folder: Path, stop: Event, hide: Path, read_only: Sequence[str] | None = None
    ) -> None:
        """`hide` is kept out of reach, as is the user's home. `stop` ends the running command.

        `read_only` is None outside a project. A guest may be served there, so no toolchain is shown.
        """
        self.sandbox, self.folder, self.stop = sandbox, folder, stop
        self.work, self.home, self.tmp = folder / "work", folder / "home", folder / "tmp"
        for each in (self.work, self.home, self.tmp):
            each.mkdir()
        self.readable: list[Path] = []
        self.first_on_path: list[Path] = []
        self.project_env: dict[str, str] = {}
        self.offline_env: dict[str, str] = {}
        """For commands without the network, which must make do with what a setup has installed."""
        self._read_only = read_only
        self._hidden = [*({hide.resolve(), Path.home().resolve()} - {Path("/")}), *PRIVATE_SYSTEM]
        listed = [expand_home(name).resolve() for name in read_only or ()]
        self._hidden += filter(os.path.isfile, (each / name for each in listed for name in SECRET_FILES))

    @cached_property
    def toolchain(self) -> Toolchain:
        """First use it once the work is checked out, as files there may name versions."""
        return Toolchain() if self._read_only is None else discover(self._read_only, self.work)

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
        toolchain, installed = self.toolchain, [self.home / name for name in HOME_PROGRAMS]
        path = [*self.first_on_path, *self.python.path, *installed, *toolchain.path]
        online, for_network = _network_access() if network else (self.offline_env, [])
        own = {"PATH": os.pathsep.join(map(str, path)), "HOME": str(self.home), "TMPDIR": str(self.tmp)}
        own |= {"NPM_CONFIG_PREFIX": str(self.home / ".local"), "PNPM_HOME": f"{self.home}/.local/share/pnpm"}
        shown = [*self.python.readable, *toolchain.readable, *self.readable, *readable, *for_network]
        return View(
            self.work,
            {**ENVIRONMENT, **PACKAGE_MANAGERS, **toolchain.env, **online, **self.project_env, **own},
            writable=[self.work, self.home, self.tmp, *writable],
            readable=[*system_folders(), *shown],
            hidden=self._hidden,
            network=network,
        )

    def bare_view(self, env: dict[str, str], readable: Sequence[Path], writable: Sequence[Path]) -> View:
        """For our own git: the work, and nothing that a command could have put on its PATH or in its home."""
        env = {**ENVIRONMENT, "PATH": os.pathsep.join(SYSTEM_PATH), **env}
        return View(self.work, env, [self.work, *writable], [*basic_folders(), *readable], self._hidden)


def _network_access() -> tuple[dict[str, str], list[Path]]:
    """Variables to set and paths to show. Settings files are not shown, since they may hold tokens."""
    every = {**_pip_settings(), **_npm_settings(), **_go_settings(), **os.environ}
    env = {name: value for name, value in every.items() if NETWORK_VARIABLES.fullmatch(name)}
    words = [unquote(word.removeprefix("file://")) for value in env.values() for word in value.split()]
    paths = [Path(word) for word in words if word.startswith("/")]
    # A package index on disk links to files that lie beside it.
    return env, [*RESOLVER, *(path.parent if path.name == "simple" else path for path in paths)]


def _pip_settings() -> dict[str, str]:
    names = [*PIP_FILES, os.environ.get("PIP_CONFIG_FILE", os.devnull)]
    parser = configparser.RawConfigParser(strict=False)
    with suppress(configparser.Error, UnicodeError):
        parser.read([] if os.environ.get("PIP_CONFIG_FILE") == os.devnull else map(os.path.expanduser, names))
    sections = filter(parser.has_section, ("global", "install"))
    return {
        "PIP_" + name.upper().replace("-", "_"): " ".join(value.split())
        for section in sections
        for name, value in parser.items(section)
    }


def _go_settings() -> dict[str, str]:
    """What `go env -w` wrote."""
    with suppress(OSError, UnicodeError):
        return dict(re.findall(r"^(GO\w+)=(.*)$", (Path.home() / ".config/go/env").read_text(), re.MULTILINE))
    return {}


def _npm_settings() -> dict[str, str]:
    with suppress(OSError, UnicodeError):
        if found := NPM_REGISTRY.findall((Path.home() / ".npmrc").read_text("utf-8-sig")):
            return {"NPM_CONFIG_REGISTRY": found[-1]}
    return {}
