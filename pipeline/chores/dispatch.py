"""From a chore to the code that does it, and from its errors to endings."""

from contextlib import suppress

from config.settings import Settings
from pipeline.chores.checks import Unapproved, run_checks
from pipeline.chores.integrating import gather, integrate
from pipeline.chores.merging import merge
from pipeline.chores.preparing import prepare
from pipeline.chores.publishing import publish, run_errand
from pipeline.chores.verifying import verify
from pipeline.projects import ProjectError
from pipeline.rules.events import Baselined, Ending, Failed, NeedsApproval
from pipeline.run import Run
from pipeline.workshop.errors import SandboxError, WorkshopError
from pipeline.workshop.python import shared_packages
from pipeline.workshop.sandboxes import choose
from storage.records.tasks import Baseline, Errand, Gather, Integrate, Merge, Prepare, Publish, Verify
from storage.steps import Fenced
from storage.store import StoreError


def warm(settings: Settings) -> None:
    """Do once, before workers are forked, what each would do before its first command. Starts no thread."""
    shared_packages()
    with suppress(SandboxError):
        choose(settings)


def dispatch(run: Run) -> Ending:
    ending: Ending
    try:
        ending = _do(run)
    except Unapproved as error:
        ending = NeedsApproval(error.permission)
    except ProjectError as error:
        ending = Failed("transient" if error.transient else "broken", str(error))
    except (SandboxError, WorkshopError, StoreError) as error:
        ending = Failed("broken", run.words.line("chore.failed", cause=str(error)))
    except OSError as error:
        ending = Failed("transient", run.words.line("chore.failed", cause=str(error)))
    if run.stop.is_set():
        raise Fenced(run.step.id)
    return ending


def _do(run: Run) -> Ending:
    match run.duty.task:
        case Prepare():
            return prepare(run)
        case Baseline():
            return Baselined(run_checks(run, run.edict.start, run.edict.criteria))
        case Verify(subtask=subtask):
            return verify(run, run.edict.subtasks[subtask])
        case Merge(subtask=subtask):
            return merge(run, run.edict.subtasks[subtask])
        case Integrate():
            return integrate(run)
        case Publish():
            return publish(run)
        case Gather():
            return gather(run)
        case Errand() as errand:
            return run_errand(run, errand)
        case task:
            raise TypeError(f"{task.kind} is not a chore.")
