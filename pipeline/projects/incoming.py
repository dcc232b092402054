"""What merging a commit would bring to a branch, worked out without touching either."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pipeline.projects.shell import HostShell

DIFFSTAT = "--stat=60,40,20"
MOST_PATHSPECS = 500


def changed_paths(host: HostShell, repo: Path, old: str, new: str) -> set[bytes]:
    return set(host.git(repo, "diff-tree", "-r", "-z", "--name-only", old, new).stdout.split(b"\0")[:-1])


@dataclass(frozen=True)
class Incoming:
    host: HostShell
    repo: Path
    commit: str
    tip: str
    since: str
    """The last commit that both have."""

    @classmethod
    def of(cls, host: HostShell, repo: Path, branch: str, commit: str) -> "Incoming | None":
        """None if the repository lacks either, or they share no history."""
        done = host.try_git(repo, "rev-parse", f"refs/heads/{branch}...{commit}")
        match done.text.split():
            case [_, tip, since, *_] if done.code == 0:
                return cls(host, repo, commit, tip, since.removeprefix("^"))
        return None

    @cached_property
    def paths(self) -> set[bytes]:
        """The files that a merge would change. Empty once the work is merged, squashed or rebased."""
        paths = changed_paths(self.host, self.repo, self.since, self.commit)
        return paths and paths & changed_paths(self.host, self.repo, self.tip, self.commit)

    def diffstat(self) -> str:
        diverged = self.since != self.tip
        if diverged and not self.paths:
            return ""
        only = map(os.fsdecode, self.paths) if diverged and len(self.paths) <= MOST_PATHSPECS else ()
        arguments = ("diff-tree", "-r", "-M", DIFFSTAT, self.since, self.commit, "--", *only)
        stat = self.host.git(self.repo, *arguments, env={"GIT_LITERAL_PATHSPECS": "1"}).stdout
        return stat.decode(errors="replace").rstrip()
