"""The Merge button: the only thing that changes the owner's checkout."""

import shlex
from dataclasses import dataclass
from pathlib import Path

from pipeline.projects.branches import copy
from pipeline.projects.mirror import Mirror

MOST_NAMED = 10


@dataclass(frozen=True)
class Merger:
    mirror: Mirror
    checkout: Path
    target: str
    branch: str
    commit: str
    base: str
    """The owner's commit that the work started from."""

    @classmethod
    def plan(cls, mirror: Mirror, branch: str, commit: str, base: str) -> "Merger | None":
        """None unless the project is a checkout on this host, with a branch to merge into."""
        if mirror.checkout is None or not (mirror.checkout / ".git").exists():
            return None
        target = mirror.project.branch or current_branch(mirror, mirror.checkout)
        return cls(mirror, mirror.checkout, target, branch, commit, base) if target else None

    @property
    def command(self) -> str:
        command = shlex.join(["git", "-C", str(self.checkout), "merge", self.commit])
        return f"# {self.branch} → {self.target}\n{command}"

    def run(self) -> str:
        """Returns what to tell the emperor. A refusal raises `ProjectError`, and changes nothing."""
        host = self.mirror.host
        if current_branch(self.mirror, self.checkout) != self.target:
            raise host.error("repo.other_branch", path=str(self.checkout), target=self.target)
        status = host.git(
            self.checkout, "status", "--porcelain", "-z", "--no-renames", "--untracked-files=no"
        )
        if status.stdout:
            dirty = [entry[3:] for entry in status.stdout.split(b"\0") if entry]
            raise host.error("repo.dirty", path=str(self.checkout), files=_named(dirty))
        copy(self.mirror, self.mirror.path, self.checkout, self.commit)
        tip = host.git(self.checkout, "rev-parse", "HEAD").text
        if self._contains(tip, self.commit):
            return host.words.line("repo.already_merged", branch=self.branch, target=self.target)
        if not self._contains(tip, self.base):
            raise host.error("repo.other_base", branch=self.branch, target=self.target, base=self.base[:7])
        result = self.commit if self._contains(self.commit, tip) else self._merge_aside(tip)
        # A fast-forward checks every file before it writes any. Once it has begun, nothing may interrupt it.
        moved = host.unstoppable().try_git(
            self.checkout, "merge", "--quiet", "--ff-only", "--no-overwrite-ignore", "--no-autostash", result
        )
        if moved.code != 0:
            raise host.error("repo.merge_refused", cause=host.cause(moved))
        return host.words.line("repo.merged", branch=self.branch, target=self.target, commit=result[:7])

    def _contains(self, descendant: str, ancestor: str) -> bool:
        return (
            self.mirror.host.try_git(self.checkout, "merge-base", "--is-ancestor", ancestor, descendant).code
            == 0
        )

    def _merge_aside(self, tip: str) -> str:
        """Make the merge commit in a scratch clone, so that a conflict never reaches the owner's files."""
        host = self.mirror.host
        with self.mirror.checked_out(tip, self.checkout) as scratch:
            copy(self.mirror, self.mirror.path, scratch, self.commit)
            message = f"Merge branch '{self.branch}'"
            merged = host.try_git(scratch, "merge", "--quiet", "--no-ff", "-m", message, self.commit)
            if merged.code != 0:
                conflicts = host.git(scratch, "diff", "--name-only", "-z", "--diff-filter=U").stdout
                if not conflicts:
                    raise host.error("repo.merge_refused", cause=host.cause(merged))
                files = _named(conflicts.split(b"\0")[:-1])
                raise host.error("repo.conflict", branch=self.branch, target=self.target, files=files)
            result = host.git(scratch, "rev-parse", "HEAD").text
            copy(self.mirror, scratch, self.checkout, result)
            return result


def current_branch(mirror: Mirror, checkout: Path) -> str:
    """Empty when no branch is checked out."""
    return mirror.host.git(checkout, "branch", "--show-current").text


def _named(paths: list[bytes]) -> str:
    names = [path.decode(errors="replace") for path in paths[:MOST_NAMED]]
    return ", ".join(names) + ("…" if len(paths) > MOST_NAMED else "")
