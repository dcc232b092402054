"""GitHub, through the host's `gh` and its login. Only invocations that old and new versions share."""

import json
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

from config.text import clean, cut, one_line
from pipeline.projects.shell import Exit, HostShell, ProjectError
from storage.records.github import CiState, Comment, FailedJob, Issue, PullLink, PullState

LIMIT_S = 60
ISSUE_CHARS = 16_000
COMMENT_CHARS = 4_000
LOG_CHARS = 8_000
OWN_MARK = "<!-- sansheng -->"
"""Opens Sansheng's comments. They are made with the owner's login, and would pass for a reviewer's."""

# An owner's settings must not colour or page what is parsed.
PLAIN = {"GH_PAGER": "", "GH_FORCE_TTY": "", "CLICOLOR_FORCE": "0", "GH_DEBUG": "0", "NO_COLOR": "1"}
NO_LOGIN = re.compile(rb"gh auth login|HTTP 401|Bad credentials|GH_TOKEN")
NOT_FOUND = re.compile(rb"HTTP 404|Could not resolve to")
TRANSIENT = re.compile(rb"HTTP (5\d\d|429)|rate limit|error connecting|dial |timeout|EOF|connection re")
ADDRESS = re.compile(
    r"(?:\w+://)?(?:[^/@]+@)?(?P<host>\w[\w.-]*)(?::\d+/|[:/])(?P<path>[\w.-]+/[\w.-]+?)(?:\.git)?/?"
)
PULL_URL = re.compile(r"https?://[\w.-]+/[\w.-]+/[\w.-]+/pull/(\d+)")
JOB_URL = re.compile(r"/actions/runs/\d+/jobs?/(\d+)")
LOG_NOISE = re.compile(r"(?m)^\ufeff?\d{4}-\d\d-\d\dT[\d:.]+Z ?|(?:\x1b|\^\[)\[[\d;]*[A-Za-z]|[\0\r\x1b]")
FAILING = ("FAILURE", "ERROR", "TIMED_OUT", "STARTUP_FAILURE", "CANCELLED")
PASSING = ("SUCCESS", "NEUTRAL", "SKIPPED")

Node = dict[str, Any]
"""An object as GitHub sends it."""


class NotFound(ProjectError):
    pass


@dataclass(frozen=True)
class Repository:
    host: str
    path: str
    """OWNER/NAME."""

    @classmethod
    def at(cls, address: str) -> Self | None:
        """From a git URL, or the web address of an issue or a pull request."""
        match = ADDRESS.fullmatch(re.sub(r"/(issues|pull)/\d+$", "", address))
        return cls(match["host"].lower(), match["path"]) if match else None

    @property
    def on_github(self) -> bool:
        """As far as the name tells. An enterprise's server may have any name."""
        return bool(re.search(r"github|\.ghe\.com$", self.host)) or self.host == os.environ.get("GH_HOST")


@dataclass(frozen=True)
class PullStatus:
    state: PullState
    head: str
    ci: CiState
    failed: list[FailedJob]
    """Without their logs. Some may have failed while `ci` is still pending."""


def installed() -> bool:
    return shutil.which("gh") is not None


def link_in(output: str, branch: str) -> PullLink | None:
    match = PULL_URL.search(output)
    return PullLink(url=match[0], number=int(match[1]), branch=branch) if match else None


@dataclass(frozen=True)
class GitHub:
    """Every method raises `ProjectError`, with the cause in one line."""

    host: HostShell

    def try_run(self, arguments: Sequence[str], stdin: str = "", cwd: Path = Path("/")) -> Exit:
        if not installed():
            raise self.host.error("github.no_gh")
        return self.host.run(["gh", *arguments], cwd, env=PLAIN, stdin=stdin.encode(), limit_s=LIMIT_S)

    def run(self, arguments: Sequence[str], stdin: str = "") -> Exit:
        done = self.try_run(arguments, stdin)
        if done.code != 0:
            raise self.error(done)
        return done

    def error(self, done: Exit) -> ProjectError:
        if NO_LOGIN.search(done.stderr):
            return self.host.error("github.no_login")
        cause = self.host.words.line("github.failed", cause=one_line(self.host.cause(done), 200))
        if NOT_FOUND.search(done.stderr):
            return NotFound(cause)
        return ProjectError(cause, transient=done.code is None or bool(TRANSIENT.search(done.stderr)))

    def issue(self, repository: str, number: int) -> Issue:
        fields = "title,body,state,url,author,comments"
        [found] = self._json(["issue", "view", str(number), "--repo", repository, "--json", fields])
        opening = cut(f"{found['title']}\nOpened by {_login(found)}:\n{found['body']}", ISSUE_CHARS)
        comments = "".join(
            f"\n\nComment by {_login(each)}:\n{cut(each['body'], COMMENT_CHARS)}"
            for each in found.get("comments") or []
            if not each.get("isMinimized")
        )
        return Issue(
            number=number,
            title=clean(one_line(found["title"], 120)),
            url=found["url"],
            closed=found["state"] != "OPEN",
            text=clean(opening + cut(comments, ISSUE_CHARS)),
        )

    def status(self, link: PullLink) -> PullStatus:
        [found] = self._json(["pr", "view", link.url, "--json", "state,headRefOid,statusCheckRollup"])
        checks = _without_superseded(found.get("statusCheckRollup") or [])
        results = [_result(check) for check in checks]
        failed = [_job(check) for check in checks if _result(check) in FAILING]
        waiting = any(result not in FAILING + PASSING for result in results)
        ci: CiState = (
            "pending" if waiting else "red" if failed else "green" if "SUCCESS" in results else "none"
        )
        return PullStatus(found["state"].lower(), found["headRefOid"], ci, failed)

    def log(self, link: PullLink, job: FailedJob) -> str:
        """The lines that lead to the job's last error. Empty unless it ran on GitHub Actions.

        Not `gh run view --log-failed`: that waits for the whole run, and some versions print nothing.
        """
        if not (match := JOB_URL.search(job.url)):
            return ""
        request = _api(link, f"actions/jobs/{match[1]}/logs")
        done = self.try_run(request)
        if done.code != 0 and b"--allow-escape-sequences" in done.stderr:
            done = self.try_run([*request, "--allow-escape-sequences"])
        if done.code != 0:
            raise self.error(done)
        log = done.stdout
        # What follows the error is the runner's tidying up.
        if (error := log.rfind(b"##[error]")) >= 0:
            log = log[:error] + log[error:].partition(b"\n")[0]
        text = LOG_NOISE.sub("", log[-(2**20) :].decode(errors="replace"))
        return self.host.shown(text.encode(), LOG_CHARS)

    def comments(self, link: PullLink) -> list[Comment]:
        """Everything that people have published on it, but for approvals and Sansheng's own."""

        def listed(path: str) -> list[Node]:
            return [each for page in self._json([*_api(link, path), "--paginate"]) for each in page]

        reviews = listed(f"pulls/{link.number}/reviews?per_page=100")
        drafts = {review["id"] for review in reviews if review["state"] == "PENDING"}
        on_lines = listed(f"pulls/{link.number}/comments?per_page=100")
        kinds = {
            "review": [each for each in reviews if each["state"] in ("COMMENTED", "CHANGES_REQUESTED")],
            "line": [each for each in on_lines if each.get("pull_request_review_id") not in drafts],
            "talk": listed(f"issues/{link.number}/comments?per_page=100"),
        }
        return [
            _comment(kind, each)
            for kind, found in kinds.items()
            for each in found
            if (each.get("body") or "").strip() and not each["body"].startswith(OWN_MARK)
            if (each.get("user") or {}).get("type") == "User"
        ]

    def may_write(self, link: PullLink, login: str) -> bool:
        """A comment's `author_association` cannot tell: a member or a collaborator may only read."""
        try:
            [found] = self._json(_api(link, f"collaborators/{quote(login, safe='')}/permission"))
        except NotFound:
            return False
        return found["permission"] in ("admin", "write")

    def _json(self, arguments: Sequence[str]) -> list[Any]:
        text = self.run(arguments).text
        try:
            return list(_documents(text))
        except ValueError:
            raise self.host.error("github.unreadable") from None


def _documents(text: str) -> Iterator[Any]:
    """Older versions print one document for each page."""
    while True:
        document, end = json.JSONDecoder().raw_decode(text)
        yield document
        if not (text := text[end:].lstrip()):
            return


def _api(link: PullLink, path: str) -> list[str]:
    repository = Repository.at(link.url)
    assert repository
    return ["api", "--hostname", repository.host, f"repos/{repository.path}/{path}"]


def _login(post: Node) -> str:
    return str((post.get("author") or {}).get("login") or "ghost")


def _comment(kind: str, post: Node) -> Comment:
    place = [post.get("path"), post.get("line") or post.get("original_line")]
    return Comment(
        id=f"{kind}-{post['id']}",
        author=post["user"]["login"],
        text=clean(cut(post["body"].strip(), COMMENT_CHARS)),
        place=clean(":".join(str(part) for part in place if part)),
        context=clean((post.get("diff_hunk") or "")[-1000:]),
    )


def _without_superseded(checks: list[Node]) -> list[Node]:
    """A run that was cancelled for a later one stays in the list, under the same name."""
    named = {
        (check.get("workflowName"), check.get("name")) for check in checks if _result(check) != "CANCELLED"
    }
    return [
        c for c in checks if _result(c) != "CANCELLED" or (c.get("workflowName"), c.get("name")) not in named
    ]


def _result(check: Node) -> str:
    """A check run has a conclusion once it is over; a commit status has a state."""
    return str(check.get("conclusion") or check.get("state") or "")


def _job(check: Node) -> FailedJob:
    return FailedJob(
        name=clean(one_line(check.get("name") or check.get("context") or "", 80)),
        url=check.get("detailsUrl") or check.get("targetUrl") or "",
        cancelled=_result(check) == "CANCELLED",
    )
