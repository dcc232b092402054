"""Diffs, as people and models read them."""

import re
from bisect import bisect
from itertools import accumulate

from config.decoding import decode, is_text
from config.loading import secrets
from config.logs import conceal, redact
from config.masking import mask
from config.settings import Settings
from config.text import cut
from pipeline.workspace.scratch_repo import ScratchRepo, differing
from pipeline.workspace.text_file import foreign_encoding

DIFF_CHARS = 60_000
DIFFSTAT_FILES = 40
LEAST_SHARE = 400
SHORT_LINES = 40
SHORT_CHARS = 1800
HEADER_NOISE = ("index ", "diff --git ", "new file mode 100644", "deleted file mode")
# A hunk may show a private key's body without its header, or with a minus before each line.
KEY_BODY = re.compile(r"""(?m)^([-+ ]|@@ .*? @@ )[ \t"']*[A-Za-z0-9+/]{16,}=*(?:\\[rn]|[ \t\r"',+\\])*$""")
KEY_FILE = re.compile(r"PRIVATE KEY(?: BLOCK)?-----|\A.*(?:\.pem|\.key|/id_[a-z0-9]+)\n")
# Git shows a larger file as binary, and never loads it.
DIFFED_BYTES = 2**20
SMALL_FILES = {
    "GIT_CONFIG_COUNT": "1",
    "GIT_CONFIG_KEY_0": "core.bigFileThreshold",
    "GIT_CONFIG_VALUE_0": str(DIFFED_BYTES),
}


def whole_diff(repo: ScratchRepo, old: str, new: str) -> str:
    """With known keys masked."""
    trees = _as_utf8(repo, old, new)
    whole = repo.git("diff-tree", "-r", "-p", "-M", *trees, env=SMALL_FILES).decode(errors="replace")
    return "".join(
        mask(KEY_BODY.sub(r"\1…[masked]", file) if KEY_FILE.search(file) else file) for file in _files(whole)
    )


def _as_utf8(repo: ScratchRepo, old: str, new: str) -> list[str]:
    """The two trees with their differing text files in UTF-8, since git compares and prints bytes.

    Where a file's encoding has changed, a first line on each side says so, or the change would not show.
    """
    trees = repo.listing(old), repo.listing(new)
    changed = {path: [tree[path] for tree in trees if path in tree] for path in differing(*trees)}
    small = {path: sides for path, sides in changed.items() if all(e.size <= DIFFED_BYTES for e in sides)}
    contents = repo.read(entry for sides in small.values() for entry in sides)
    codecs = {id: foreign_encoding(data) for id, data in contents.items() if is_text(data)}
    foreign = [path for path, sides in small.items() if any(codecs.get(entry.id) for entry in sides)]
    for path in foreign:
        converted = len({codecs.get(entry.id) for entry in small[path]}) > 1
        for tree in trees:
            if (entry := tree.get(path)) and entry.id in codecs:
                heading = f"[Saved as {codecs[entry.id] or 'utf-8'}]\n" if converted else ""
                tree[path] = repo.add((heading + decode(contents[entry.id]).text).encode(), entry.mode)
    return [repo.write(tree) for tree in trees] if foreign else [old, new]


def _files(diff: str) -> list[str]:
    return re.split(r"(?m)^(?=diff --git )", diff)


def diff(repo: ScratchRepo, old: str, new: str) -> str:
    """Cut so that a long file cannot crowd out the others, and with known keys masked."""
    files = _files(whole_diff(repo, old, new))
    room = DIFF_CHARS
    for left, index in zip(
        range(len(files), 0, -1), sorted(range(len(files)), key=lambda i: len(files[i])), strict=True
    ):
        files[index] = _cut_file(files[index], max(room // left, LEAST_SHARE))
        room -= len(files[index])
    if room >= 0:
        return "".join(files)
    fitting = bisect(list(accumulate(map(len, files))), DIFF_CHARS - LEAST_SHARE)
    return "".join(files[:fitting]) + f"[… {len(files) - fitting} more files cut …]\n"


def _cut_file(file: str, limit: int) -> str:
    """The gap gives the file's whole count of lines, which the board shows."""
    if len(file) <= limit:
        return file
    hunks = file.partition("\n@@")[2]
    added, removed = hunks.count("\n+"), hunks.count("\n-")
    return cut(file, limit, f"\n[… {{}} characters cut; in all +{added} -{removed} lines …]\n")


def diffstat(repo: ScratchRepo, old: str, new: str) -> str:
    stat = repo.git("diff-tree", "-r", "-M", f"--stat=60,40,{DIFFSTAT_FILES}", old, new)
    return stat.decode(errors="replace").rstrip()


def for_chat(diff: str, settings: Settings) -> str:
    """Without Sansheng's own secrets either, or anything else that the log would hide."""
    conceal(secrets(settings))
    return redact(diff)


def short_diff(diff: str, settings: Settings) -> str:
    """The diff with one heading for each file, if that fits a phone. Otherwise empty."""
    if len(diff) > 4 * SHORT_CHARS:
        return ""
    shown = ""
    for file in _files(for_chat(diff, settings)):
        header, marker, hunks = file.partition("\n@@")
        # With no hunk, as for a binary file, only git's first line names it.
        noise = HEADER_NOISE if marker else "index "
        lines = [line for line in header.split("\n") if not line.startswith(noise)]
        if marker and not any(line.startswith("+++ /dev/null") for line in lines):
            lines = [line for line in lines if not line.startswith("--- ")]
        shown += "\n".join(lines) + marker + hunks
    return shown.rstrip("\n") if len(shown) <= SHORT_CHARS and shown.count("\n") <= SHORT_LINES else ""
