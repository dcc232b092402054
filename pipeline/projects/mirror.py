"""This host's private copy of a project's history.

Local projects are mirrored too. Sandboxes then see only the project's branch, never the owner's other
branches or stashes, and the owner may rebase or prune while an edict runs.
"""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event

from config.loading import expand_home
from config.settings import Settings
from pipeline.projects import submodules
from pipeline.projects.shell import Exit, HostShell, ProjectError
from pipeline.projects.sources import checkout, is_url, without_credentials

CHECK_LIMIT_S = 20
REFUSALS = (
    b"Authentication failed",
    b"could not read Username",
    b"could not read Password",
    b"Permission denied",
    b"Host key verification failed",
    b"not found",
    b"does not appear to be a git repository",
    b"returned error: 403",
)


class Mirror:
    """A bare repository under the home folder. Nothing is ever pruned from it."""

    def __init__(self, settings: Settings, name: str, stop: Event | None = None) -> None:
        self.host = HostShell(settings, stop or Event())
        if name not in settings.projects:
            raise self.host.error("repo.unknown", name=name)
        self.name = name
        self.project = settings.projects[name]
        self.checkout = checkout(settings, name)
        self.source = str(self.checkout or self.project.repo)
        self.shown_source = without_credentials(self.source)
        self.branch = f"refs/heads/{self.project.branch}" if self.project.branch else "HEAD"
        digest = sha256(self.source.encode()).hexdigest()[:8]
        self.path = settings.home.absolute() / "projects" / f"{name}-{digest}.git"

    def head(self) -> str:
        """Fetch the project, and return its newest commit."""
        with self.locked():
            self._fetch(f"+{self.branch}:refs/heads/base")
            commit = self.host.git(self.path, "rev-parse", "refs/heads/base").text
            self._complete(commit)
            return commit

    def require(self, commit: str) -> None:
        if self._mark(commit).exists() or self.head() == commit:
            return
        with self.locked():
            if not self.resolve(commit):
                # The branch has been rewritten or switched since another host fetched it.
                self._fetch(f"{commit}:refs/bases/{commit}")
            self._complete(commit)

    def resolve(self, revision: str) -> str | None:
        return self.host.resolve(self.path, revision) if self.path.exists() else None

    def check(self) -> None:
        """Raise `ProjectError` unless the project can be fetched. Copies nothing."""
        self._check_source()
        done = self.host.try_git(
            Path("/"), "ls-remote", "--", self.source, self.branch, limit_s=CHECK_LIMIT_S
        )
        if done.code != 0:
            raise self._unreachable(done)
        if self.branch not in done.text.split():
            raise self._empty()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The right to write to the mirror, which is made if need be."""
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self.path.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not self.path.exists():
                new = self.path.with_suffix(".new")
                shutil.rmtree(new, ignore_errors=True)
                self.host.git(
                    self.path.parent, "init", "--quiet", "--bare", "--template=", "--initial-branch=base", new
                )
                new.rename(self.path)
            # Left by a git that was killed.
            for stale in [*self.path.glob("*.lock"), *self.path.glob("refs/**/*.lock")]:
                stale.unlink(missing_ok=True)
            yield

    @contextmanager
    def checked_out(self, commit: str, source: Path | None = None) -> Iterator[Path]:
        """A scratch checkout of a commit in the mirror, or in another repository on this host."""
        with TemporaryDirectory(prefix="sansheng-", ignore_cleanup_errors=True) as scratch:
            folder = Path(scratch) / self.name
            origin = source or self.path
            self.host.git(folder.parent, "clone", "--quiet", "--shared", "--no-checkout", origin, folder)
            # A clone of a shallow repository shares nothing, and has only what its branches hold.
            self.host.git(folder, "fetch", "--quiet", "--no-tags", origin, commit)
            # Git LFS gets its files from there, and the mirror has none.
            self.host.git(folder, "remote", "set-url", "--", "origin", self.source)
            self.host.git(folder, "checkout", "--quiet", "--detach", commit)
            yield folder

    def _complete(self, commit: str) -> None:
        submodules.Fetcher(self.host, self.path, self.source, self.checkout).fetch(commit)
        self._mark(commit).touch()

    def _mark(self, commit: str) -> Path:
        """Exists once the commit is here. Every step asks, and this spares it a process."""
        return self.path / f"holds-{commit}"

    def _fetch(self, refspec: str) -> None:
        self._check_source()
        options = ("--quiet", "--no-tags", "--update-shallow", "--no-write-fetch-head")
        done = self.host.try_git(self.path, "fetch", *options, "--", self.source, refspec)
        if b"couldn't find remote ref" in done.stderr:
            raise self._empty()
        if b"not our ref" in done.stderr:
            raise self.host.error("repo.commit_gone", name=self.name, commit=refspec[:12])
        if done.code != 0:
            raise self._unreachable(done)

    def _check_source(self) -> None:
        if self.checkout is None and not is_url(self.source):
            raise self.host.error("repo.bad_url", url=self.shown_source)
        if self.checkout and not os.path.isdir(self.checkout):  # noqa: PTH112
            raise self.host.error("repo.missing", name=self.name, path=self.source)

    def _empty(self) -> ProjectError:
        if self.project.branch:
            return self.host.error("repo.no_branch", name=self.name, branch=self.project.branch)
        return self.host.error("repo.no_commit", name=self.name)

    def _unreachable(self, done: Exit) -> ProjectError:
        if self.checkout and b"does not appear to be a git repository" in done.stderr:
            return self.host.error("repo.not_git", name=self.name, path=self.source)
        lasting = self.checkout is not None or any(refusal in done.stderr for refusal in REFUSALS)
        return self.host.error(
            "repo.refused" if lasting else "repo.unreachable",
            transient=not lasting,
            name=self.name,
            source=self.shown_source,
            cause=self.host.cause(done),
        )


def head(settings: Settings, name: str, stop: Event | None = None) -> str:
    """Fetch the project, and return the commit that new work starts from. Raises `ProjectError`."""
    return Mirror(settings, name, stop).head()


def repository(settings: Settings, name: str, commit: str, stop: Event | None = None) -> Path:
    """A bare repository on this host that holds the commit, fetched if need be. Raises `ProjectError`.

    It has no alternates, remotes or credentials. If the project is a shallow clone it has a `shallow` file,
    which a clone that borrows its objects needs too.
    """
    mirror = Mirror(settings, name, stop)
    mirror.require(commit)
    return mirror.path


def check(settings: Settings, name: str) -> str | None:
    """What is wrong with the project, with the cure; or None."""
    try:
        mirror = Mirror(settings, name)
        mirror.check()
        for folder in mirror.project.read_only:
            if not os.path.isdir(expand_home(folder)):  # noqa: PTH112
                raise mirror.host.error("repo.no_folder", name=name, path=folder)
    except ProjectError as error:
        return str(error)
    return None
