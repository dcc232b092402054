"""How long an agent may take, and how the emperor allows it more (rule G1)."""

from config.settings import Settings
from storage.records import tasks
from storage.records.docket import Docket, Step

SILENCES_PER_ATTEMPT = 4


def silence_s(settings: Settings, docket: Docket, step: Step) -> float:
    """How long the agent's model may say nothing."""
    assert step.agent != "workshop"
    granted = step.task.minutes if isinstance(step.task, tasks.Work) else None
    return (granted * 60 if granted else settings.timeout_of(step.agent)) * docket.time_factor


def attempt_s(settings: Settings, docket: Docket, step: Step) -> float:
    """How long an attempt may go on making progress. A reply or a command that has begun may still end."""
    silences = 1 if isinstance(step.task, tasks.Work) else SILENCES_PER_ATTEMPT
    return max(settings.limits.work_max_s * docket.time_factor, silence_s(settings, docket, step) * silences)


def allow_more(docket: Docket) -> None:
    docket.time_factor *= 2
