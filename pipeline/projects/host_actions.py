"""What changes the owner's repository, or acts outside the sandbox for them.

`publish` gives an edict's work its branch. The host actions each wait for the owner's tap: `Push`, `Merger`,
which alone changes their checkout, and `Action`, a command from the project's settings such as `deploy`.
"""

import shlex
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from pipeline.projects.incoming import changed_paths
from pipeline.projects.mirror import Mirror
from pipeline.projects.shell import HostShell
from pipeline.projects.sources import without_credentials

GH_LIMIT_S = 60
MOST_NAMED = 10
OUTPUT_CHARS = 2500


def publish(mirror: Mirror, edict: int, commit: str, confirm: Callable[[], None] = lambda: None) -> str:
    """Give a commit in the mirror its branch: in the owner's repository, or for a URL in the mirror.

    Returns the branch's name. An `edict/N` that points elsewhere is someone else's, and is left alone.
    `confirm` may raise to call it off. It runs under the lock that `unpublish` waits for.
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
            confirm()
            # The empty old value makes git refuse if the branch exists after all.
            HostShell(mirror.host.settings).git(home, "update-ref", f"refs/heads/{branch}", commit, "")
    return branch


def unpublish(mirror: Mirror, edict: int, commit: str) -> list[str]:
    """Remove the branch that `publish` gave the commit. Returns it if it stays, being in the owner's use."""
    host, home, kept = HostShell(mirror.host.settings), mirror.checkout or mirror.path, []
    with mirror.locked():
        for branch in f"edict/{edict}", f"edict/{edict}-{commit[:7]}":
            tip = host.resolve(home, f"refs/heads/{branch}")
            if tip == commit:
                # Git refuses if it is checked out.
                kept += [branch] if host.try_git(home, "branch", "-D", branch).code != 0 else []
            elif tip and host.try_git(home, "merge-base", "--is-ancestor", commit, tip).code == 0:
                kept.append(branch)
    return kept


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
        copy(self.mirror, self.mirror.path, self.checkout, self.commit)
        tip = host.git(self.checkout, "rev-parse", "HEAD").text
        if self._contains(tip, self.commit):
            return host.words.line("repo.already_merged", branch=self.branch, target=self.target)
        if not self._contains(tip, self.base):
            raise host.error("repo.other_base", branch=self.branch, target=self.target, base=self.base[:7])
        result = self.commit if self._contains(self.commit, tip) else self._merge_aside(tip)
        if in_the_way := sorted(self._uncommitted() & changed_paths(host, self.checkout, tip, result)):
            raise host.error("repo.dirty", path=str(self.checkout), files=_named(in_the_way))
        # A fast-forward checks every file before it writes any. Once it has begun, it must not hear `stop`.
        moved = HostShell(host.settings).try_git(
            self.checkout, "merge", "--quiet", "--ff-only", "--no-overwrite-ignore", "--no-autostash", result
        )
        if moved.code != 0:
            raise host.error("repo.merge_refused", cause=host.cause(moved))
        return host.words.line("repo.merged", branch=self.branch, target=self.target, commit=result[:7])

    def _uncommitted(self) -> set[bytes]:
        options = ("--porcelain", "-z", "--no-renames", "--untracked-files=no")
        status = self.mirror.host.git(self.checkout, "status", *options).stdout
        return {entry[3:] for entry in status.split(b"\0") if entry}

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


@dataclass(frozen=True)
class Action:
    mirror: Mirror
    name: str
    commit: str

    @property
    def command(self) -> str:
        return f"# commit {self.commit}\n{self.mirror.project.actions[self.name]}"

    def run(self) -> str:
        """Run it on a checkout of the commit. Returns what to tell the emperor, or raises `ProjectError`."""
        host = self.mirror.host
        limit_s = host.settings.limits.command_s
        with self.mirror.checked_out(self.commit) as folder:
            done = host.run(["sh", "-c", f"exec 2>&1\n{self.command}"], folder, limit_s=limit_s)
        output = host.shown(done.stdout + done.stderr, OUTPUT_CHARS)
        if done.code is None:
            raise host.error(
                "repo.action_cut_off", name=self.name, limit=host.words.duration(limit_s), output=output
            )
        if done.code != 0:
            raise host.error("repo.action_failed", name=self.name, code=done.code, output=output)
        return host.words.line(
            "repo.action_done", name=self.name, commit=self.commit[:7], output=output
        ).strip()
