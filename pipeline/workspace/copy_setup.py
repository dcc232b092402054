"""Moving a setup's result into a clone. Packages are linked; what names the setup's folder is rewritten.

Landlock cannot mount one folder over another, so this is how each clone comes to import its own code.
"""

import csv
import filecmp
import json
import os
import shutil
import time
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from pipeline.sandbox.directory import SandboxDir
from pipeline.sandbox.python import PTH
from pipeline.workspace import vendored
from pipeline.workspace.vendored import REWRITTEN_UP_TO

EDITABLE_PREFIXES = ("__editable__", "_editable")
EDITABLE_ENDINGS = (".pth", ".egg-link")
PNPM_STORE = ".pnpm-store"
DOWNLOAD_CACHES = (
    *(".cache/pip", ".cache/uv", ".cache/pypoetry", ".cache/pnpm", ".cache/yarn", PNPM_STORE),
    *(".npm/_cacache", ".npm/_logs", ".cargo/.package-cache", ".cargo/.package-cache-mutate"),
    ".cargo/.global-cache",
)
"""In the home. What they held is installed by now, and their tools fail if they cannot write there."""
# By variable: the folder that it names, and the stores in it. Compiled packages are known by their source's
# path, so offline commands read these where they lie. One with the network starts stores of its own.
SHARED_STORES = {
    "CARGO_HOME": (".cargo", (".cargo/registry", ".cargo/git")),
    "GOMODCACHE": ("go/pkg/mod", ("go/pkg",)),
}
GO_BUILD_CACHE = ".cache/go-build"
NOT_LINKED = {
    *DOWNLOAD_CACHES,
    *(store for _, stores in SHARED_STORES.values() for store in stores),
    f"{GO_BUILD_CACHE}/trim.txt",
}
HOME_DEPTH = 2
NEVER_SYNC = {"UV_NO_SYNC": "1", "pnpm_config_verify_deps_before_run": "false"}
# make and cargo go by times. What the setup built must never seem newer than a checkout of other sources.
AGED_NS = 86400 * 10**9


class SetupCopier:
    def __init__(self, setup: Path, directory: SandboxDir) -> None:
        self._setup = setup
        self._directory = directory
        self._shared: dict[Path, set[str]] = {}

    def bring(self, made: list[str]) -> list[str]:
        """Bring the setup's Python, its home, and these paths of its work. Returns the paths brought."""
        directory = self._directory
        directory.readable += [self._setup / name for name in ("work", "home", "python")]
        self._copy(self._setup / "python", directory.python.prefix)
        self._home("")
        self._point_at_stores()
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

    def _home(self, folder: str) -> None:
        """Folders near the top are the clone's own, so that a command can add to them. The rest is linked."""
        for entry in (self._setup / "home" / folder).iterdir():
            name = f"{folder}{entry.name}"
            if name in NOT_LINKED:
                continue
            target = self._directory.home / name
            is_own = name.count("/") < HOME_DEPTH or folder == f"{GO_BUILD_CACHE}/"
            if is_own and entry.is_dir() and not entry.is_symlink():
                target.mkdir(exist_ok=True)
                self._home(f"{name}/")
            else:
                self._link(entry, target)
            if name == GO_BUILD_CACHE and not entry.is_symlink() and entry.is_dir():
                # Go would trim the linked entries, whose times it cannot renew.
                (target / "trim.txt").write_text(str(int(time.time())))

    def _point_at_stores(self) -> None:
        home, env = self._setup / "home", self._directory.offline_env
        env |= NEVER_SYNC
        for variable, (folder, stores) in SHARED_STORES.items():
            if any(os.path.isdir(home / store) for store in stores):  # noqa: PTH112
                env[variable] = str(home / folder)
        if self._directory.sandbox.confines:
            env |= {"CARGO_NET_OFFLINE": "true", "GOPROXY": "off"}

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
        elif self._is_shared(source):
            self._link(source, target)
        elif not target.is_symlink():
            target.mkdir(exist_ok=True)
            if source.name == "site-packages":
                self._python_packages(source, target)
            elif source.name == "node_modules":
                self._node_packages(source, target)
            else:
                for entry in source.iterdir():
                    self._copy(entry, target / entry.name)

    def _is_shared(self, folder: Path) -> bool:
        vendor = folder.parent
        if vendor.name not in vendored.FOLDER_NAMES:
            return False
        if vendor not in self._shared:
            self._shared[vendor] = vendored.shared_packages(self._setup, vendor)
        return folder.name in self._shared[vendor]

    def _copy_file(self, source: Path, target: Path) -> None:
        if os.path.lexists(target):
            return
        if source.is_symlink():
            leads_to = Path(os.path.normpath(source.parent / source.readlink()))
            # A clone lies at another depth, so a relative link may not leave the folder.
            link = source.readlink() if leads_to.is_relative_to(self._setup) else leads_to
            target.symlink_to(os.fsdecode(self._rewrite(os.fsencode(link))))
        elif source.is_file():
            shutil.copy(source, target)
            facts = source.stat()
            if facts.st_size <= REWRITTEN_UP_TO:
                data = source.read_bytes()
                if b"\0" not in data and (rewritten := self._rewrite(data)) != data:
                    target.chmod(facts.st_mode | 0o200)
                    target.write_bytes(rewritten)
            os.utime(target, ns=(facts.st_atime_ns, max(0, facts.st_mtime_ns - AGED_NS)))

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
            if entry.name != ".cache":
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
            # A model's work may have made these, as links to the host's files or as pipes.
            if not all(_is_plain(file) for file in (origin, origin.with_name("RECORD"))):
                continue
            with suppress(OSError, ValueError, KeyError, TypeError, AttributeError, csv.Error):
                folder = Path(unquote(json.loads(origin.read_bytes())["url"].removeprefix("file://")))
                if not folder.is_relative_to(work) or os.path.realpath(folder) != str(folder):
                    continue
                rows = csv.reader(origin.with_name("RECORD").read_text().splitlines())
                modules = [row[0] for row in rows if row and row[0].endswith(".py")]
                modules = [name for name in modules if not name.startswith("/") and ".." not in name]
                root, copied = _copied_from(folder if folder.is_dir() else work, site, modules)
                for top in {name.partition("/")[0] for name in copied}:
                    own[top] = self._directory.work / root.relative_to(work) / top
        return own


def _is_plain(file: Path) -> bool:
    return os.path.realpath(file) == str(file) and file.is_file()


def _copied_from(project: Path, site: Path, modules: list[str]) -> tuple[Path, list[str]]:
    """The folder that holds most of these installed modules (the project's top, `src`, …), and those."""
    roots = [project, *sorted(filter(Path.is_dir, project.iterdir()))]
    found = ((root, filecmp.cmpfiles(root, site, modules, shallow=False)[0]) for root in roots)
    return max(found, key=lambda pair: len(pair[1]))
