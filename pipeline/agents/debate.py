"""The phase of one speech in a debate: a short prompt, no tools, and plain text for an answer."""

import time

from config.settings import local_time
from pipeline.agents import briefing
from pipeline.agents.budget import share_spent
from pipeline.agents.context import AgentContext
from pipeline.agents.tools.protocol import Phase
from pipeline.engine.attempt import Attempt
from pipeline.rules import debate
from storage.records.tasks import Debate


def is_affordable(attempt: Attempt, task: Debate) -> bool:
    assert attempt.step.agent != "workshop"
    budget = attempt.settings.budget
    share = share_spent(attempt, task.id, budget.debate_usd, budget.debate_tokens)
    return debate.may_speak(attempt.step.agent, share)


def speech(context: AgentContext, task: Debate) -> Phase:
    chairing = context.agent == debate.CHAIR

    def opening() -> str:
        return context.render(
            "phases/debate",
            now=local_time(context.attempt.settings, time.time()),
            notes=briefing.recalled(context, "taizi"),
            chairing=chairing,
            # In the first round nobody hears the others, so that the positions differ.
            speeches=task.speeches if chairing or task.round > 1 else [],
        )

    return Phase("debate", context.render("parts/debater"), [], opening, prose=True)
