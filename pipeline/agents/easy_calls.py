"""Easy calls: those that ask so little that taizi's cheaper model can answer them."""

from dataclasses import replace

from pipeline.agents.meter import agent_of
from pipeline.engine.attempt import Attempt
from storage.records import tasks


def on_taizis_model(attempt: Attempt) -> Attempt | None:
    """The attempt, with its agent set to taizi's model and endpoint; None if it is to use its own."""
    settings, agent = attempt.settings, agent_of(attempt)
    own = settings.agent(agent)
    chosen = own.model or own.base_url or own.api or own.effort or settings.model.name
    if chosen or not _is_easy(attempt) or attempt.step.error or attempt.court.is_tripped("taizi"):
        return None
    lent = settings.agent("taizi").model_copy(
        update={"model": settings.model_of("taizi"), "timeout_s": own.timeout_s}
    )
    return replace(attempt, settings=settings.model_copy(update={"agents": settings.agents | {agent: lent}}))


def _is_easy(attempt: Attempt) -> bool:
    match attempt.step.task:
        case tasks.Review():
            return attempt.edict.mode == "fast_track"
        case tasks.Confirm(matter=tasks.Reinstatement()):
            return True
    return False
