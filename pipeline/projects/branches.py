"""Publishing an edict's work as a branch, and pushing it."""

import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path

from pipeline.projects.mirror import Mirror
from pipeline.projects.sources import without_credentials

GH_LIMIT_S = 60


def publish(mirror: Mirror, edict: int, commit: str) -> str:
    """Give a commit in the mirror its branch: in the owner's repository, or for a URL in the mirror.

    Returns the branch's name. An `edict/N` that points elsewhere is someone else's, and is left alone.
    """
    home = mirror.checkout or mirror.path
    branch = f"edict/{edict}"
    there = mirror.host.resolve(home, f"refs/heads/{branch}")
    if there not in (None, commit):
        branch += f"-{commit[:7]}"
        there = mirror.host.resolve(home, f"refs/heads/{branch}")
    if there != commit:
        with mirror.locked():
            if mirror.checkout:
                copy(mirror, mirror.path, mirror.checkout, commit)
            # The empty old value makes git refuse if the branch exists after all.
            mirror.host.git(home, "update-ref", f"refs/heads/{branch}", commit, "")
    return branch


def copy(mirror: Mirror, source: Path, target: Path, commit: str) -> None:
    """Bring a commit's objects into a repository, changing none of its refs."""
    options = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules")
    mirror.host.git(target, "fetch", *options, source, commit)


@dataclass(frozen=True)
class Push:
    """Pushing a branch, and opening a pull request for it where `gh` is installed."""

    mirror: Mirror
    remote: str
    url: str
    branch: str
    commit: str
    title: str

    @classmethod
    def plan(cls, mirror: Mirror, branch: str, commit: str, title: str) -> "Push | None":
        """None when the project has no remote."""
        if mirror.checkout is None:
            return cls(mirror, mirror.source, mirror.source, branch, commit, title)
        remotes = mirror.host.git(mirror.checkout, "remote").text.split()
        if not remotes:
            return None
        remote = "origin" if "origin" in remotes else remotes[0]
        url = mirror.host.git(mirror.checkout, "remote", "get-url", "--push", remote).text
        return cls(mirror, remote, url, branch, commit, title)

    @property
    def command(self) -> str:
        commands = [["git", "push", without_credentials(self.remote), self._refspec], self._pull_request]
        return "\n".join(shlex.join(command) for command in commands if command)

    def run(self) -> str:
        """Returns what to tell the emperor. Raises `ProjectError` if nothing was pushed."""
        host, home = self.mirror.host, self.mirror.checkout or self.mirror.path
        values = {"branch": self.branch, "remote": without_credentials(self.url)}
        # Even an unforced push would move someone else's branch, if ours descends from it.
        there = host.git(home, "ls-remote", "--", self.url, f"refs/heads/{self.branch}").text.split()
        if there and there[0] != self.commit:
            raise host.error("repo.branch_taken", transient=False, **values)
        host.git(home, "push", "--quiet", "--no-follow-tags", "--", self.remote, self._refspec)
        pushed = host.words.line("repo.pushed", **values)
        if not self._pull_request:
            return pushed
        opened = host.run(self._pull_request, home, limit_s=GH_LIMIT_S)
        if opened.code == 0:
            return pushed + "\n" + host.words.line("repo.pull_request", link=host.shown(opened.stdout, 300))
        return pushed + "\n" + host.words.line("repo.no_pull_request", cause=host.cause(opened))

    @property
    def _refspec(self) -> str:
        return f"{self.commit}:refs/heads/{self.branch}"

    @property
    def _pull_request(self) -> list[str]:
        if not shutil.which("gh"):
            return []
        base = ["--base", self.mirror.project.branch] if self.mirror.project.branch else []
        body = self.mirror.host.words.line("repo.pull_request_body", branch=self.branch)
        where = ["--repo", without_credentials(self.url), "--head", self.branch, *base]
        return ["gh", "pr", "create", *where, "--title", self.title, "--body", body]
