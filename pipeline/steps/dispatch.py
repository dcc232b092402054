"""From a code step to the code that does it, and from its errors to outcomes."""

import logging
from contextlib import suppress

from config.settings import Settings
from pipeline.engine.attempt import Attempt, Unapproved
from pipeline.projects import ProjectError
from pipeline.rules.events import Baselined, Failed, NeedsApproval, Outcome
from pipeline.sandbox.protocol import SandboxError
from pipeline.sandbox.python import shared_packages
from pipeline.sandbox.registry import choose, passed_over
from pipeline.steps.checks import Checker
from pipeline.steps.integrate import gather, gather_diff, integrate
from pipeline.steps.mcp import check_servers
from pipeline.steps.merge import catch_up, merge
from pipeline.steps.prepare import prepare
from pipeline.steps.publish import publish, run_host_action, unpublish
from pipeline.steps.pull_requests import read_github, watch
from pipeline.steps.sources import read_sources
from pipeline.steps.verify import verify
from pipeline.workspace import WorkspaceError
from pipeline.workspace.scratch_repo import open_scratch_repo
from storage.errors import FilesUnavailable
from storage.records.tasks import (
    Baseline,
    CatchUp,
    CheckServers,
    Gather,
    Integrate,
    Merge,
    Prepare,
    Publish,
    ReadGitHub,
    ReadSources,
    RunHostAction,
    Unpublish,
    Verify,
    WatchPullRequest,
)
from storage.steps import Fenced
from storage.store import StoreError

log = logging.getLogger(__name__)


def warm(settings: Settings) -> None:
    """Do once, before workers are forked, what each would do before its first command. Starts no thread."""
    shared_packages()
    with suppress(SandboxError):
        sandbox = choose(settings.sandbox.mode)
        if better := " or ".join(passed_over(settings.sandbox.mode)):
            log.info("The sandbox is %s, not %s. `sansheng doctor` says why", sandbox.name, better)


def perform(attempt: Attempt) -> Outcome:
    outcome: Outcome
    try:
        outcome = _do(attempt)
    except Unapproved as error:
        outcome = NeedsApproval(error.permission)
    except ProjectError as error:
        outcome = Failed("transient" if error.transient else "broken", str(error))
    except (FilesUnavailable, OSError) as error:
        outcome = Failed("transient", attempt.words.line("step.failed", cause=str(error)))
    except (SandboxError, WorkspaceError, StoreError) as error:
        outcome = Failed("broken", attempt.words.line("step.failed", cause=str(error)))
    if attempt.stop.is_set():
        raise Fenced(attempt.queued.id)
    return outcome


def _do(attempt: Attempt) -> Outcome:
    match attempt.step.task:
        case Prepare():
            return prepare(attempt)
        case Baseline():
            assert attempt.edict.start
            with open_scratch_repo(attempt.scope) as repo:
                checker = Checker(attempt, repo)
                # A follow-up starts from earlier work, whose setup served that edict alone.
                checker.set_up(attempt.edict.start)
                return Baselined(checker.baseline(repo.tree(attempt.edict.start), attempt.edict.criteria))
        case Verify(subtask=subtask):
            return verify(attempt, attempt.edict.subtasks[subtask])
        case Merge(subtask=subtask):
            return merge(attempt, attempt.edict.subtasks[subtask])
        case CatchUp(subtask=subtask):
            return catch_up(attempt, attempt.edict.subtasks[subtask])
        case Integrate():
            return integrate(attempt)
        case Publish():
            return publish(attempt)
        case Unpublish():
            return unpublish(attempt)
        case Gather(as_diff=as_diff):
            return gather_diff(attempt) if as_diff else gather(attempt)
        case RunHostAction() as task:
            return run_host_action(attempt, task)
        case ReadGitHub():
            return read_github(attempt)
        case WatchPullRequest():
            return watch(attempt)
        case ReadSources():
            return read_sources(attempt)
        case CheckServers() as check:
            return check_servers(attempt, check)
        case task:
            raise TypeError(f"{task.kind} is not a code step.")
