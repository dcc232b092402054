"""What merging a commit would bring to a branch, worked out without touching either."""

import os
from dataclasses import dataclass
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
    since: str
    commit: str
    paths: set[bytes]
    """Empty once the branch holds the work, whether it was merged, squashed or rebased onto it."""

    @classmethod
    def of(cls, host: HostShell, repo: Path, branch: str, commit: str) -> "Incoming | None":
        """None if the repository lacks either, or they share no history."""
        tip = f"refs/heads/{branch}"
        since = host.try_git(repo, "merge-base", tip, commit).text
        if not since:
            return None
        paths = changed_paths(host, repo, since, commit)
        return cls(host, repo, since, commit, paths and paths & changed_paths(host, repo, tip, commit))

    def diffstat(self) -> str:
        if not self.paths:
            return ""
        only = map(os.fsdecode, self.paths) if len(self.paths) <= MOST_PATHSPECS else ()
        arguments = ("diff-tree", "-r", "-M", DIFFSTAT, self.since, self.commit, "--", *only)
        stat = self.host.git(self.repo, *arguments, env={"GIT_LITERAL_PATHSPECS": "1"}).stdout
        return stat.decode(errors="replace").rstrip()
