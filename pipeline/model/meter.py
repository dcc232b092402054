"""A step's call to a model: checked against the budgets before, and paid for after."""

import time
from collections.abc import Callable
from uuid import uuid4

from config.roles import AgentId
from config.timezone import local_time
from pipeline.model import budget, client, prices
from pipeline.model.client import Outcome, Request
from pipeline.rules.events import OverBudget
from pipeline.run import Run
from storage import ledger
from storage.records.edict import Edict
from storage.steps import Fenced
from storage.store import Tx, key

RECEIPT_S = 3600


def agent_of(run: Run) -> AgentId:
    assert run.duty.agent != "workshop"
    return run.duty.agent


def edict_of(run: Run) -> int | None:
    return run.docket.id if isinstance(run.docket, Edict) else None


def check_stop(run: Run) -> None:
    if run.stop.is_set():
        raise Fenced(run.step.id)


def ask(
    run: Run,
    request: Request,
    deadline: float,
    keep: Callable[[Tx, Outcome], None] = lambda tx, outcome: None,
) -> Outcome | OverBudget:
    """`keep` saves the outcome in the transaction that records its cost.

    An attempt that has lost its step records the cost all the same, and raises `Fenced`.
    """
    check_stop(run)
    if overspend := budget.overspend(run, request.agent):
        return OverBudget(overspend)
    began = time.monotonic()
    outcome, usage = client.send(run.settings, request, deadline, run.stop)
    usd = prices.cost(run.settings, run.settings.model_of(request.agent), usage)
    spend = ledger.Spend(
        usd=(usd or 0) + usage.searches * prices.SEARCH_USD,
        tokens=usage.tokens,
        unpriced_tokens=usage.tokens if usd is None else 0,
        calls=1,
        seconds=time.monotonic() - began,
    )

    receipt = key("charged", uuid4().hex)

    def charge(tx: Tx) -> None:
        # A commit whose answer was lost with the connection is made again.
        if tx.read(receipt):
            return
        tx.set(receipt, b"1", RECEIPT_S)
        step = run.step.id if run.duty.task.kind == "answer" else None
        ledger.record(tx, spend, request.agent, local_time(run.settings, time.time()), request.edict, step)

    def settle(tx: Tx) -> None:
        charge(tx)
        keep(tx, outcome)

    try:
        run.commit(settle)
    except Fenced:
        run.store.transact(charge)
        raise
    check_stop(run)
    return outcome
