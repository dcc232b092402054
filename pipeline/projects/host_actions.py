"""What changes the owner's repository, or acts outside the sandbox for them.

`publish` gives an edict's work its branch. The host actions each wait for the owner's tap: `Push`, `Merger`,
which alone changes their checkout, and `Action`, a command from the project's settings such as `deploy`.
"""

import shlex
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from pipeline.projects import github
from pipeline.projects.incoming import changed_paths
from pipeline.projects.mirror import Mirror
from pipeline.projects.shell import HostShell, ProjectError
from pipeline.projects.sources import without_credentials
from storage.records.github import PullLink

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


def remote_of(mirror: Mirror) -> tuple[str, str] | None:
    """The name that git knows the project's remote by, and its URL."""
    if mirror.checkout is None:
        return mirror.source, mirror.source
    remotes = mirror.host.git(mirror.checkout, "remote").text.split()
    if not remotes:
        return None
    remote = "origin" if "origin" in remotes else remotes[0]
    return remote, mirror.host.git(mirror.checkout, "remote", "get-url", "--push", remote).text


class Overtaken(ProjectError):
    """The pull request's branch has moved, and only a forced push would take the work."""


@dataclass(frozen=True)
class Pushed:
    text: str
    """What to tell the emperor."""
    opened: PullLink | None = None
    lacks_pull_request: bool = False
    """The remote is on GitHub, and none could be opened."""


@dataclass(frozen=True)
class Push:
    """Pushing a branch, never by force, and opening its pull request or adding to an open one."""

    mirror: Mirror
    remote: str
    url: str
    branch: str
    commit: str
    title: str
    uses_gh: bool
    body: str | None = None
    """The pull request's text. Offers from version 0.1 have none, and show a fixed line in the command."""
    updates: PullLink | None = None
    onto: str | None = None
    """Where the branch of the pull request that it updates must still be."""

    @classmethod
    def plan(cls, mirror: Mirror, branch: str, commit: str, title: str) -> "Push | None":
        """None when the project has no remote."""
        remote = remote_of(mirror)
        return cls(mirror, *remote, branch, commit, title, github.installed()) if remote else None

    def updating(self, link: PullLink, onto: str) -> "Push":
        return replace(self, branch=link.branch, updates=link, onto=onto, uses_gh=True)

    @property
    def command(self) -> str:
        commands = [["git", "push", without_credentials(self.remote), self._refspec]]
        commands += [["gh", *self._gh_arguments]] * self.uses_gh
        return "\n".join(map(shlex.join, commands))

    def run(self) -> Pushed:
        """Raises `ProjectError` if nothing was pushed."""
        host, home = self.mirror.host, self.mirror.checkout or self.mirror.path
        values = {"branch": self.branch, "remote": without_credentials(self.url)}
        # Even an unforced push would move someone else's branch, if ours descends from it.
        listed = host.git(home, "ls-remote", "--", self.url, f"refs/heads/{self.branch}").text.split()
        there = listed[0] if listed else None
        if self.updates and there not in (self.onto, self.commit):
            raise Overtaken(host.words.line("github.overtaken", number=self.updates.number))
        if there not in (None, self.onto, self.commit):
            raise host.error("repo.branch_taken", transient=False, **values)
        host.git(home, "push", "--quiet", "--no-follow-tags", "--", self.remote, self._refspec)
        pushed = host.words.line("repo.pushed", **values)
        return self._comment(pushed, self.updates) if self.updates else self._open(pushed, home)

    def _open(self, pushed: str, home: Path) -> Pushed:
        host, repository = self.mirror.host, github.Repository.at(self.url)
        on_github = repository is not None and repository.on_github
        if not (self.uses_gh or on_github):
            return Pushed(pushed)
        gh = github.GitHub(host)
        cause = host.words.line("github.no_gh")
        if self.uses_gh and github.installed():
            done = gh.try_run(self._gh_arguments, self.body or "", home)
            # It may have been opened by hand, or by a try that a crash cut off.
            exists = b"already exists" in done.stderr and github.link_in(host.cause(done), self.branch)
            if done.code == 0 or exists:
                link = exists or github.link_in(done.text, self.branch)
                shown = link.url if link else host.shown(done.stdout, 300)
                return Pushed(f"{pushed}\n{host.words.line('repo.pull_request', link=shown)}", link)
            cause = str(gh.error(done)) if on_github else host.cause(done)
        lacking = host.words.line("repo.no_pull_request", cause=cause)
        if not (repository and on_github):
            return Pushed(f"{pushed}\n{lacking}")
        page = f"https://{repository.host}/{repository.path}/pull/new/{self.branch}"
        by_hand = host.words.line("github.by_hand", url=page)
        return Pushed(f"{lacking}\n{pushed}\n{by_hand}", lacks_pull_request=True)

    def _comment(self, pushed: str, link: PullLink) -> Pushed:
        words = self.mirror.host.words
        lines = [pushed, words.line("repo.pull_request", link=link.url)]
        try:
            github.GitHub(self.mirror.host).run(self._gh_arguments, self.body or "")
        except ProjectError as error:
            lines.append(words.line("github.no_comment", cause=str(error)))
        return Pushed("\n".join(lines))

    @property
    def _refspec(self) -> str:
        return f"{self.commit}:refs/heads/{self.branch}"

    @property
    def _gh_arguments(self) -> list[str]:
        if self.updates:
            return ["pr", "comment", self.updates.url, "--body-file", "-"]
        base = ["--base", self.mirror.project.branch] if self.mirror.project.branch else []
        fixed = self.mirror.host.words.line("repo.pull_request_body", branch=self.branch)
        body = ["--body", fixed] if self.body is None else ["--body-file", "-"]
        where = ["--repo", without_credentials(self.url), "--head", self.branch, *base]
        return ["pr", "create", *where, "--title", self.title, *body]


@dataclass(frozen=True)
class Merger:
    """Merging an edict's branch into the owner's checkout."""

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
        # One at a time: each merge is built on the tip that the one before it left.
        with self.mirror.locked():
            return self._merge()

    def _merge(self) -> str:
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
        done = self.mirror.host.try_git(self.checkout, "merge-base", "--is-ancestor", ancestor, descendant)
        return done.code == 0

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
    """A command from the project's `actions` setting."""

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
