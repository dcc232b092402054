"""Finds the owner's toolchains, and lists the program folders and variables that each one needs.

Only listed folders are shown, never a manager's whole home, where its tokens lie. No manager is run.
"""

import os
import re
import shutil
import tomllib
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from config.decoding import decode
from config.loading import expand_home
from pipeline.sandbox.protocol import SYSTEM_PATH

PIN_FILES = {".nvmrc": "node", ".node-version": "node", ".python-version": "python"}
MISE_FILES = (".tool-versions", ".mise.toml", "mise.toml")
MISE_NAMES = {"nodejs": "node", "golang": "go"}
PREFIX_FOLDERS = ("bin", "lib", "include")
HOMEBREW_PREFIXES = ("/home/linuxbrew/.linuxbrew", "~/.linuxbrew", "/opt/homebrew")
HOMEBREW_FOLDERS = (
    *(*PREFIX_FOLDERS, "sbin", "libexec", "share", "opt", "Cellar", "Frameworks"),
    *("etc/ca-certificates/cert.pem", "etc/openssl@3/cert.pem", "etc/openssl@3/openssl.cnf"),
)
SINGLE_PROGRAMS = ("uv", "uvx", "poetry", "pdm", "pipenv")
SECRET_FILES = ("credentials.toml", "credentials", ".npmrc", "etc/npmrc", "pip.conf")
"""What stays hidden in a toolchain's folder that the owner has listed whole."""

Pins = dict[str, list[str]]
"""By tool, the versions that are asked for."""


@dataclass
class Toolchain:
    readable: list[Path] = field(default_factory=list)
    before_system: list[Path] = field(default_factory=list)
    after_system: list[Path] = field(default_factory=list)
    """Python folders go here: they hold whatever the owner has installed, which must shadow nothing."""
    env: dict[str, str] = field(default_factory=dict)

    @property
    def path(self) -> list[Path]:
        return list(dict.fromkeys([*self.before_system, *map(Path, SYSTEM_PATH), *self.after_system]))

    def add_prefix(self, prefix: Path, tool: str) -> None:
        self.readable += [prefix / name for name in PREFIX_FOLDERS]
        (self.after_system if tool == "python" else self.before_system).append(prefix / "bin")


def discover(read_only: Sequence[str] = (), checkout: Path | None = None) -> Toolchain:
    """The listed folders, then each manager's programs, in the versions that the checkout asks for."""
    found, pins = Toolchain(), _pins(checkout) if checkout else {}
    for folder in (expand_home(name).absolute() for name in read_only):
        found.readable.append(folder)
        found.before_system.append(folder / "bin" if (folder / "bin").is_dir() else folder)
    for manager in MANAGERS:
        with suppress(OSError):
            manager(found, pins)
    return found


def _node(found: Toolchain, pins: Pins) -> None:
    """nvm, fnm and mise are looked at together, since any of them may hold the pinned version."""
    nvm = _folder("NVM_DIR", "~/.nvm", "~/.config/nvm")
    fnm = _folder("FNM_DIR", _data("fnm"), "~/.fnm", "~/Library/Application Support/fnm")
    installed = {
        **_versions(_mise_installs() / "node"),
        **_versions(fnm / "node-versions", "installation"),
        **_versions(nvm / "versions/node"),
    }

    def unaliased(name: str) -> str:
        for _ in range(4):
            name = _text(nvm / "alias" / name).strip() or name
        return name

    defaults = [unaliased("default"), *_named(installed, [fnm / "aliases/default"])]
    pinned = [unaliased(pin) for pin in pins.get("node", []) if ".." not in pin and not pin.startswith("/")]
    if prefix := _choose(installed, pinned, [*defaults, *_mise_defaults().get("node", [])]):
        found.add_prefix(prefix, "node")


def _mise(found: Toolchain, pins: Pins) -> None:
    defaults = _mise_defaults()
    for tool in sorted(_mise_installs().iterdir()):
        prefix = _choose(_versions(tool), pins.get(tool.name, []), defaults.get(tool.name, []))
        # mise leaves Rust to rustup.
        if prefix and tool.name not in ("node", "python", "rust"):
            found.readable.append(prefix)
            inner = [each for each in prefix.iterdir() if each.is_dir()]
            # An archive may unpack to bin/, to the top, or to one folder of its own name.
            top = inner[0] if len(inner) == 1 and not (prefix / tool.name).is_file() else prefix
            found.before_system.append(next(filter(Path.is_dir, [prefix / "bin", top / "bin", top])))
            found.env |= {"JAVA_HOME": str(prefix)} if tool.name == "java" else {}


def _python(found: Toolchain, pins: Pins) -> None:
    """From pyenv, uv and mise: the pinned and the usual version, and the newest of each series."""
    pyenv = _folder("PYENV_ROOT", "~/.pyenv")
    installed = {
        **_versions(_mise_installs() / "python"),
        **_versions(_folder("UV_PYTHON_INSTALL_DIR", _data("uv/python"))),
        **_versions(pyenv / "versions"),
    }
    series = [".".join(name.split(".")[:2]) for name in _newest_first(installed) if name.startswith("3.")]
    wanted = [*pins.get("python", []), *_text(pyenv / "version").split(), *series]
    for prefix in dict.fromkeys(filter(None, (_match(installed, name) for name in wanted))):
        found.add_prefix(prefix, "python")


def _rustup(found: Toolchain, pins: Pins) -> None:
    """Its proxies read rust-toolchain.toml themselves. Cargo gets a home of its own."""
    rustup, programs = _folder("RUSTUP_HOME", "~/.rustup"), _folder("CARGO_HOME", "~/.cargo") / "bin"
    if (rustup / "toolchains").is_dir():
        found.readable += [rustup / "toolchains", rustup / "settings.toml", programs]
        found.before_system.append(programs)
        found.env |= {"RUSTUP_HOME": str(rustup), "RUSTUP_AUTO_INSTALL": "0"}


def _homebrew(found: Toolchain, pins: Pins) -> None:
    prefix = _folder("HOMEBREW_PREFIX", *HOMEBREW_PREFIXES)
    if (prefix / "Cellar").is_dir():
        found.readable += [prefix / name for name in HOMEBREW_FOLDERS]
        found.before_system += [prefix / "bin", prefix / "sbin", *prefix.glob("opt/rustup/bin")]
        found.env["HOMEBREW_PREFIX"] = str(prefix)


def _single_programs(found: Toolchain, pins: Pins) -> None:
    """These lie among the owner's own scripts, so each is shown alone, with its environment if it has one."""
    folders = [each for each in os.get_exec_path() if each.startswith("/") and not each.endswith("/shims")]
    path = os.pathsep.join([*folders, str(Path.home() / ".local/bin")])
    for program in (Path(each) for name in SINGLE_PROGRAMS if (each := shutil.which(name, path=path))):
        found.readable.append(program)
        found.after_system.append(program.parent)
        environment = program.resolve().parent.parent
        if (environment / "pyvenv.cfg").is_file() and _start(program.resolve()).startswith(b"#!"):
            found.readable += [environment / name for name in ("bin", "lib", "pyvenv.cfg")]


def _go(found: Toolchain, pins: Pins) -> None:
    """Where Go's own installer puts it."""
    found.before_system += filter(Path.is_dir, [Path("/usr/local/go/bin")])


MANAGERS: Sequence[Callable[[Toolchain, Pins], None]] = (
    _node,
    _mise,
    _rustup,
    _homebrew,
    _go,
    _single_programs,
    _python,
)


def _folder(variable: str, *usual: str) -> Path:
    names = [os.environ[variable]] if os.environ.get(variable) else usual
    folders = [expand_home(name).absolute() for name in names]
    return next(filter(os.path.isdir, folders), folders[0]).resolve()


def _data(name: str) -> str:
    return f"{os.environ.get('XDG_DATA_HOME') or '~/.local/share'}/{name}"


def _mise_installs() -> Path:
    return _folder("MISE_DATA_DIR", _data("mise")) / "installs"


def _mise_defaults() -> Pins:
    config = _folder("MISE_CONFIG_DIR", f"{os.environ.get('XDG_CONFIG_HOME') or '~/.config'}/mise")
    return _mise_pins((Path.home() / ".tool-versions").resolve()) | _mise_pins(
        (config / "config.toml").resolve()
    )


def _versions(folder: Path, inside: str = "") -> dict[str, Path]:
    """The installed versions, by number. Links are skipped: they are aliases or virtual environments."""
    versions = {}
    with suppress(OSError):
        for entry in sorted(folder.iterdir()):
            number = re.match(r"(?:v|cpython-|temurin-|openjdk-)?(\d[\w.+]*)", entry.name)
            if number and entry.is_dir() and not entry.is_symlink():
                versions[number[1]] = entry / inside
    return versions


def _choose(installed: dict[str, Path], pinned: list[str], defaults: list[str]) -> Path | None:
    """The project's version, or else the one on the owner's PATH, their default, or the newest."""
    if not installed:
        return None
    active = _named(installed, (Path(each).parent for each in os.get_exec_path()))
    wanted = [*pinned, *active, *defaults]
    for name in [*wanted, *_newest_first(installed)]:
        if name == "system":
            break
        if prefix := _match(installed, name):
            return prefix
    return None


def _named(installed: dict[str, Path], folders: Iterable[Path]) -> list[str]:
    """The versions that these folders lead to."""
    names = {prefix: name for name, prefix in installed.items()}
    return [names[real] for folder in folders if (real := Path(os.path.realpath(folder))) in names]


def _match(installed: dict[str, Path], wanted: str) -> Path | None:
    start = re.sub(r"^(v|[a-z]+-)|(\.x)+$", "", wanted) + "."
    return next((installed[name] for name in _newest_first(installed) if f"{name}.".startswith(start)), None)


def _newest_first(names: Iterable[str]) -> list[str]:
    return sorted(names, key=lambda name: [int(part) for part in re.findall(r"\d+", name)], reverse=True)


def _pins(checkout: Path) -> Pins:
    pins = {tool: words for name, tool in PIN_FILES.items() if (words := _words(_text(checkout / name)))}
    for name in MISE_FILES:
        pins |= _mise_pins(checkout / name)
    return pins


def _mise_pins(file: Path) -> Pins:
    pins: Pins = {}
    if file.suffix != ".toml":
        pins = {words[0]: words[1:] for words in map(_words, _text(file).splitlines()) if words}
    else:
        with suppress(ValueError, AttributeError, RecursionError):
            for tool, value in tomllib.loads(_text(file)).get("tools", {}).items():
                entries = value if isinstance(value, list) else [value]
                pins[tool] = [str(e.get("version") if isinstance(e, dict) else e) for e in entries]
    return {MISE_NAMES.get(tool, tool): versions for tool, versions in pins.items()}


def _words(text: str) -> list[str]:
    return re.sub(r"#.*", "", text).split()


def _text(file: Path) -> str:
    """Not always UTF-8: in PowerShell, `node -v > .nvmrc` writes UTF-16."""
    return decode(data).text if (data := _start(file)) else ""


def _start(file: Path) -> bytes:
    """The start of a file. A model may have put a link or a pipe in its place."""
    with suppress(OSError, ValueError):
        descriptor = os.open(file, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        try:
            return os.read(descriptor, 1 << 16)
        finally:
            os.close(descriptor)
    return b""
