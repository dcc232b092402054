"""The steps that only read GitHub: before an edict starts, and while its pull request is open."""

import re
import time
from dataclasses import replace

from config.masking import mask
from pipeline.engine.attempt import Attempt
from pipeline.projects import ProjectError
from pipeline.projects.github import GitHub, NotFound, Repository
from pipeline.projects.host_actions import remote_of
from pipeline.projects.mirror import Mirror
from pipeline.projects.sources import without_credentials
from pipeline.rules import issues, pull_requests
from pipeline.rules.events import GitHubRead, PullRequestSeen
from pipeline.workspace.scratch_repo import open_scratch_repo
from storage.dockets import EDICTS
from storage.records.github import FailedJob, Issue, PullLink, PullUpdate
from storage.records.work import Snapshot

MOST_LOGS = 4
MOST_JOBS = 20


def read_github(attempt: Attempt) -> GitHubRead:
    edict = attempt.edict
    assert edict.project
    mirror = Mirror(attempt.settings, edict.project, attempt.stop)
    named = issues.named_by(edict)[: issues.MOST_ISSUES]
    found = {issue.url: issue for mention in named if (issue := _issue(mirror, mention))}
    return GitHubRead(
        list(found.values()), _caught_up(attempt, mirror, edict.update) if edict.update else None
    )


def _issue(mirror: Mirror, mention: issues.Mention) -> Issue | None:
    """None for a link to another server than the project's, which is never sent the owner's login."""
    host, remote = mirror.host, remote_of(mirror)
    address = without_credentials(remote[1]) if remote else ""
    own = Repository.at(address)
    if mention.repository:
        linked = Repository.at(mention.repository)
        if not (own and linked and own.on_github and linked.host == own.host):
            return None
        address = mention.repository
    if not address:
        raise host.error("github.no_remote", name=mirror.name)
    try:
        issue = GitHub(host).issue(address, mention.number)
    except NotFound:
        raise host.error("github.no_issue", number=mention.number, repository=address) from None
    except ProjectError as error:
        if own and own.on_github:
            raise
        raise host.error("github.elsewhere", repository=address, cause=str(error)) from None
    return issue.model_copy(update={"text": mask(issue.text), "title": mask(issue.title)})


def _caught_up(attempt: Attempt, mirror: Mirror, update: PullUpdate) -> PullUpdate | None:
    """With the files that the pull request has now, since others may push to it. None if it is over."""
    link, host = update.link, mirror.host
    if (state := GitHub(host).status(link).state) != "open":
        if attempt.edict.feedback:
            raise host.error(f"github.is_{state}", number=link.number)
        return None
    earlier = attempt.store.get(EDICTS, attempt.edict.follows or 0)
    if update.onto or not (earlier and earlier.head and earlier.head.base):
        return update
    if not (remote := remote_of(mirror)):
        raise host.error("github.no_remote", name=mirror.name)
    base, ref = Snapshot(commit=earlier.head.base, base=earlier.head.base), f"refs/pulls/{link.number}"
    with open_scratch_repo(attempt.scope) as repo:
        repo.load(base)
        with mirror.locked():
            options = ("--quiet", "--no-tags", "--no-write-fetch-head")
            host.git(mirror.path, "fetch", *options, "--", remote[1], f"+refs/heads/{link.branch}:{ref}")
            tip = host.git(mirror.path, "rev-parse", ref).text
        # The base stays the owner's commit: setup and AGENTS.md must not come from a model's work.
        start = repo.save(repo.commit(f"{tip}^{{tree}}", base.commit, earlier.title), base)
        tree = repo.listing(tip)
        workflows = repo.read(entry for path, entry in tree.items() if path.startswith(".github/"))
    words = re.findall(r"[\w./-]+", b"\n".join(workflows.values()).decode(errors="replace"))
    ci_files = sorted({word.removeprefix("./") for word in words} & tree.keys())
    return update.model_copy(update={"onto": tip, "start": start, "ci_files": ci_files})


def watch(attempt: Attempt) -> PullRequestSeen:
    edict, pull = attempt.edict, attempt.edict.pull_request
    assert edict.project and pull
    # Read first: a follow-up that pushes during this look must not count as seen.
    finished = [
        e.id for e in attempt.store.many(EDICTS, pull.follow_ups) if not pull_requests.may_still_push(e)
    ]
    github = GitHub(Mirror(attempt.settings, edict.project, attempt.stop).host)
    status = github.status(pull.link)
    seen = PullRequestSeen(status.state, status.head, status.ci, bool(status.failed), finished=finished)
    if status.state != "open":
        return seen
    poll_s = attempt.settings.limits.pull_request_poll_s
    is_news = pull.told != f"{status.head} red" and pull_requests.is_red(pull, seen, time.time(), poll_s)
    failed = sorted(status.failed, key=lambda job: job.cancelled)[:MOST_JOBS] if is_news else []
    new = [comment for comment in github.comments(pull.link) if comment.id not in pull.seen]
    writers = {author for author in {each.author for each in new} if github.may_write(pull.link, author)}
    return replace(
        seen,
        failures=[_with_log(github, pull.link, job) for job in failed[:MOST_LOGS]] + failed[MOST_LOGS:],
        comments=[
            each.model_copy(update={"text": mask(each.text), "context": mask(each.context)})
            for each in new
            if each.author in writers
        ],
        read=[each.id for each in new],
    )


def _with_log(github: GitHub, link: PullLink, job: FailedJob) -> FailedJob:
    """A log that has expired, or that the login may not read, does not keep the failure from being told."""
    try:
        return job.model_copy(update={"log": mask(github.log(link, job))})
    except ProjectError:
        return job
