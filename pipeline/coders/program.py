"""Finds an agent's program on this host, with the files that it needs, and refuses one that cannot work."""

import os
import re
import shutil
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from config.loading import expand_home
from config.roles import AgentId
from config.settings import Settings
from config.words import Words
from pipeline.coders import CoderError
from pipeline.coders.catalog import Coder, coder_named
from pipeline.model.endpoint import Endpoint, endpoint_of
from pipeline.sandbox import bubblewrap
from pipeline.sandbox.registry import choose

SUBSCRIPTION_TOKEN = "sk-ant-oat"
NODE_SCRIPT = re.compile(rb"#!\s*\S*/env\s+node\s")
VERSION_S = 20


@dataclass(frozen=True)
class Program:
    coder: Coder
    argv: list[str]
    readable: list[Path]
    path: list[Path]
    """Folders for the end of its PATH."""


def program_for(settings: Settings, agent: AgentId) -> Program:
    """The coder that this ministry is set to. Raises `CoderError` if it cannot run here."""
    coder, endpoint = coder_named(settings, settings.coder_of(agent) or ""), endpoint_of(settings, agent)
    words = endpoint.words
    if (sandbox := choose(settings.sandbox.mode)).name != bubblewrap.Bubblewrap.name:
        found = bubblewrap.find()
        if isinstance(found, str):
            raise CoderError(words.line("coder.no_bubblewrap", coder=coder.label, cause=found))
        raise CoderError(words.line("coder.other_sandbox", coder=coder.label, sandbox=sandbox.name))
    if (endpoint.key or "").startswith(SUBSCRIPTION_TOKEN):
        raise CoderError(words.line("coder.subscription", setting=endpoint.key_setting))
    program = locate(coder, words)
    if endpoint.api not in coder.formats:
        raise wrong_format(coder, coder.formats[0], endpoint, agent)
    return program


def wrong_format(coder: Coder, wanted: str, endpoint: Endpoint, agent: AgentId) -> CoderError:
    key = "coder.fallback_format" if endpoint.section == "fallback" else "coder.format"
    said = endpoint.words.line(key, coder=coder.label, wanted=wanted, api=endpoint.api, agent=agent)
    return CoderError(said)


def is_installed(coder: Coder) -> bool:
    return _which(coder.command[0], _listed(coder)) is not None


def locate(coder: Coder, words: Words) -> Program:
    listed = _listed(coder)
    name, *arguments = (os.path.expanduser(word) for word in coder.command)  # noqa: PTH111
    if missing := next((folder for folder in listed if not folder.exists()), None):
        raise CoderError(words.line("coder.no_folder", folder=str(missing), name=coder.name))
    if (found := _which(name, listed)) is None:
        key = "coder.not_installed" if coder.package else "coder.no_program"
        raise CoderError(words.line(key, coder=coder.label, program=name, package=coder.package))
    real = found.resolve()
    # A program from npm needs the packages that were installed with it.
    packages = [folder for folder in real.parents if folder.name == "node_modules"][-1:]
    readable = [*listed, found, *packages]
    if not _is_node_script(real):
        return Program(coder, [str(found), *arguments], readable, _folders(listed))
    # By its full path: the PATH in the sandbox is the project's, which may pin an older Node.
    node = _node(coder, listed, words)
    argv = [str(node), str(real), *arguments]
    return Program(coder, argv, [*readable, node], [*_folders(listed), node.parent])


def _listed(coder: Coder) -> list[Path]:
    return [expand_home(name).absolute() for name in coder.read_only]


def _folders(listed: list[Path]) -> list[Path]:
    return [folder for each in listed for folder in (each / "bin", each) if folder.is_dir()]


def _which(name: str, listed: list[Path]) -> Path | None:
    found = shutil.which(name, path=os.pathsep.join([*map(str, _folders(listed)), *os.get_exec_path()]))
    return Path(found).absolute() if found else None


def _is_node_script(file: Path) -> bool:
    with suppress(OSError), file.open("rb") as start:
        return bool(NODE_SCRIPT.match(start.read(100)))
    return False


def _node(coder: Coder, listed: list[Path], words: Words) -> Path:
    node, version = _which("node", listed), ""
    with suppress(OSError, subprocess.SubprocessError):
        if node:
            asked = subprocess.run([node, "--version"], capture_output=True, timeout=VERSION_S, check=True)
            version = asked.stdout.decode(errors="replace").strip()
    if not (node and version):
        raise CoderError(words.line("coder.no_node", coder=coder.label, name=coder.name))
    if tuple(map(int, re.findall(r"\d+", version))) < coder.node:
        needed = ".".join(map(str, coder.node))
        raise CoderError(
            words.line("coder.old_node", coder=coder.label, needed=needed, found=version, name=coder.name)
        )
    return node.resolve()
