"""The smallest call that shows whether an agent's model answers."""

import time
from threading import Event

from config.roles import AgentId
from config.settings import Settings
from pipeline.agents import meter
from pipeline.engine.attempt import Attempt
from pipeline.model import client
from pipeline.model.client import Request
from pipeline.model.faults import Rejected
from pipeline.model.stream import Reply
from pipeline.rules.events import Answered, Failed, Outcome
from storage.conversations import text_of
from storage.records.forms import Prose

PROBE_S = 30


def ping(settings: Settings, agent: AgentId) -> Failed | None:
    """None if the model answers. It needs no store, so its few tokens are not in the ledger."""
    outcome, _ = client.send(settings, _request(agent), _deadline(settings, agent), Event())
    if isinstance(outcome, Rejected):
        return outcome.failure
    return outcome if isinstance(outcome, Failed) else None


def ping_step(attempt: Attempt) -> Outcome:
    agent = meter.agent_of(attempt)
    match meter.ask(attempt, _request(agent, meter.edict_of(attempt)), _deadline(attempt.settings, agent)):
        case Reply(content=content):
            return Answered(Prose(text=text_of(content)))
        case Rejected(failure):
            return failure
        case outcome:
            return outcome


def _request(agent: AgentId, edict: int | None = None) -> Request:
    messages = [{"role": "user", "content": "Reply with the word OK."}]
    return Request(agent, "probe", messages, edict=edict, max_tokens=64)


def _deadline(settings: Settings, agent: AgentId) -> float:
    return time.monotonic() + min(PROBE_S, settings.timeout_of(agent))
