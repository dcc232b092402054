"""The files of a project's submodules, fetched on the host and kept beside its mirror.

Only the owner's commit says where they come from, so no work can make the host fetch anything.
"""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel, TypeAdapter

from pipeline.projects.shell import HostShell, ProjectError
from pipeline.projects.sources import ADDRESS, is_url

FETCH_LIMIT_S = 180
DEEPEST = 5
NO_CONFIG = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


class Submodule(BaseModel):
    name: str
    path: str
    """From the top of the project."""
    commit: str
    problem: str = ""
    """Why it could not be fetched."""


LISTING = TypeAdapter(list[Submodule])


def listed(mirror: Path, commit: str) -> list[Submodule] | None:
    """A commit's submodules, each before those inside it. None until this host has fetched them."""
    listing = mirror / "submodules" / f"{commit}.json"
    return LISTING.validate_json(listing.read_bytes()) if listing.exists() else None


def fill(mirror: Path, commit: str, work: Path) -> list[Submodule]:
    """Copy each submodule's read-only files into its empty folder in a fresh checkout. Returns those."""
    filled = []
    for each in listed(mirror, commit) or []:
        folder = work.resolve() / each.path
        if not each.problem and folder.resolve() == folder and folder.is_dir() and not any(folder.iterdir()):
            shutil.copytree(mirror / "submodules" / each.commit, folder, symlinks=True, dirs_exist_ok=True)
            filled.append(each)
    return filled


class Fetcher:
    """Fetches a commit's submodules, nested ones too. The caller holds the mirror's lock."""

    def __init__(self, host: HostShell, mirror: Path, source: str, checkout: Path | None) -> None:
        self._host, self._mirror, self._source, self._checkout = host, mirror, source, checkout
        self._folder = mirror / "submodules"
        self._objects = self._folder / "objects.git"

    def fetch(self, commit: str) -> None:
        """What cannot be fetched stays an empty folder, and is tried again on the next call."""
        known = listed(self._mirror, commit)
        if known is not None and not any(each.problem for each in known):
            return
        self._folder.mkdir(exist_ok=True)
        found = list(self._walk(self._mirror, commit, None, "", DEEPEST))
        if self._host.stop.is_set():
            raise self._host.error("repo.cut_off", transient=True)
        draft = self._folder / "draft.json"
        draft.write_bytes(LISTING.dump_json(found))
        draft.replace(self._folder / f"{commit}.json")

    def _walk(self, repo: Path, commit: str, url: str | None, prefix: str, depth: int) -> Iterator[Submodule]:
        for name, settings in self._declared(repo, commit).items():
            path = settings.get("path", "").strip("/")
            row = self._host.try_git(repo, "ls-tree", "-z", commit, "--", f":(literal){path}").text.split()
            if not path or row[1:2] != ["commit"]:
                continue
            submodule = Submodule(name=name, path=prefix + path, commit=row[2])
            address = _resolved(settings.get("url", ""), url or self._origin())
            try:
                self._export(submodule, address)
            except ProjectError as error:
                submodule.problem = str(error)
            yield submodule
            if depth and not submodule.problem:
                yield from self._walk(
                    self._objects, submodule.commit, address, f"{submodule.path}/", depth - 1
                )

    def _declared(self, repo: Path, commit: str) -> dict[str, dict[str, str]]:
        blob = f"--blob={commit}:.gitmodules"
        rows = self._host.try_git(repo, "config", "--no-includes", blob, "--list", "-z").text.split("\0")
        declared: dict[str, dict[str, str]] = {}
        for key, _, value in (row.partition("\n") for row in rows if row.startswith("submodule.")):
            name, _, setting = key.removeprefix("submodule.").rpartition(".")
            declared.setdefault(name, {})[setting] = value
        return declared

    def _origin(self) -> str:
        """What a relative address starts from."""
        if self._checkout is None:
            return self._source
        return self._host.try_git(self._checkout, "config", "remote.origin.url").text or self._source

    def _export(self, submodule: Submodule, address: str) -> None:
        host, files = self._host, self._folder / submodule.commit
        if files.exists():
            return
        host.git(self._folder, "init", "--quiet", "--bare", "--template=", self._objects)
        # Left by a git that was killed.
        for stale in [*self._objects.glob("*.lock"), *self._objects.glob("refs/**/*.lock")]:
            stale.unlink()
        self._download(submodule, address)
        draft = self._folder / "draft"
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir()
        (self._objects / "index").unlink(missing_ok=True)
        where = {"GIT_DIR": str(self._objects), "GIT_WORK_TREE": str(draft)}
        host.git(draft, "read-tree", "--reset", "-u", submodule.commit, env=NO_CONFIG | where)
        for file in draft.rglob("*"):
            if not file.is_symlink() and file.is_file():
                file.chmod(file.stat().st_mode & 0o555)
        draft.rename(files)

    def _download(self, submodule: Submodule, address: str) -> None:
        """From the owner's own copy, which needs no network and may be ahead, or else from its address."""
        own = self._checkout / submodule.path if self._checkout else None
        if own and (own / ".git").exists() and not self._try_fetch(str(own), "--depth=1", submodule.commit):
            return
        if _is_local(address) and not _is_local(self._source):
            raise self._host.error("repo.local_submodule")
        if not (address.startswith("/") or is_url(address)):
            raise self._host.error("repo.submodule_address")
        cause = self._try_fetch(address, "--depth=1", submodule.commit)
        if "unadvertised" in cause or "shallow" in cause:
            # An older server gives only whole branches.
            cause = self._try_fetch(address, "--update-shallow", f"+refs/heads/*:refs/{submodule.commit}/*")
        if cause:
            raise ProjectError(cause)

    def _try_fetch(self, address: str, option: str, what: str) -> str:
        """Why it failed, if it did."""
        arguments = ("fetch", "--quiet", "--no-tags", "--no-recurse-submodules", option, "--", address, what)
        done = self._host.try_git(self._objects, *arguments, limit_s=FETCH_LIMIT_S)
        return "" if done.code == 0 else self._host.cause(done).partition("\n")[0] or "git fetch"


def _is_local(address: str) -> bool:
    return address.startswith("file:") or not ADDRESS.match(address)


def _resolved(url: str, parent: str) -> str:
    """As git reads `../lib.git`: from the address of the repository that holds it."""
    if not url.startswith(("./", "../")):
        return url
    parent, separator = parent.rstrip("/"), "/"
    while url.startswith(("./", "../")):
        step, _, url = url.partition("/")
        if step == "..":
            parent, separator, _ = parent.rpartition("/" if "/" in parent else ":")
    return parent + separator + url
