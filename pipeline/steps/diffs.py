"""Diffs, as people and models read them."""

import re

from config.text import cut
from pipeline.scanners.keys import mask
from pipeline.workspace.scratch_repo import ScratchRepo

DIFF_CHARS = 60_000
DIFFSTAT_FILES = 40
LEAST_SHARE = 400
# Git shows a larger file as binary, and never loads it.
SMALL_FILES = {
    "GIT_CONFIG_COUNT": "1",
    "GIT_CONFIG_KEY_0": "core.bigFileThreshold",
    "GIT_CONFIG_VALUE_0": "1m",
}


def diff(repo: ScratchRepo, old: str, new: str) -> str:
    """Cut so that a long file cannot crowd out the others, and with known keys masked."""
    whole = repo.git("diff-tree", "-r", "-p", "-M", old, new, env=SMALL_FILES).decode(errors="replace")
    files = re.split(r"(?m)^(?=diff --git )", whole)
    room = DIFF_CHARS
    for left, index in zip(
        range(len(files), 0, -1), sorted(range(len(files)), key=lambda i: len(files[i])), strict=True
    ):
        files[index] = cut(files[index], max(room // left, LEAST_SHARE))
        room -= len(files[index])
    return cut(mask("".join(files)), DIFF_CHARS)


def diffstat(repo: ScratchRepo, old: str, new: str) -> str:
    stat = repo.git("diff-tree", "-r", "-M", f"--stat=60,40,{DIFFSTAT_FILES}", old, new)
    return stat.decode(errors="replace").rstrip()
