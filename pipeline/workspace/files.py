"""Reads, writes, lists and searches a clone's files from the host, never following a link out of it."""

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from pathlib import Path
from uuid import uuid4

from config.decoding import decode, is_text
from config.settings import Limits
from config.text import clean, cut
from pipeline.sandbox.directory import SandboxDir
from pipeline.sandbox.own_program import own_program
from pipeline.sandbox.process import MB, Bounds, execute
from pipeline.workspace import WorkspaceError
from pipeline.workspace.listing import scan
from pipeline.workspace.text_file import NUMBER_MARK, TextFile, split_lines

MAX_LISTED = 500
SEARCH_S = 10
NO_MATCH = "No line matches."


class Files:
    """Paths are relative to the clone's root. Every failure is a `WorkspaceError`."""

    def __init__(self, directory: SandboxDir, limits: Limits) -> None:
        self._directory = directory
        self._limits = limits

    def read(self, path: str, start: int = 1, lines: int | None = None, numbered: bool = False) -> str:
        """Text from line `start`. Past `limits.output_chars` it stops, and says where to go on."""
        every = self.read_bytes(path)
        if not is_text(every):
            raise WorkspaceError(f"{path} is binary ({len(every)} bytes). Examine it with a command.")
        rows = split_lines(decode(every).text)
        if not 1 <= start <= max(1, len(rows)) or (lines is not None and lines < 1):
            raise WorkspaceError(f"{path} has {len(rows)} lines, counted from 1. Ask for some of those.")
        shown: list[str] = []
        chars_left = self._limits.output_chars - 100
        for number, row in enumerate(rows[start - 1 :][:lines], start):
            text = (f"{number}{NUMBER_MARK}" if numbered else "") + row
            if shown and len(text) > chars_left:
                following = start + len(shown)
                return "".join(shown) + f"[{len(rows)} lines in all. Read on from line {following}.]"
            shown.append(cut(text, max(chars_left, 1)))
            chars_left -= len(text)
        return "".join(shown)

    def read_bytes(self, path: str) -> bytes:
        """A whole file of at most `limits.file_mb`."""
        with self._entry(path) as (folder, name):
            self._check(path, os.stat(name, dir_fd=folder, follow_symlinks=False))
            descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
            with os.fdopen(descriptor, "rb") as file:
                return file.read(int(self._limits.file_mb * MB)) or b""

    def holder(self, path: str) -> tuple[str, str]:
        """The file that a path names or runs through, such as an archive, and the rest of the path."""
        inside = Path(self.locate(path))
        with suppress(OSError):
            for parent in reversed(inside.parents):
                if (self._directory.work / parent).is_file():
                    return str(parent), str(inside.relative_to(parent))
        return path, ""

    def write(self, path: str, content: str) -> str:
        """Create or replace a file, and its folders. Returns its path from the root.

        A text file that is replaced keeps its encoding, byte order mark and line ends.
        """
        old = b""
        with suppress(WorkspaceError):
            old = self.read_bytes(path)
        return self.write_bytes(path, TextFile(path, old if is_text(old) else b"").rewrite(content))

    def write_bytes(self, path: str, data: bytes) -> str:
        self._check_size(path, len(data))
        with self._entry(path, create=True) as (folder, name):
            mode = 0o644
            with suppress(FileNotFoundError):
                old = os.stat(name, dir_fd=folder, follow_symlinks=False)
                if stat.S_ISDIR(old.st_mode):
                    raise WorkspaceError(f"{path} is a folder. Name a file in it.")
                mode |= old.st_mode & 0o111
            draft = f".{uuid4().hex}"
            descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=folder)
            with os.fdopen(descriptor, "wb") as file:
                file.write(data)
            os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
        return self.locate(path)

    def edit(self, path: str, old: str, new: str) -> str:
        """Replace the one place where `old` stands. Every other byte stays."""
        return self.write_bytes(path, TextFile(path, self.read_bytes(path)).replace(old, new))

    def edit_all(self, path: str, edits: Sequence[tuple[str, str]]) -> str:
        """Make each (old, new) edit on the result of those before it, or else none."""
        data = self.read_bytes(path)
        for number, (old, new) in enumerate(edits, 1):
            try:
                data = TextFile(path, data).replace(old, new)
            except WorkspaceError as error:
                raise WorkspaceError(
                    f"Edit {number} of {len(edits)} failed, so none was made. {error}"
                ) from error
        return self.write_bytes(path, data)

    def search(self, pattern: str, path: str = ".", glob: str | None = None) -> str:
        """`path:line:text` for each line of a text file that matches a Python regular expression."""
        names = [name for name, entry in self._under(path, glob) if stat.S_ISREG(entry.st_mode)]
        request = b"\0".join(
            [pattern.replace("\0", r"\x00").encode(errors="replace"), *map(os.fsencode, names)]
        )
        directory = self._directory
        bounds = Bounds(min(SEARCH_S, self._limits.command_s), keep=4 * self._limits.output_chars)
        view, argv = own_program(directory, "pipeline.workspace.searcher")
        done = execute(directory.sandbox, view, argv, bounds, directory.stop, stdin=request)
        found = done.output.text(self._limits.output_chars)
        if done.cut_off:
            raise WorkspaceError("The search took too long. Use a simpler pattern, or fewer files.")
        if done.exit_code:
            raise WorkspaceError(found.strip())
        return found or NO_MATCH

    def listing(self, path: str = ".", glob: str | None = None) -> str:
        """The files under a folder with their sizes, shallowest first if there are too many."""
        entries = self._under(path, glob)
        shown = sorted(sorted(entries, key=lambda entry: entry[0].count("/"))[:MAX_LISTED])
        rows = [
            f"{clean(name)} ({'link' if stat.S_ISLNK(entry.st_mode) else f'{entry.st_size} bytes'})"
            for name, entry in shown
        ]
        if len(entries) > len(shown):
            rows.append(f"[{len(entries) - len(shown)} more files. List one folder at a time.]")
        return cut("\n".join(rows), self._limits.output_chars) or "No files."

    def locate(self, path: str) -> str:
        """Where a path leads once links and `..` are followed, from the root. Check rights on this."""
        root = self._directory.work
        try:
            real = Path(os.path.realpath(root / path))
        except (ValueError, OSError) as error:
            raise WorkspaceError(f"{path!r} is not a valid path.") from error
        if not real.is_relative_to(root):
            raise WorkspaceError(f"{path} leads out of the workspace. Use a path inside it.")
        inside = real.relative_to(root)
        if ".git" in (part.lower() for part in inside.parts):
            raise WorkspaceError(f"{path} belongs to git, and is not part of the work.")
        return inside.as_posix()

    def _under(self, path: str, glob: str | None) -> list[tuple[str, os.stat_result]]:
        top = self.locate(path)
        with self._entry(path) as (folder, name):
            entry = os.stat(name, dir_fd=folder, follow_symlinks=False)
        found = scan(self._directory.work, top) if stat.S_ISDIR(entry.st_mode) else {top: entry}
        globs = [glob, f"*/{glob}", glob.replace("**/", "")] if glob else ["*"]
        return sorted(item for item in found.items() if any(fnmatchcase(item[0], each) for each in globs))

    @contextmanager
    def _entry(self, path: str, create: bool = False) -> Iterator[tuple[int, str]]:
        """The open folder and the name in it. No link is followed, so one planted just now fails."""
        *parents, name = self.locate(path).split("/")
        flags = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
        opened: list[int] = []
        try:
            opened.append(os.open(self._directory.work, flags))
            for parent in parents:
                if create:
                    with suppress(FileExistsError):
                        os.mkdir(parent, dir_fd=opened[-1])
                opened.append(os.open(parent, flags, dir_fd=opened[-1]))
            with suppress(FileNotFoundError):
                os.stat(name, dir_fd=opened[-1], follow_symlinks=False)  # Refuses a name that is too long.
            yield opened[-1], name
        except FileNotFoundError as error:
            raise WorkspaceError(f"{path} does not exist. List the files to see what does.") from error
        except OSError as error:
            raise WorkspaceError(f"{cut(path, 200)}: {error.strerror}.") from error
        finally:
            for descriptor in opened:
                os.close(descriptor)

    def _check(self, path: str, entry: os.stat_result) -> None:
        if stat.S_ISDIR(entry.st_mode):
            raise WorkspaceError(f"{path} is a folder. List it instead.")
        if not stat.S_ISREG(entry.st_mode):
            raise WorkspaceError(f"{path} is not a regular file.")
        self._check_size(path, entry.st_size)

    def _check_size(self, path: str, size: int) -> None:
        if size > self._limits.file_mb * MB:
            raise WorkspaceError(f"{path} is over the limit of {self._limits.file_mb:g} MB for one file.")
