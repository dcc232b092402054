"""When the second provider takes over from an agent's own, and when it hands back (rule G8)."""

from config.roles import Actor
from config.settings import Settings
from pipeline.rules import events as ev
from pipeline.rules import gist, recovery
from pipeline.rules.turn import Turn
from storage.records.docket import Court, Docket, Step

# An agent's own provider is tried again after this many of the waits between tries in an outage.
WAITS_BETWEEN_TRIES = 5


def serves(settings: Settings, court: Court, agent: Actor, now: float) -> bool:
    """Whether an attempt that begins now goes to the second provider."""
    return settings.fallback is not None and now < court.fallback_until.get(_provider(settings, agent), 0)


def takes_over(turn: Turn[Docket], step: Step, fault: ev.Failed) -> bool:
    """Deal with a step whose model did not answer. False leaves it to the rules for any other fault."""
    second, provider = turn.settings.fallback, _provider(turn.settings, step.agent)
    if second is None or not fault.outage:
        return False
    if fault.by_fallback:
        # Both are down, so each further try begins with the agent's own.
        turn.court.fallback_until[provider] = turn.now
        return False
    if provider not in turn.court.fallback_until:
        if fault.kind == "transient" and recovery.retry(turn, step, fault):
            return True
        step.retries = 0
    turn.court.fallback_until[provider] = turn.now + WAITS_BETWEEN_TRIES * turn.settings.limits.outage_delay_s
    turn.log(step.agent, "fallback", fault.detail, to=second.name)
    turn.say_once("fallback", "trouble.fallback", model=second.name, why=gist.explained(fault.detail))
    turn.run_again(step)
    return True


def answered(turn: Turn[Docket], step: Step, answer: ev.Answered) -> None:
    provider = _provider(turn.settings, step.agent)
    # An attempt that began before the outage shows nothing about now.
    if answer.by_fallback or turn.court.fallback_until.get(provider, turn.now + 1) > turn.now:
        return
    del turn.court.fallback_until[provider]
    turn.log(step.agent, "fallback_over")
    if not turn.court.fallback_until:
        turn.trouble_over("fallback")


def _provider(settings: Settings, agent: Actor) -> str:
    """The section of the settings that gives the agent's address."""
    return f"agents.{agent}" if agent != "workshop" and settings.agent(agent).base_url else "model"
