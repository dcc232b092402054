import time
from datetime import date, datetime

import pytest

from config.settings import Budget, Limits, Settings, local_time, zone
from pipeline.agents.meter import ping_step
from pipeline.engine.engine import Engine
from pipeline.model import prices
from pipeline.model.endpoint import endpoint_of
from pipeline.model.protocol import Usage
from pipeline.rules.events import Answered, OverBudget
from storage import dockets, ledger, preferences
from storage.records.owner import Preferences
from storage.records.report import Spend
from tests.fakes.anthropic import in_order, say

MIXED = Usage(input=10_000, output=1_000, cache_read=20_000, cache_write=4_000)


def serving(home, name, **sections):
    return endpoint_of(Settings(home=home, model={"name": name}, **sections), "hubu")


@pytest.mark.parametrize(
    ("name", "usd"),
    [
        ("claude-sonnet-5-6", 0.02 + 0.01 + 0.002 + 0.01),
        ("claude-sonnet-5-5", 0.02 + 0.01 + 0.002 + 0.01),
        ("claude-opus-5-6", 0.01 + 0.002),
        ("my-local-model", None),
    ],
)
def test_prices_come_from_the_owner_then_our_list_then_the_library(tmp_path, name, usd):
    own = {"claude-opus-5-6": {"input": 1, "output": 2, "cache_read": 0, "cache_write": 0}}
    assert prices.cost(serving(tmp_path, name, prices=own), MIXED) == pytest.approx(usd)


@pytest.mark.parametrize(
    "usage", [MIXED, Usage(input=prices.HAIKU_TIER_TOKENS), Usage(input=300_000, output=9)]
)
def test_the_shipped_tier_of_haiku_agrees_with_the_library(tmp_path, usage):
    haiku = serving(tmp_path, prices.HAIKU)
    listed = prices._listing(haiku.model, haiku.url, usage)
    assert prices.cost(haiku, usage) == pytest.approx(float(listed.total_price))
    assert prices.window(haiku) == listed.model.context_window


def test_every_suggested_name_has_a_price(tmp_path):
    settings = Settings(home=tmp_path)
    names = prices.priced_names(settings)
    assert "claude-haiku-5-5" in names and all(prices.is_priced(serving(tmp_path, name)) for name in names)


def test_the_ledger_totals_by_edict_day_month_and_agent(store):
    spend = Spend(usd=0.25, tokens=10, unpriced_tokens=1, calls=1, seconds=0.5)
    for agent, day, edict in [("hubu", 24, 1), ("hubu", 25, 2), ("taizi", 25, None)]:
        store.transact(lambda tx, a=agent, d=day, e=edict: ledger.record(tx, spend, a, date(2026, 12, d), e))
    assert ledger.edict_spend(store, 1) == spend and ledger.edict_spend(store, 3) == Spend()
    assert ledger.by_agent(store) == {"hubu": spend + spend, "taizi": spend}
    assert [each.usd for each in ledger.totals(store, ["2026-12-24", "2026-12-25", "2026-12"])] == [
        0.25,
        0.5,
        0.75,
    ]


def test_a_call_is_costed_with_its_cache_tokens_and_searches(steps, model, store):
    more = {"cache_read_input_tokens": 10**6, "server_tool_use": {"web_search_requests": 3}}
    model.script = in_order(say("OK").using(10**6, 10**5, **more))
    assert isinstance(ping_step(steps.run()), Answered) and model.requests[0].phase == "probe"
    spend = ledger.by_agent(store, ledger.edict_account(1))["zhongshu"]
    assert (spend.usd, spend.tokens, spend.calls) == (pytest.approx(2 + 1 + 0.1 + 0.03), 2_100_000, 1)


@pytest.mark.parametrize("scope", ["edict", "daily", "monthly"])
@pytest.mark.parametrize(
    ("unit", "name", "limit"), [("usd", "claude-sonnet-5-6", 2), ("tokens", "local", 10**6)]
)
def test_no_call_is_made_at_a_limit_until_it_is_raised(steps, model, store, scope, unit, name, limit):
    steps.configure(budget={f"{scope}_{unit}": limit}, model={"name": name})
    model.script, run = in_order(say("OK").using(10**6, 0)), steps.run()
    assert isinstance(ping_step(run), Answered)
    over = ping_step(run).overspend
    assert (over.scope, over.unit, over.spent, over.base, len(model.requests)) == (
        scope,
        unit,
        limit,
        limit,
        1,
    )

    raised = run.edict.model_copy(update={"allowance": 2})
    if scope != "edict":
        raised = run.court.model_copy(update={"allowances": {over.period: 2}})
    store.transact(lambda tx: dockets.save(tx, raised))
    assert isinstance(ping_step(run), Answered) and isinstance(ping_step(run), OverBudget)


@pytest.mark.parametrize("timezone", ["Pacific/Kiritimati", "Pacific/Pago_Pago"])
def test_a_day_ends_at_the_owners_midnight(steps, timezone):
    steps.configure(timezone=timezone, budget={"daily_usd": 0.0001})
    ping_step(steps.run())
    over = ping_step(steps.run()).overspend
    resets = datetime.fromtimestamp(over.resets_at, zone(steps.settings))
    assert over.period == ledger.day(local_time(steps.settings, time.time()))
    assert (resets.hour, resets.minute, (resets.date() - date.fromisoformat(over.period)).days) == (0, 0, 1)


def test_a_provider_that_reports_no_usage_is_charged_an_estimate(steps, model, store):
    model.script = in_order(say("word " * 600).using(0, 0))
    ping_step(steps.run())
    assert ledger.edict_spend(store, 1).tokens == 1000 + len("Reply with the word OK.") // 3


def test_while_every_stream_breaks_only_probes_are_paid_for_and_work_then_resumes(harness):
    harness.configure(limits=Limits(retry_delays_s=[0], outage_retry_s=600))
    working, harness.model.script = harness.model.script, in_order(say("Half").breaking("cut"))
    harness.engine(lambda engine: engine.open_edict(harness.message("Write a greeting")))

    def try_again():
        harness.engine(lambda engine: engine.wake("e1", "outage"))

    for _ in range(3):
        try_again()
    assert (len(harness.seen(phase="plan")), harness.edict().held) == (2, "outage")
    assert len(harness.seen(phase="probe", agent="zhongshu")) == 3
    harness.model.script = working
    try_again()
    assert harness.edict().report.status == "delivered"


@pytest.mark.parametrize("scope", ["edict", "daily", "monthly"])
def test_a_raise_does_not_multiply_a_limit_that_is_changed_later(harness, scope):
    harness.configure(budget=Budget(**{f"{scope}_usd": 1e-9}))
    harness.engine(lambda engine: engine.open_edict(harness.message("Write a greeting")))
    harness.store.transact(lambda tx: Engine(tx, harness.settings).decide(1, 1, harness.message("")))
    harness.configure(budget=Budget(**{f"{scope}_usd": 1e-6}))
    harness.engine(lambda engine: None)
    assert (harness.edict().held, len(harness.model.requests)) == ("budget", 1)


def test_a_limit_that_is_lowered_holds_for_an_attempt_that_is_under_way(steps, store):
    run = steps.run()
    assert isinstance(ping_step(run), Answered)
    store.transact(lambda tx: preferences.save(tx, Preferences(budget={"edict_usd": 1e-6})))
    assert isinstance(ping_step(run), OverBudget)
