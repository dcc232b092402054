"""The paths that files attached in the chat get among an edict's files."""

import re
from collections.abc import Iterable
from itertools import count
from pathlib import PurePosixPath

from config.text import safe_name
from storage.records.edict import Edict

FOLDER = ".sansheng/"
"""Holds a project edict's attachments. It is left out of the branch and the patch."""


def attachment_paths(edict: Edict) -> list[str]:
    """The path of each of `edict.attachments + edict.late_files`. No two are alike."""
    paths: list[str] = []
    for file in edict.attachments + edict.late_files:
        # Git refuses some of these names, and obeys the others.
        name = re.sub(r"(?i)^(?:\.git|(?=git~))", lambda match: "_" + match[0][1:], safe_name(file.name))
        paths.append(free_name((FOLDER if edict.project else "") + name, paths))
    return paths


def free_name(path: str, taken: Iterable[str]) -> str:
    """The path, numbered if it is taken. Case is ignored, as it is on some file systems."""
    used = {name.casefold() for name in taken}
    wanted = PurePosixPath(path)
    names = (path if n == 1 else str(wanted.with_name(f"{wanted.stem}-{n}{wanted.suffix}")) for n in count(1))
    return next(name for name in names if name.casefold() not in used)
