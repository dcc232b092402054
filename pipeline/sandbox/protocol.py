"""The Sandbox protocol, and the `View` that says which files and network a sandboxed process may reach."""

from collections.abc import Hashable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Protocol

SYSTEM_PATH = ("/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin")
_ROOT = ("usr", "bin", "sbin", "lib", "lib32", "lib64", "nix/store", "sys/devices/system/cpu")
# Not all of /etc: it holds password hashes, private keys and the environment files of services.
_BASIC_ETC = ("alternatives", "ld.so.cache", "passwd", "nsswitch.conf", "localtime")
_MORE_ETC = (
    *("group", "hosts", "timezone"),
    # Under Landlock a file out of reach still seems to exist, and pip and Python then fail on opening these.
    *("*[-_]release", "*[-_]version", "apache*/mime.types", "httpd/mime.types", "httpd/conf/mime.types"),
    *("fonts", "mime.types", "protocols", "services", "java*", "python3*", "perl", "crypto-policies"),
    *("ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "pki/ca-trust", "pki/tls/certs", "ca-certificates"),
)
PRIVATE_SYSTEM = (Path("/usr/src"), Path("/usr/local/etc"))


@cache
def basic_folders() -> Sequence[Path]:
    """Enough for a shell and git. Each further path lengthens a launch."""
    return (*(Path("/", name) for name in _ROOT), *(Path("/etc", name) for name in _BASIC_ETC))


@cache
def system_folders() -> Sequence[Path]:
    return (*basic_folders(), *(path for name in _MORE_ETC for path in Path("/etc").glob(name)))


def enclosing(path: Path, folders: Iterable[Path]) -> list[Path]:
    """The folders that are the path or lie above it. `is_relative_to` would double the cost of a launch."""
    parts = path.parts
    return [folder for folder in folders if parts[: len(folder.parts)] == folder.parts]


@dataclass(frozen=True)
class View:
    """Paths are the same inside and outside. Whatever is not listed is out of reach."""

    cwd: Path
    env: dict[str, str]
    writable: Sequence[Path]
    readable: Sequence[Path]
    hidden: Sequence[Path] = ()
    """Out of reach even inside a readable folder, except for what is listed below them."""
    network: bool = False

    def roots(self) -> list[Path]:
        """The real readable paths, without those that another one already shows."""
        roots: list[Path] = []
        for path in sorted({path.resolve() for path in self.readable if path.exists()} - {*self.hidden}):
            above = enclosing(path, (*roots, *self.hidden))
            if not above or max(above) in self.hidden:
                roots.append(path)
        return roots


@dataclass(frozen=True)
class Launch:
    argv: list[str]
    descriptors: tuple[int, ...] = ()
    lifeline: int | None = None
    """A pipe that ends the command when written to or closed. Without one, kill the process group."""


class Sandbox(Hashable, Protocol):
    """Equal sandboxes share one self-test."""

    @property
    def name(self) -> str: ...

    @property
    def needs_approval(self) -> bool:
        """Whether each command that a model wrote needs the emperor's approval."""

    @property
    def confines(self) -> bool:
        """Whether a command is really kept within its view."""

    @property
    def ends_every_process(self) -> bool:
        """Whether nothing that a command starts can outlive it, whatever it tries."""

    @property
    def advice(self) -> str:
        """What a model must know to write commands that work in it, if anything."""

    def describe(self) -> list[str]:
        """What it does not stop on this host, one sentence each."""

    def launch(self, view: View, argv: list[str]) -> AbstractContextManager[Launch]:
        """How to start `argv` so that it reaches only what the view lists."""


class SandboxError(Exception):
    """The sandbox in the settings does not work on this host. The message gives the owner the cure."""
