"""Moving a setup's result into a clone. Packages are linked; what names the setup's folder is rewritten.

Landlock cannot mount one folder over another, so this is how each clone comes to import its own code.
"""

import csv
import filecmp
import json
import os
import shutil
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from pipeline.sandbox.directory import SandboxDir
from pipeline.sandbox.python import PTH

REWRITTEN_UP_TO = 256 * 1024
EDITABLE_PREFIXES = ("__editable__", "_editable")
EDITABLE_ENDINGS = (".pth", ".egg-link")
DOWNLOAD_CACHES = (".cache", ".npm")


class SetupCopier:
    def __init__(self, setup: Path, directory: SandboxDir) -> None:
        self._setup = setup
        self._directory = directory

    def bring(self, made: list[str]) -> list[str]:
        """Bring the setup's Python, its home, and these paths of its work. Returns the paths brought."""
        directory = self._directory
        directory.readable += [self._setup / name for name in ("work", "home", "python")]
        self._copy(self._setup / "python", directory.python.prefix)
        for entry in (self._setup / "home").iterdir():
            if entry.name not in DOWNLOAD_CACHES:
                self._link(entry, directory.home / entry.name, depth=2)
        brought = []
        for name in (each.rstrip("/") for each in made):
            target = directory.work / name
            # The work may have a link where the setup had a folder, and that link may lead anywhere.
            if os.path.realpath(target) != str(target) or not target.parent.is_dir():
                continue
            if not os.path.lexists(target):
                self._copy(self._setup / "work" / name, target)
                self._activate(target)
                brought.append(name)
        return brought

    def _activate(self, folder: Path) -> None:
        if folder.parent == self._directory.work and (folder / "pyvenv.cfg").is_file():
            self._directory.first_on_path.append(folder / "bin")
            for site in folder.glob("lib/python*/site-packages"):
                if site.resolve() == site and not os.path.lexists(site / PTH):
                    self._directory.python.lend_to(site)
        elif folder == self._directory.work / "node_modules":
            self._directory.first_on_path.append(folder / ".bin")

    def _copy(self, source: Path, target: Path) -> None:
        if source.is_symlink() or not source.is_dir():
            self._copy_file(source, target)
        elif not target.is_symlink():
            target.mkdir(exist_ok=True)
            if source.name == "site-packages":
                self._python_packages(source, target)
            elif source.name == "node_modules":
                self._node_packages(source, target)
            else:
                for entry in source.iterdir():
                    self._copy(entry, target / entry.name)

    def _copy_file(self, source: Path, target: Path) -> None:
        if os.path.lexists(target):
            return
        if source.is_symlink():
            target.symlink_to(os.fsdecode(self._rewrite(os.fsencode(source.readlink()))))
        elif source.is_file():
            shutil.copy2(source, target)
            if source.stat().st_size <= REWRITTEN_UP_TO:
                data = source.read_bytes()
                if b"\0" not in data and (rewritten := self._rewrite(data)) != data:
                    target.chmod(source.stat().st_mode | 0o200)
                    target.write_bytes(rewritten)

    def _rewrite(self, data: bytes) -> bytes:
        return data.replace(os.fsencode(self._setup), os.fsencode(self._directory.folder))

    def _link(self, source: Path, target: Path, depth: int = 0) -> None:
        if source.is_symlink():
            self._copy_file(source, target)
        elif depth and source.is_dir():
            target.mkdir()
            for entry in source.iterdir():
                self._link(entry, target / entry.name, depth - 1)
        elif not os.path.lexists(target):
            target.symlink_to(source)

    def _node_packages(self, source: Path, target: Path) -> None:
        """A workspace package is a relative link, which then leads into the clone."""
        for entry in source.iterdir():
            if entry.name not in DOWNLOAD_CACHES:
                self._link(
                    entry, target / entry.name, depth=entry.name.startswith("@") or entry.name == ".bin"
                )

    def _python_packages(self, source: Path, target: Path) -> None:
        own = self._own_modules(source)
        for entry in source.iterdir():
            if entry.name.startswith(EDITABLE_PREFIXES) or entry.name.endswith(EDITABLE_ENDINGS):
                self._copy(entry, target / entry.name)
            elif entry.name in own:
                (target / entry.name).symlink_to(own[entry.name])
            elif entry.name != "__pycache__":
                self._link(entry, target / entry.name)

    def _own_modules(self, site: Path) -> dict[str, Path]:
        """`pip install .` copies the project's modules. Each becomes a link to its place in the clone.

        The link may dangle: a module that the work removed must not be imported from the copy.
        """
        own: dict[str, Path] = {}
        work = self._setup / "work"
        for origin in site.glob("*.dist-info/direct_url.json"):
            with suppress(OSError, ValueError, KeyError):
                folder = Path(unquote(json.loads(origin.read_bytes())["url"].removeprefix("file://")))
                if not folder.is_relative_to(work):
                    continue
                rows = csv.reader(origin.with_name("RECORD").read_text().splitlines())
                modules = [row[0] for row in rows if row and row[0].endswith(".py")]
                root, copied = _copied_from(folder if folder.is_dir() else work, site, modules)
                for top in {name.partition("/")[0] for name in copied}:
                    own[top] = self._directory.work / root.relative_to(work) / top
        return own


def _copied_from(project: Path, site: Path, modules: list[str]) -> tuple[Path, list[str]]:
    """The folder that holds most of these installed modules (the project's top, `src`, …), and those."""
    roots = [project, *sorted(filter(Path.is_dir, project.iterdir()))]
    found = ((root, filecmp.cmpfiles(root, site, modules, shallow=False)[0]) for root in roots)
    return max(found, key=lambda pair: len(pair[1]))
