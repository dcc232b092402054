"""A scratch bare repository on the host, in which code steps read and build trees.

The work reaches it only as checked objects. Nothing is checked out and no configuration is read, so neither
a model's .gitattributes nor the owner's git settings can change a diff or run a program.
"""

import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path

from pipeline.projects.shell import HostShell
from pipeline.workspace.folders import private_folder
from pipeline.workspace.history import Bundle
from pipeline.workspace.scope import Scope
from storage import blobs
from storage.records.work import Snapshot

ISOLATED = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1"}
# Looking for a delta between two large files takes five times their size in memory.
NO_LARGE_DELTAS = {
    "GIT_CONFIG_COUNT": "1",
    "GIT_CONFIG_KEY_0": "core.bigFileThreshold",
    "GIT_CONFIG_VALUE_0": "8m",
}
FILE, EXECUTABLE, LINK, SUBMODULE = "100644", "100755", "120000", "160000"
ABSENT = "000000"


@dataclass(frozen=True, slots=True)
class TreeEntry:
    mode: str
    id: str
    size: int = field(compare=False)


@dataclass(frozen=True)
class Commit:
    id: str
    tree: str
    date: str
    message: str


Tree = dict[str, TreeEntry]
"""Every file by its path, which may hold surrogates if it is not UTF-8."""


def differing(old: Tree, new: Tree) -> list[str]:
    # Listings share the entries that they have in common, so most need no comparing.
    changed = (path for path, entry in new.items() if (was := old.get(path)) is not entry and was != entry)
    return sorted([*changed, *(old.keys() - new.keys())])


def within(tree: Tree, size: float) -> Tree:
    """As many of the files as fit in that many bytes, the smallest first."""
    fitting: Tree = {}
    for path, entry in sorted(tree.items(), key=lambda item: item[1].size):
        size -= entry.size
        if size >= 0:
            fitting[path] = entry
    return dict(sorted(fitting.items()))


class ScratchRepo:
    def __init__(self, scope: Scope, path: Path) -> None:
        self.path = path
        self._scope = scope
        self._host = HostShell(scope.settings, scope.stop)
        self._loaded: set[str] = set()
        self._listings: dict[str, Tree] = {}
        for folder in ("objects/info", "refs/heads"):
            (path / folder).mkdir(parents=True)
        (path / "HEAD").write_text("ref: refs/heads/work\n")
        (path / "config").write_text("[core]\nbare = true\n")

    def git(self, *args: str | Path, stdin: bytes = b"", env: Mapping[str, str] = {}) -> bytes:
        where = {"GIT_DIR": str(self.path), "XDG_CONFIG_HOME": str(self.path)}
        return self._host.git(self.path, *args, stdin=stdin, env={**ISOLATED, **where, **env}).stdout

    def line(self, *args: str | Path, stdin: bytes = b"", env: Mapping[str, str] = {}) -> str:
        return self.git(*args, stdin=stdin, env=env).decode(errors="replace").strip()

    def load(self, snapshot: Snapshot) -> None:
        if snapshot.base and snapshot.base not in self._loaded:
            mirror = self._scope.mirror(snapshot.base)
            (self.path / "objects/info/alternates").write_bytes(os.fsencode(mirror / "objects"))
            if (mirror / "shallow").exists():
                shutil.copy(mirror / "shallow", self.path)
            self._loaded.add(snapshot.base)
        for blob in snapshot.bundles:
            if blob not in self._loaded:
                pack = Bundle.parse(blobs.get(self._scope.store, blob)).pack
                self.git("index-pack", "--stdin", "--fix-thin", "--strict", stdin=pack)
                self._loaded.add(blob)

    def tree(self, snapshot: Snapshot) -> Tree:
        self.load(snapshot)
        return self.listing(snapshot.commit)

    def listing(self, commit: str) -> Tree:
        commit = commit.removesuffix("^{tree}")
        if commit not in self._listings:
            known = next(reversed(self._listings), None)
            self._listings[commit] = self._list_from(known, commit) if known else self._list(commit)
        return dict(self._listings[commit])

    def _list(self, commit: str) -> Tree:
        tree: Tree = {}
        for row in os.fsdecode(self.git("ls-tree", "-r", "-l", "-z", commit)).split("\0")[:-1]:
            facts, _, path = row.partition("\t")
            mode, _, id, size = facts.split()
            tree[path] = TreeEntry(mode, id, 0 if mode == SUBMODULE else int(size))
        return tree

    def _list_from(self, known: str, commit: str) -> Tree:
        """As `_list`, but git reads only the folders and files that differ from a listed commit's."""
        options = ("-r", "-z", "--no-renames", "--ignore-submodules=none")
        fields = os.fsdecode(self.git("diff-tree", *options, known, commit)).split("\0")[:-1]
        changes = {path: facts.split()[1:4:2] for facts, path in zip(fields[::2], fields[1::2], strict=True)}
        ids = [id for mode, id in changes.values() if mode not in (ABSENT, SUBMODULE)]
        asked = "\n".join(ids).encode()
        found = self.git("cat-file", "--batch-check=%(objectsize)", stdin=asked).split() if ids else []
        sizes = dict(zip(ids, map(int, found), strict=True))
        tree = self._listings[known] | {
            path: TreeEntry(mode, id, sizes.get(id, 0)) for path, (mode, id) in changes.items()
        }
        return {path: tree[path] for path in sorted(tree) if tree[path].mode != ABSENT}

    def read(self, entries: Iterable[TreeEntry]) -> dict[str, bytes]:
        """The contents by id: a link's is its target, and a submodule's is empty."""
        contents = {entry.id: b"" for entry in entries}
        if contents:
            stream = BytesIO(self.git("cat-file", "--batch", stdin="\n".join(contents).encode()))
            for id in contents:
                header = stream.readline().split()
                if header[1] != b"missing":
                    data = stream.read(int(header[2]))
                    stream.readline()
                    contents[id] = data if header[1] == b"blob" else b""
        return contents

    def add(self, data: bytes, mode: str = FILE) -> TreeEntry:
        return TreeEntry(
            mode, self.line("hash-object", "-w", "--no-filters", "--stdin", stdin=data), len(data)
        )

    def write(self, tree: Tree) -> str:
        """A name for the git tree. Where a file and a folder have one name, the later entry stands."""
        for commit, listed in self._listings.items():
            if listed == tree:
                return f"{commit}^{{tree}}"
        rows = os.fsencode("".join([f"{entry.mode} {entry.id}\t{path}\0" for path, entry in tree.items()]))
        (self.path / "index").unlink(missing_ok=True)
        if rows:
            self.git("update-index", "-z", "--index-info", stdin=rows)
        id = self.line("write-tree")
        # Git would read attributes from it.
        (self.path / "index").unlink(missing_ok=True)
        return id

    def commit(self, tree: str, parent: str | None, message: str, date: str | None = None) -> str:
        parents = ["-p", parent] if parent else []
        dates = {"GIT_AUTHOR_DATE": date, "GIT_COMMITTER_DATE": date} if date else {}
        return self.line("commit-tree", tree, *parents, stdin=message.replace("\0", "").encode(), env=dates)

    def log(self, base: str, tip: str) -> list[Commit]:
        """The commits after `base`, oldest first."""
        log = self.git("log", "--reverse", "-z", "--date=raw", "--format=%H%n%T%n%ad%n%B", f"{base}..{tip}")
        return [Commit(*each.split("\n", 3)) for each in log.decode(errors="replace").split("\0")[:-1]]

    def save(self, commit: str, parent: Snapshot | None) -> Snapshot:
        """Store what a commit adds to its ancestor `parent`, so that any host can rebuild it."""
        if parent and commit == parent.commit:
            return parent
        (self.path / "refs/heads/work").write_text(f"{commit}\n")
        without = [f"^{parent.commit}"] if parent else []
        data = self.git("bundle", "create", "--quiet", "-", "work", *without, env=NO_LARGE_DELTAS)
        assert self._scope.edict
        bundle = blobs.put(self._scope.store, data, blobs.work_scope(self._scope.edict))
        self._loaded.add(bundle)
        if parent is None:
            return Snapshot(commit=commit, bundles=[bundle])
        return Snapshot(commit=commit, base=parent.base, bundles=[*parent.bundles, bundle])


@contextmanager
def open_scratch_repo(scope: Scope) -> Iterator[ScratchRepo]:
    with private_folder(scope.settings) as folder:
        yield ScratchRepo(scope, folder / "scratch.git")
