"""Finds the packages in a setup's `vendor` folder that clones can share by a link, as in `node_modules`."""

import os
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from uuid import uuid4

FOLDER_NAMES = ("vendor", "third_party", "bower_components")
LEAST_FILES = 2000
"""Fewer are copied, and so stay writable."""
REWRITTEN_UP_TO = 256 * 1024
BUILT_IN_PLACE = (".o", ".a")


def shared_packages(setup: Path, vendor: Path) -> set[str]:
    """The names of those folders. The answer is kept beside `setup`, whose files never change."""
    kept = setup.with_name(f"shared-{sha256(os.fsencode(vendor)).hexdigest()[:16]}")
    with suppress(FileNotFoundError):
        return set(os.fsdecode(kept.read_bytes()).split("\0"))
    names = _survey(setup, vendor)
    draft = kept.with_suffix(f".{uuid4().hex}")
    draft.write_bytes(os.fsencode("\0".join(names)))
    draft.replace(kept)
    return names


def _survey(setup: Path, vendor: Path) -> set[str]:
    # PHP follows links, so Composer's packages would find the setup's autoloader, and through it the
    # owner's code in place of the work.
    if os.path.lexists(vendor / "autoload.php"):
        return set()
    folders = (each for each in vendor.iterdir() if not each.is_symlink() and each.is_dir())
    packages = {folder.name: list(_files(str(folder))) for folder in folders}
    if sum(map(len, packages.values())) < LEAST_FILES:
        return set()
    return {
        name
        for name, files in packages.items()
        if not any(_belongs_to_its_clone(file, setup, vendor) for file in files)
    }


def _files(top: str) -> Iterator[os.DirEntry[str]]:
    folders = [top]
    while folders:
        for entry in list(os.scandir(folders.pop())):
            if entry.is_dir(follow_symlinks=False):
                folders.append(entry.path)
            else:
                yield entry


def _belongs_to_its_clone(file: os.DirEntry[str], setup: Path, vendor: Path) -> bool:
    """Whether it leads to the project's own files, or a build may want to replace it."""
    if file.is_symlink():
        leads_to = Path(os.path.realpath(file))
        return leads_to.is_relative_to(setup) and not leads_to.is_relative_to(vendor)
    if file.name.endswith(BUILT_IN_PLACE):
        return True
    if not file.is_file() or file.stat().st_size > REWRITTEN_UP_TO:
        return False
    data = Path(file).read_bytes()
    return os.fsencode(setup) in data and b"\0" not in data
