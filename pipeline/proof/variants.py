"""A piece of work taken apart into the change and its tests, and the trees that put them together anew."""

import re
from collections.abc import Callable, Collection, Iterable
from functools import cached_property

from config.text import clean
from pipeline.proof import file_roles, hollow
from pipeline.proof.changed_functions import only_changed_emptied
from pipeline.rules.paths import allows
from pipeline.workspace.dependency_files import is_manifest_or_lock
from pipeline.workspace.scratch_repo import EXECUTABLE, FILE, ScratchRepo, Tree, TreeEntry, differing, within

READ_BYTES = 50 << 20
WORD = re.compile(rb"\w+|[^\w\s]")
# Lines that change when a test is added beside them.
IMPORT = re.compile(rb"\s*(from|import|use|\.PHONY)\b|.*\brequire\(")


class Variants:
    def __init__(self, repo: ScratchRepo, start: Tree, work: Tree, test_command: str) -> None:
        self._repo = repo
        self._test_command = test_command
        self._contents: dict[str, bytes] = {}
        self.start, self.work = start, work
        self.changed = differing(start, work)

    @cached_property
    def tests(self) -> list[str]:
        """The changed files that are tests, or hold changed tests."""
        return [path for path in self.changed if self._owners_form[path] != self.work.get(path)]

    @cached_property
    def change(self) -> list[str]:
        """The other changed files. Manifests go with the dependencies, unless there is nothing else."""
        paths = [path for path in self.changed if self._changes_more_than_tests(path)]
        return [path for path in paths if not is_manifest_or_lock(path)] or paths

    @cached_property
    def altered_tests(self) -> list[str]:
        """Those of `tests` from which something was taken, as against only added."""
        return [path for path in self.tests if path in self.start and not self._only_grew(path)]

    @property
    def has_tests_in_new_code(self) -> bool:
        """Such tests cannot be run without the change."""
        return any(path not in self.start and path in self.change for path in self.tests)

    def with_owners_tests(self, but: Iterable[str] = ()) -> Tree:
        """The change, under the tests as the owner had them, except for those that match the globs."""
        return _laid_over(
            self.work, {p: self._owners_form[p] for p in self.tests if not allows(but, clean(p))}
        )

    @cached_property
    def without_change(self) -> Tree:
        """The starting files, with the work's tests and dependencies."""
        return self.without(self.change)

    def without(self, paths: Iterable[str]) -> Tree:
        """The work, with the change to these files undone."""
        return _laid_over(self.work, {path: self._mixed(path, self.start, self.work) for path in paths})

    def blanked(self, paths: Collection[str]) -> Tree:
        """If the change only removes files, they come back blank."""
        return self._hollowed(paths, hollow.blanked, self.work if self.work.keys() & paths else self.start)

    def emptied(self, paths: Collection[str]) -> Tree | None:
        """None if the files hold no function. Raises `CannotHollow`."""
        tree = self._hollowed(paths, hollow.emptied, self.work)
        return None if tree == self.work else tree

    def changed_functions_emptied(self, paths: Collection[str]) -> Tree | None:
        """As `emptied`, but functions that the work left alone go on working, unless it left them all so."""
        whole = self.emptied(paths)
        if whole is None:
            return None
        parts = {
            path: only_changed_emptied(
                path, *(self._read(t.get(path)) for t in (self.start, self.work, whole))
            )
            for path in differing(self.work, whole)
        }
        made = {path: self._entry(whole[path], data) for path, data in parts.items() if data is not None}
        return self.work | made if made else whole

    def _hollowed(self, paths: Collection[str], how: Callable[[str, bytes], bytes], source: Tree) -> Tree:
        files = {
            path: source[path] for path in paths if path in source and source[path].mode in (FILE, EXECUTABLE)
        }
        if too_big := files.keys() - within(files, READ_BYTES).keys():
            raise hollow.CannotHollow(min(too_big))
        self._load(files.values())
        made = {path: (entry, how(path, self._contents[entry.id])) for path, entry in files.items()}
        return self.work | {path: self._entry(like, data) for path, (like, data) in made.items()}

    @cached_property
    def _owners_form(self) -> dict[str, TreeEntry | None]:
        return {path: self._mixed(path, self.work, self.start) for path in self.changed}

    def _changes_more_than_tests(self, path: str) -> bool:
        if self.is_test(path) or not file_roles.holds_both(path) or path not in self.start:
            return not self.is_test(path)
        # Moving tests from one version to the other shifts white space.
        return self._read(self._owners_form[path]).split() != self._read(self.start[path]).split()

    def _mixed(self, path: str, change: Tree, tests: Tree) -> TreeEntry | None:
        """The file with its change from one tree and its tests from the other."""
        if self.is_test(path):
            return tests.get(path)
        host = change.get(path)
        if host is None or host.mode not in (FILE, EXECUTABLE) or not file_roles.holds_both(path):
            return host
        return self._entry(
            host, file_roles.with_tests_of(path, self._read(host), self._read(tests.get(path)))
        )

    def is_test(self, path: str) -> bool:
        if file_roles.belongs_to_tests(path, self.start):
            return True
        return bool(self._test_command) and path in self._drivers

    @cached_property
    def _drivers(self) -> set[str]:
        def named_in(tree: Tree) -> set[str]:
            makefile, package_json = (self._read(tree.get(name)) for name in ("Makefile", "package.json"))
            return file_roles.drivers(self._test_command, makefile, package_json)

        found = named_in(self.start) | (named_in(self.work) - self.start.keys())
        # A program that is all there is tests itself.
        others = (path for path in self.work if path not in found and not file_roles.PROSE.search(path))
        return found if any(not file_roles.belongs_to_tests(path, ()) for path in others) else set()

    def _only_grew(self, path: str) -> bool:
        now = iter(self._read(self.work.get(path)).splitlines())
        before = filter(bytes.strip, self._read(self._owners_form[path]).splitlines())
        kept = (line for line in before if not IMPORT.match(line))
        return path in self.work and all(any(_is_kept(old, new) for new in now) for old in kept)

    def _entry(self, like: TreeEntry, data: bytes) -> TreeEntry:
        if data == self._contents[like.id]:
            return like
        entry = self._repo.add(data, like.mode)
        self._contents[entry.id] = data
        return entry

    def _read(self, entry: TreeEntry | None) -> bytes:
        if entry is None:
            return b""
        self._load([entry])
        return self._contents[entry.id]

    def _load(self, entries: Iterable[TreeEntry]) -> None:
        self._contents |= self._repo.read(entry for entry in entries if entry.id not in self._contents)


def _is_kept(old: bytes, new: bytes) -> bool:
    """Whether it is the same line, but for white space and for further items in a list."""
    was, now = (b" ".join(WORD.findall(line)).removesuffix(b" ,") for line in (old, new))
    head = was.removesuffix(b" )").removesuffix(b" ]")
    return was == now or (now.startswith(head + b" ,") and now.endswith(was[len(head) :]))


def _laid_over(tree: Tree, files: dict[str, TreeEntry | None]) -> Tree:
    return {path: entry for path, entry in {**tree, **files}.items() if entry}
