"""Finds and reads Agent Skills: folders with a SKILL.md, in the home folder or in a project's commit."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path, PurePosixPath
from threading import Event
from typing import Literal

from config.decoding import decode
from config.settings import Settings
from config.words import Text, Words
from pipeline.projects import repository
from pipeline.projects.shell import HostShell

MANIFEST = "SKILL.md"
PROJECT_FOLDERS = (".claude/skills", ".agents/skills")
"""A later one wins a clash, and both win over the home folder."""
FILE_BYTES = 500_000
DESCRIPTION_CHARS = 1_024
MOST_FILES = 200
FRONT_MATTER = re.compile(r"\A\s*---[ \t]*\n(.*?)^(?:---|\.\.\.)[ \t]*$\n?", re.DOTALL | re.MULTILINE)
UNQUOTED = re.compile(r"""^([\w-]+):[ \t]*([^\s"'|>].+)$""", re.MULTILINE)

Fault = Literal[
    "no_manifest", "unreadable", "too_big", "no_front_matter", "bad_yaml", "no_description", "twice"
]


class SkillError(Exception):
    def __init__(self, fault: Fault, path: str, detail: str = "") -> None:
        super().__init__(f"{path}: {fault.replace('_', ' ')} {detail}".strip())
        self.fault, self.path, self.detail = fault, path, detail

    def text(self, words: Words) -> Text:
        """The cause and the cure, for the owner."""
        return words("skill.broken", path=self.path, why=words(f"skill.{self.fault}", detail=self.detail))


@dataclass(frozen=True)
class Folder:
    path: PurePosixPath
    """Absolute in the home folder; in a project, from its root."""
    files: list[str]
    read: Callable[[str], bytes]
    """One of `files`. Raises `SkillError`."""


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    body: str
    folder: Folder


@dataclass
class Library:
    skills: dict[str, Skill] = field(default_factory=dict)
    faults: list[SkillError] = field(default_factory=list)

    def add(self, folders: Iterator[Folder]) -> None:
        """Add the skills of one place, over any of the same name from another."""
        found: dict[str, Skill] = {}
        for folder in folders:
            try:
                skill = _parse(folder)
                if skill.name in found:
                    raise SkillError("twice", str(folder.path), skill.name)
                found[skill.name] = skill
            except SkillError as error:
                self.faults.append(error)
        self.skills = dict(sorted((self.skills | found).items()))


def home_folders(home: Path) -> list[Path]:
    """The folder of each of the owner's skills, with links resolved."""
    with suppress(OSError):
        return [each.resolve() for each in sorted((home / "skills").glob("[!._]*")) if each.is_dir()]
    return []


def load(settings: Settings, project: str | None, commit: str | None, stop: Event) -> Library:
    """The owner's skills, and the project's as of the commit, which no work can rewrite.

    A broken skill is left out, and listed among the faults. Raises `ProjectError`.
    """
    library = Library()
    library.add(map(_on_disk, home_folders(settings.home)))
    if project and commit:
        host, mirror = HostShell(settings, stop), repository(settings, project, commit, stop)
        listing = host.git(mirror, "ls-tree", "-r", "-l", "-z", commit, "--", *PROJECT_FOLDERS).text
        for place in PROJECT_FOLDERS:
            library.add(_in_commit(host, mirror, listing, place))
    return library


def _on_disk(folder: Path) -> Folder:
    def walk() -> Iterator[str]:
        for parent, folders, names in os.walk(folder):
            folders[:] = sorted(name for name in folders if not name.startswith((".", "__", "node_modules")))
            paths = (Path(parent, name) for name in sorted(names) if not name.startswith("."))
            yield from (path.relative_to(folder).as_posix() for path in paths if os.path.isfile(path))  # noqa: PTH113

    def read(name: str) -> bytes:
        try:
            if (folder / name).stat().st_size > FILE_BYTES:
                raise SkillError("too_big", str(folder / name))
            return (folder / name).read_bytes()
        except OSError as error:
            raise SkillError("unreadable", str(folder / name), error.strerror or "") from error

    return Folder(PurePosixPath(folder), list(islice(walk(), MOST_FILES)), read)


def _in_commit(host: HostShell, mirror: Path, listing: str, place: str) -> Iterator[Folder]:
    """`listing` is from `git ls-tree -r -l -z`. Links, submodules and `.x` or `_x` folders are skipped."""
    blobs: dict[str, dict[str, tuple[str, int]]] = {}
    entry = rf"(?:\A|\0)100\d+ blob (\w+) +(\d+)\t{re.escape(place)}/([^._/\0][^/\0]*)/([^\0]+)"
    for blob, size, skill, name in re.findall(entry, listing):
        blobs.setdefault(skill, {})[name] = (blob, int(size))

    def read(skill: str, name: str) -> bytes:
        blob, size = blobs[skill][name]
        if size > FILE_BYTES:
            raise SkillError("too_big", f"{place}/{skill}/{name}")
        return host.git(mirror, "cat-file", "blob", blob).stdout

    for skill, files in blobs.items():
        nearest_first = sorted(files, key=lambda name: name.count("/"))
        yield Folder(PurePosixPath(place, skill), nearest_first[:MOST_FILES], partial(read, skill))


def _parse(folder: Folder) -> Skill:
    manifest = next((name for name in folder.files if name.lower() == MANIFEST.lower()), None)
    if manifest is None:
        raise SkillError("no_manifest", str(folder.path))
    path, text = str(folder.path / manifest), decode(folder.read(manifest)).text.replace("\r\n", "\n")
    front = FRONT_MATTER.match(text)
    if front is None:
        raise SkillError("no_front_matter", path)
    fields = _fields(front[1], path)
    if not fields.get("description"):
        raise SkillError("no_description", path)
    name = (fields.get("name") or folder.path.name)[:64]
    return Skill(name, fields["description"][:DESCRIPTION_CHARS], text[front.end() :].strip(), folder)


def _fields(front_matter: str, path: str) -> dict[str, str]:
    """The fields that are text. If the YAML is not valid, unquoted values are read as plain text.

    Many skills have a colon in their description, or a line such as `argument-hint: [file] [line]`.
    """
    import yaml

    fault = ""
    for source in (front_matter, UNQUOTED.sub(r"\1: >-\n  \2", front_matter)):
        try:
            # This loader builds only strings, lists and mappings.
            parsed = yaml.load(source, yaml.BaseLoader)
        except (yaml.YAMLError, RecursionError) as error:
            fault = fault or getattr(error, "problem", None) or str(error).partition("\n")[0]
        else:
            pairs = parsed.items() if isinstance(parsed, dict) else ()
            return {name: " ".join(value.split()) for name, value in pairs if isinstance(value, str)}
    raise SkillError("bad_yaml", path, fault)
