"""A step's calls to its model: each is checked against the budgets first, and entered in the ledger after."""

import time
from collections.abc import Callable
from dataclasses import replace
from uuid import uuid4

from config.roles import AgentId
from config.settings import local_time
from pipeline.agents import budget
from pipeline.engine.attempt import Attempt
from pipeline.model import client, prices
from pipeline.model.endpoint import Endpoint, endpoint_of
from pipeline.model.protocol import ModelError, ModelRequest, Reply, Usage
from pipeline.rules.events import Answered, Failed, Outcome, OverBudget
from storage import ledger
from storage.records.edict import Edict
from storage.records.forms import Prose
from storage.records.report import Spend
from storage.steps import STEPS, Fenced, fence
from storage.store import Tx, key

RECEIPT_S = 3600


def agent_of(attempt: Attempt) -> AgentId:
    assert attempt.step.agent != "workshop"
    return attempt.step.agent


def edict_of(attempt: Attempt) -> int | None:
    return attempt.docket.id if isinstance(attempt.docket, Edict) else None


def raise_if_stopped(attempt: Attempt) -> None:
    if attempt.stop.is_set():
        raise Fenced(attempt.queued.id)


def call_model(
    attempt: Attempt,
    request: ModelRequest,
    deadline: float,
    keep: Callable[[Tx, Reply | ModelError], None] = lambda tx, result: None,
) -> Reply | ModelError | OverBudget:
    """`keep` saves the result in the transaction that records its cost.

    An attempt that has lost its step records the cost all the same, and raises `Fenced`.
    """
    raise_if_stopped(attempt)
    if overspend := budget.overspend(attempt, request.agent):
        return OverBudget(overspend)
    began = time.monotonic()
    request = replace(request, edict=edict_of(attempt), time_factor=attempt.docket.time_factor)
    result, usage = client.send(attempt.settings, request, deadline, attempt.stop)
    spend = spend_of(endpoint_of(attempt.settings, request.agent), usage, time.monotonic() - began)
    record(attempt, spend, request.agent, lambda tx: keep(tx, result))
    return result


def spend_of(endpoint: Endpoint, usage: Usage, seconds: float) -> Spend:
    usd = prices.cost(endpoint, usage)
    return Spend(
        usd=(usd or 0) + usage.searches * prices.SEARCH_USD,
        tokens=usage.tokens,
        unpriced_tokens=usage.tokens if usd is None else 0,
        calls=1,
        seconds=seconds,
    )


def record(
    attempt: Attempt, spend: Spend, agent: AgentId, keep: Callable[[Tx], None] = lambda tx: None
) -> None:
    """Enter a call in the ledger, once. Then raises `Fenced` if the attempt has lost its step."""
    receipt = key("charged", uuid4().hex)

    def charge(tx: Tx) -> None:
        # A commit whose answer was lost with the connection is made again.
        if tx.read(receipt):
            return
        tx.set(receipt, b"1", RECEIPT_S)
        today = local_time(attempt.settings, time.time())
        ledger.record(tx, spend, agent, today, edict_of(attempt), _own_account(attempt))

    def settle(tx: Tx) -> None:
        tx.read_ahead(STEPS.key(attempt.queued.id), receipt)
        fence(tx, attempt.queued)
        charge(tx)
        keep(tx)

    try:
        attempt.store.transact(settle)
    except Fenced:
        attempt.store.transact(charge)
        raise
    raise_if_stopped(attempt)


def _own_account(attempt: Attempt) -> str | None:
    """Look-ups, watches' runs and debates have small budgets of their own."""
    task = attempt.step.task
    if task.kind == "debate":
        return task.id
    return attempt.queued.id if task.kind in ("answer", "judge_news") else None


def failure(error: ModelError) -> Failed:
    """The outcome of an attempt that this error ends."""
    outage = error.kind == "transient" or error.cause == "silent"
    return Failed(error.kind, error.detail, error.retry_after, billed=error.billed, outage=outage)


def ping_step(attempt: Attempt) -> Outcome:
    """Do a `Ping` task: see whether the agent's model answers."""
    result = call_model(attempt, *client.ping_call(attempt.settings, agent_of(attempt), edict_of(attempt)))
    if isinstance(result, Reply):
        return Answered(Prose(text=result.text))
    return failure(result) if isinstance(result, ModelError) else result


def probe_first(attempt: Attempt) -> Outcome | None:
    """For a step whose calls keep failing at full price: ask for one word before sending it all again.

    Returns the attempt's outcome if the model is still down, and None if the step should go ahead.
    """
    if not attempt.step.costly_outages:
        return None
    match ping_step(attempt):
        case Failed(kind="transient" | "timeout") as fault:
            return replace(fault, kind="transient")
        case _:
            return None
