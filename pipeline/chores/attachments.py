"""Where the emperor's files stand in an edict's tree."""

import re
from collections.abc import Iterable
from itertools import count
from pathlib import PurePosixPath

from storage.records.edict import Edict

FOLDER = ".sansheng/"
"""Holds a project edict's attachments. It is left out of the branch and the patch."""
LONGEST_NAME_BYTES = 200


def attachment_paths(edict: Edict) -> list[str]:
    """The path of each of `edict.attachments + edict.late_files`. No two are alike."""
    paths: list[str] = []
    for file in edict.attachments + edict.late_files:
        paths.append(free_name(place(edict, file.name), paths))
    return paths


def place(edict: Edict, name: str) -> str:
    """Where a file of this name belongs, if the place is free."""
    plain = PurePosixPath(
        re.sub(r"[\x00-\x1f\\]", "_", name).strip().rpartition("/")[2].rstrip(". ") or "file"
    )
    suffix = plain.suffix if len(plain.suffix) <= 10 else ""
    stem = plain.name.removesuffix(suffix).encode()[:LONGEST_NAME_BYTES].decode(errors="ignore")
    # Git refuses some of these names, and obeys the others.
    stem = re.sub(r"^(?:\.git|(?=git~))", lambda match: "_" + match[0][1:], stem, flags=re.IGNORECASE)
    return (FOLDER if edict.project else "") + stem + suffix


def free_name(path: str, taken: Iterable[str]) -> str:
    """The path, numbered if it is taken. Case is ignored, as it is on some file systems."""
    used = {name.casefold() for name in taken}
    wanted = PurePosixPath(path)
    names = (path if n == 1 else str(wanted.with_name(f"{wanted.stem}-{n}{wanted.suffix}")) for n in count(1))
    return next(name for name in names if name.casefold() not in used)
