"""A private clone. Our git directory lies apart from the work; the `.git` that commands see is a decoy."""

import os
import re
import shutil
import stat
from collections.abc import Iterable, Set
from contextlib import suppress
from pathlib import Path

from config.text import clean
from pipeline.projects import submodules
from pipeline.sandbox.directory import SandboxDir
from pipeline.sandbox.process import MB, Bounds, execute
from pipeline.workspace import WorkspaceError
from pipeline.workspace.attachments import FOLDER
from pipeline.workspace.folders import remove
from pipeline.workspace.listing import CACHE_ENDINGS, CACHES, as_checked_out, find, make_readable, scan
from pipeline.workspace.spares import Spares

Source = tuple[Path, str]
"""A project's git directory, and the commit that the work starts from."""
Signature = tuple[int, ...]

GIT_BOUNDS = Bounds(seconds=600, keep=256 * MB)
GITLINK = "160000"
# Git is particular about its own files, and about their other spellings on Windows and macOS.
LIKE_GITS_OWN = re.compile(r"\.git(?!hub/|ignore$)|~\d|[\u200c-\u206f\ufeff]", re.IGNORECASE)
CONFIG = """\
[core]
    bare = false
    quotePath = false
    logAllRefUpdates = false
    protectNTFS = false
[user]
    name = Sansheng
    email = sansheng@localhost
[gc]
    auto = 0
[maintenance]
    auto = false
[diff]
    ignoreSubmodules = dirty
"""
# These outrank any .gitattributes, so no filter runs and no change can be hidden from a diff.
ATTRIBUTES = "* -filter -ident -working-tree-encoding !diff !merge !conflict-marker-size\n"
VERBATIM = ATTRIBUTES + "* -text\n"
# A project's rules for line ends hold, or its owner's git would take the merged files for changed.
IN_A_PROJECT = ATTRIBUTES + f"/{FOLDER}** -text\n"
# Moving a spare's files renews their change times, which `Spares` has compared already.
CHECK_OUT = 'git -c core.trustCtime=false read-tree --reset -u "$1"; git ls-files -sz'
COMMIT = """\
[ ! -s "$GIT_DIR/removed" ] || git update-index -z --force-remove --stdin <"$GIT_DIR/removed"
[ ! -s "$GIT_DIR/added" ] || git update-index -z --add --remove --replace --stdin <"$GIT_DIR/added"
tree=$(git write-tree)
if [ -n "$1" ] && [ "$tree" = "$(git rev-parse "$1^{tree}")" ]; then echo "$1"
else git commit-tree "$tree" ${1:+-p "$1"}; fi
"""
# The check that the host will make. A commit that fails it there would spoil every later one.
VET = """\
{ echo "$1"; [ -z "$2" ] || echo "^$2"; } | git pack-objects -q --revs --stdout >"$GIT_DIR/vetted"
git index-pack --stdin --strict <"$GIT_DIR/vetted"
"""
MERGE = """\
git checkout-index --all --force --index
if ! git merge --quiet --allow-unrelated-histories -m "$2" "$1" >&2; then
    [ -f "$GIT_DIR/MERGE_HEAD" ] || exit 1
    git diff --name-only -z --diff-filter=U >"$GIT_DIR/conflicts"
    git update-index -z --add --remove --replace --stdin <"$GIT_DIR/conflicts"
    git commit --quiet --allow-empty -m "$2" >&2
fi
git rev-parse HEAD
"""


class Clone:
    """The host decides which files are in the work, so git never looks into a nested repository."""

    def __init__(
        self, directory: SandboxDir, source: Source | None, file_mb: float, spares: Spares | None = None
    ) -> None:
        self._spares = spares
        self._file_mb = file_mb
        self._directory = directory
        self._source = source
        self._git = directory.folder / "git"
        self.branch = f"refs/heads/{directory.folder.name}"
        self.objects = [self._git / "objects", *([source[0].resolve() / "objects"] if source else [])]
        self.head: str | None = None
        self._tracked: set[str] = set()
        self._kept: set[str] = set()
        """In the work whatever .gitignore says."""
        self._submodules: tuple[str, ...] = ()
        self._filled: list[submodules.Submodule] = []
        self._in_submodules: dict[str, Signature] = {}
        self._seen: dict[str, Signature] = {}
        self._left_out: dict[str, Signature] = {}
        self._shown = False
        self._packs: list[Path] = []
        self._lay_out(self._git, self.objects[1:], self.branch)

    def script(self, script: str, *arguments: str, stdin: bytes = b"") -> bytes:
        """Run shell lines of ours in the sandbox, with our git directory. One call starts one sandbox."""
        directory = self._directory
        unpack = "".join(
            f'git index-pack --stdin --fix-thin <"$GIT_DIR/{pack.name}" >/dev/null\n' for pack in self._packs
        )
        env = {"GIT_DIR": str(self._git), "GIT_WORK_TREE": str(directory.work), "HOME": str(self._git)}
        view = directory.bare_view({**env, "TMPDIR": str(self._git)}, self.objects[1:], [self._git])
        argv = ["/bin/sh", "-ec", unpack + script, "git", *arguments]
        done = execute(
            directory.sandbox, view, argv, GIT_BOUNDS, directory.stop, stdin=stdin, errors_apart=True
        )
        if done.exit_code != 0:
            raise WorkspaceError(f"git failed: {done.cut_off or done.errors.text(1000).strip()}")
        if done.output.dropped:
            raise WorkspaceError("The work is too large to handle. Delete its largest files.")
        while self._packs:
            self._packs.pop().unlink()
        return bytes(done.output.data)

    def receive(self, pack: bytes) -> None:
        """Objects for the next script to take in."""
        self._packs.append(self._git / f"{len(self._packs)}.pack")
        self._packs[-1].write_bytes(pack)

    def check_out(self, commit: str) -> None:
        """Fill the work folder, which is empty."""
        rows = self._check_out_over_spare(commit) or split_names(self.script(CHECK_OUT, commit))
        self._adopt(rows)
        files = as_checked_out(self._directory.work, self._tracked)
        self._seen = {path: _signature(entry) for path, entry in files.items()}
        if self._spares:
            gitlinks = [folder.rstrip("/") for folder in self._submodules]
            self._spares.record(self._git / "index", files, gitlinks, _attributes(rows))
        if self._source and self._submodules:
            self._filled = submodules.fill(*self._source, self._directory.work)
            self._in_submodules = self._submodule_files()
        self._move(commit)

    def _check_out_over_spare(self, commit: str) -> list[str] | None:
        """The index's rows. None if no spare would serve, and the work folder is still empty."""
        work, index = self._directory.work, self._git / "index"
        if self._spares is None or (attributes := self._spares.take(index)) is None:
            return None
        # If the fault is not the spare's, the plain checkout will raise it.
        with suppress(WorkspaceError):
            rows = split_names(self.script(CHECK_OUT, commit))
            if _attributes(rows) == attributes:
                return rows
        remove(work)
        work.mkdir()
        index.unlink()
        return None

    def keep(self, path: str) -> None:
        self._kept.add(path)

    def holds(self, path: str) -> bool:
        return path in self._tracked

    def lost(self, written: Iterable[str]) -> set[str]:
        """Those of these files that are here but not in `head`, and all that were written in a submodule."""
        work = self._directory.work
        inside = {path for path, _ in self._submodule_files().items() - self._in_submodules.items()}
        return inside | {path for path in written if path not in self._tracked and find(work, path)}

    def _submodule_files(self) -> dict[str, Signature]:
        scans = (scan(self._directory.work, folder.rstrip("/")) for folder in self._submodules)
        return {path: _signature(entry) for files in scans for path, entry in files.items()}

    def untracked(self) -> list[str]:
        return sorted(self._files(but=self._tracked))

    def leave_out(self, paths: Iterable[str]) -> None:
        """These files and folders are no part of the work, for as long as they stay unchanged."""
        tops = tuple(f"{path}/" for path in paths)
        files = self._files(but=self._tracked) if tops else {}
        self._left_out |= {
            path: _signature(entry) for path, entry in files.items() if f"{path}/".startswith(tops)
        }

    def commit(self, message: str) -> None:
        """Move `head` to a commit of the files as they are, unless it is one already."""
        files = self._files()
        now = {path: _signature(entry) for path, entry in files.items()}
        changed = {path for path in now.keys() | self._seen.keys() if now.get(path) != self._seen.get(path)}
        new_rules = any(path.rpartition("/")[2] == ".gitignore" for path in changed)
        doubtful = (set(now) if new_rules else (changed & now.keys()) - self._tracked) - self._kept
        ignored = self._ignored(doubtful)
        added = ((changed & now.keys()) | (doubtful - self._tracked)) - ignored
        removed = (self._tracked - now.keys()) | (self._tracked & ignored)
        if added or removed or self.head is None:
            self._admit({path: files[path] for path in added})
            (self._git / "added").write_bytes(_joined(added))
            (self._git / "removed").write_bytes(_joined(removed))
            commit = self._commit_on(self.head or "", message)
            self._tracked = (self._tracked - removed) | added
            self._vet(commit, added)
            self._move(commit)
        self._seen = now

    def squash(self, onto: str | None, message: str) -> None:
        """Replace the commits after `onto` with one."""
        self._move(self._commit_on(onto or "", message))

    def merge(self, commit: str, message: str) -> list[str]:
        conflicts = self._git / "conflicts"
        conflicts.write_bytes(b"")
        # Git would refuse to merge into a file that was committed with other line ends than the rules ask.
        (self._git / "info/attributes").write_text(VERBATIM)
        head, _, index = self.script(MERGE + "git ls-files -sz", commit, message).partition(b"\n")
        self._adopt(split_names(index))
        self._seen = {path: _signature(entry) for path, entry in self._files().items()}
        self._move(head.decode())
        return [clean(path) for path in split_names(conflicts.read_bytes())]

    def bundle(self, without: Iterable[str]) -> bytes:
        """The history of `head`, but for that of these commits."""
        return self.script('exec git bundle create -q - "$@"', self.branch, *(f"^{each}" for each in without))

    def largest(self, count: int) -> list[str]:
        sizes = {path: entry.st_size for path, entry in self._files().items() if path in self._tracked}
        return [clean(path) for path in sorted(sizes, key=sizes.__getitem__, reverse=True)[:count]]

    def show_git(self) -> None:
        """Before the first command, give the work a `.git` of its own. Nothing of ours ever reads it."""
        if self._shown:
            return
        self._shown = True
        decoy = self._directory.work / ".git"
        self._lay_out(decoy, self.objects, "refs/heads/main")
        # Or a build's `git submodule update --init` would fail on folders that are full already.
        names = (each.name.replace("\\", "\\\\").replace('"', '\\"') for each in self._filled)
        skipped = "".join(f'[submodule "{name}"]\n    update = none\n' for name in names)
        (decoy / "config").write_text(CONFIG + skipped)
        (decoy / "info/exclude").write_text("\n".join([*CACHES, *(f"*{end}" for end in CACHE_ENDINGS)]))
        if self.head:
            (decoy / "refs/heads/main").write_text(f"{self.head}\n")
            with suppress(FileNotFoundError):
                shutil.copy2(self._git / "index", decoy / "index")

    def _lay_out(self, git: Path, alternates: list[Path], branch: str) -> None:
        for name in ("objects/info", "objects/pack", "refs/heads", "info", "hooks"):
            (git / name).mkdir(parents=True)
        (git / "HEAD").write_text(f"ref: {branch}\n")
        (git / "config").write_text(CONFIG)
        (git / "info/attributes").write_text(IN_A_PROJECT if self._source else VERBATIM)
        (git / "objects/info/alternates").write_text("".join(f"{path}\n" for path in alternates))
        if self._source and (shallow := self._source[0] / "shallow").exists():
            shutil.copyfile(shallow, git / "shallow")

    def _commit_on(self, parent: str, message: str) -> str:
        text = message.replace("\0", "").encode(errors="replace") + b"\n"
        return self.script(COMMIT, parent, stdin=text).decode().strip()

    def _vet(self, commit: str, added: set[str]) -> None:
        if suspects := sorted(map(clean, filter(LIKE_GITS_OWN.search, added))):
            try:
                self.script(VET, commit, self.head or "")
            except WorkspaceError as error:
                raise WorkspaceError(
                    f"The work cannot be saved: git refuses {' or '.join(suspects[:10])}. "
                    f"Rename, mend or delete it.\n{error}"
                ) from error

    def _move(self, commit: str) -> None:
        self.head = commit
        (self._git / self.branch).write_text(f"{commit}\n")

    def _adopt(self, rows: list[str]) -> None:
        """Take the rows of `ls-files -sz` as the truth about the files that are there now."""
        self._submodules = tuple(row.partition("\t")[2] + "/" for row in rows if row.startswith(GITLINK))
        self._tracked = {row.partition("\t")[2] for row in rows if not row.startswith(GITLINK)}
        self._kept |= self._tracked

    def _files(self, but: Set[str] = frozenset()) -> dict[str, os.stat_result]:
        files = scan(self._directory.work, but=but)
        for path in (self._kept | self._tracked).difference(but, files):
            if entry := find(self._directory.work, path):
                files[path] = entry
        return {
            path: entry
            for path, entry in files.items()
            if not path.startswith(self._submodules) and self._left_out.get(path) != _signature(entry)
        }

    def _ignored(self, paths: set[str]) -> set[str]:
        if not paths or not any(
            path.rpartition("/")[2] == ".gitignore" for path in paths | self._seen.keys()
        ):
            return set()
        # "./" keeps a name that starts with a colon from being read as a pattern.
        names = _joined(f"./{path}" for path in paths)
        found = self.script("git check-ignore --no-index -z --stdin || [ $? = 1 ]", stdin=names)
        return {path.removeprefix("./") for path in split_names(found)}

    def _admit(self, files: dict[str, os.stat_result]) -> None:
        limit = self._file_mb
        if large := sorted(clean(path) for path, entry in files.items() if entry.st_size > limit * MB):
            raise WorkspaceError(
                f"The work cannot be saved: a file may hold {limit:g} MB, and these hold more: "
                f"{', '.join(large[:10])}. Shrink them, delete them, or list them in .gitignore."
            )
        for path, entry in files.items():
            if stat.S_ISREG(entry.st_mode) and not entry.st_mode & stat.S_IRUSR:
                make_readable(self._directory.work, path)


def split_names(output: bytes) -> list[str]:
    return [name for name in os.fsdecode(output).split("\0") if name]


def _attributes(rows: list[str]) -> list[str]:
    return [row for row in rows if row.endswith(".gitattributes")]


def _joined(paths: Iterable[str]) -> bytes:
    return b"".join(os.fsencode(path) + b"\0" for path in sorted(paths))


def _signature(entry: os.stat_result) -> Signature:
    return entry.st_ino, entry.st_size, entry.st_mode, entry.st_mtime_ns, entry.st_ctime_ns
