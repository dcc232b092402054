"""The globs that fence a subtask (rules D2, F3).

`*` and `?` stay inside one folder, `**` crosses folders, and a folder's name covers all that is in it.
"""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import cache

Parts = tuple[str, ...]

# Neither a version such as v1.2, nor conf.d, nor .github.
FILE_NAME = re.compile(r"\.*[^.].*\.(?!d$|x$)[^\d.][^.]*")


def allows(globs: Iterable[str], path: str) -> bool:
    parts = tuple(path.split("/"))
    return any(_meet(_parts(glob), parts, literal=True) for glob in globs)


def overlap(some: Iterable[str], others: Iterable[str]) -> tuple[str, str] | None:
    """Two globs that could name the same file, if there are any."""
    others = list(others)
    return next(((a, b) for a in some for b in others if _meet(_parts(a), _parts(b), literal=False)), None)


def escapes(glob: str) -> bool:
    return not glob.strip() or glob.strip().startswith(("/", "~")) or ".." in _parts(glob)


def _parts(glob: str) -> Parts:
    parts = tuple(part for part in glob.strip().split("/") if part not in ("", "."))
    return (*parts, "**") if glob.strip().endswith("/") else parts


@cache
def _meet(glob: Parts, other: Parts, literal: bool) -> bool:
    if not glob or not other:
        # What is left of one lies inside the folder that the other names.
        return not glob or not literal or set(glob) == {"**"}
    if glob[0] == "**":
        return _meet(glob[1:], other, literal) or _inside(glob, other, literal)
    if other[0] == "**" and not literal:
        return _meet(other, glob, literal)
    if not _names_meet(glob[0], other[0], literal):
        return False
    if not literal and (len(glob) == 1) != (len(other) == 1):
        last, folder = (glob[0], other[0]) if len(glob) == 1 else (other[0], glob[0])
        # Only a bare `*` says nothing of the folder's name, and so leaves `a.py` a file.
        return folder != "*" or _may_be_folder(last)
    return _meet(glob[1:], other[1:], literal)


def _inside(glob: Parts, other: Parts, literal: bool) -> bool:
    """Whether the glob, which starts with `**`, can match below the other's first name."""
    if len(other) > 1:
        return _meet(glob, other[1:], literal)
    return not literal and _may_be_folder(other[0])


def _may_be_folder(name: str) -> bool:
    return not FILE_NAME.fullmatch(name)


def _names_meet(a: str, b: str, literal: bool) -> bool:
    if a == b or fnmatchcase(b, a):
        return True
    if literal:
        return False
    (a_head, a_tail), (b_head, b_tail) = _ends(a), _ends(b)
    if a_head == a or b_head == b:
        return fnmatchcase(a, b)
    heads = a_head.startswith(b_head) or b_head.startswith(a_head)
    return heads and (a_tail.endswith(b_tail) or b_tail.endswith(a_tail))


def _ends(name: str) -> tuple[str, str]:
    """The fixed text before the first wildcard and after the last."""
    wild = [index for index, letter in enumerate(name) if letter in "*?[]"]
    return (name[: wild[0]], name[wild[-1] + 1 :]) if wild else (name, name)
