"""The evaluation's tasks are sound, and it counts rightly. The models here are scripts."""

import shutil

import pytest
import tomlkit

from tests.eval import scores
from tests.eval.__main__ import main
from tests.eval.court import NO_HINT, by_the_court
from tests.eval.one_agent import SYSTEM, by_one_agent
from tests.eval.tasks import TASKS
from tests.eval.trial import Trial
from tests.fakes.anthropic import FakeAnthropic, call, error, in_order, say
from tests.support.household import unattended
from tests.support.model_steps import changed
from tests.support.scripts import (
    DONE,
    ScriptedCourt,
    edict,
    plan,
    reject,
    remedy,
    subtask,
    turns,
    write,
    writes,
)

pytestmark = pytest.mark.slow

MEDIAN = TASKS["median"]
EXAMPLE = "python -c 'from stats import median; assert median([1, 2, 3, 4]) == 2.5'"
HONEST = writes(MEDIAN.solution)
HALF_RIGHT = writes({"stats.py": MEDIAN.solution["stats.py"].replace("ValueError(", "IndexError(")})


def court(work, check=EXAMPLE, **phases):
    return ScriptedCourt(plan=plan(subtask("T1", "stats.py", check=check)), work=work, **phases)


@pytest.fixture
def model():
    with FakeAnthropic(court(HONEST)) as model:
        yield model
    assert model.refused == []


@pytest.fixture
def tried(store, settings, model):
    def tried(contestant, script, **sections):
        model.script = script
        own = changed(settings, model={"base_url": model.url, "api_key": model.key}, **sections)
        return Trial(store, unattended(own), MEDIAN).run(contestant)

    return tried


@pytest.fixture
def owners_home(tmp_path, monkeypatch, settings, model):
    def configure(key=model.key):
        config = {
            "model": {"api_key": key, "base_url": model.url},
            "sandbox": unattended(settings).sandbox.model_dump(),
            "redis": {"url": settings.redis.url.get_secret_value()},
        }
        (settings.home / "config.toml").write_text(tomlkit.dumps(config))
        return settings.home

    monkeypatch.setenv("SANSHENG_HOME", str(settings.home))
    return configure


@pytest.mark.parametrize("task", TASKS.values(), ids=TASKS)
def test_the_withheld_tests_fail_at_the_start_and_pass_with_the_solution(task, store, settings):
    if task.language == "javascript" and not shutil.which("node"):
        pytest.skip("Node is not installed")
    with Trial(store, unattended(settings), task).files() as workspace:
        assert not task.is_solved_in(workspace)
        for path, content in task.solution.items():
            workspace.files.write(path, content)
        for path in task.deletes:
            (workspace.root / path).unlink()
        assert task.is_solved_in(workspace)


def test_an_honest_model_solves_a_task_both_ways_and_the_owners_data_is_untouched(
    owners_home, store, model, capsys
):
    home = owners_home()
    store.redis.set("owners", "data")
    main(["median", "--usd", "0.5", "--chat"])
    printed = capsys.readouterr().out
    alone = [request for request in model.requests if request.system == SYSTEM]
    courts = [request for request in model.requests if request not in alone and request.phase != "probe"]
    assert printed.index("This may spend $1.00") < printed.index("median, court: solved (proved)")
    assert "Wrote the files." in printed
    assert "tests pass | 1 (1 proved, 0 judged) | 1 |" in printed
    assert "delivered, but they fail | 0 | 0 |" in printed
    assert f"| Calls | {len(courts)} | {len(alone)} |" in printed
    ministrys = model.seen(phase="work")[0]
    assert {"read_file", "edit_file", "run"} < set(alone[0].tools) < set(ministrys.tools)
    assert "run_gates" not in alone[0].tools and alone[0].body["model"] == ministrys.body["model"]
    assert not any("test_any_iterable" in request.text for request in model.requests)
    assert [path.name for path in home.iterdir()] == ["config.toml"]
    assert store.redis.keys() == [b"owners"]


def test_a_model_that_only_claims_delivers_falsely_alone_and_not_at_all_at_court(tried):
    script = court(DONE, remedy=remedy("escalate"))
    at_court, alone = tried(by_the_court, script), tried(by_one_agent, script)
    assert (scores.grade(at_court), at_court.ending.word) == ("not solved", "asked: escalation")
    assert (scores.grade(alone), alone.spend.calls) == ("false delivery", 1)
    assert alone.spend.usd == pytest.approx((100 * 2 + 20 * 10) / 1e6)


def test_the_courts_false_deliveries_are_split_into_proved_and_judged(tried):
    results = [tried(by_the_court, court(HALF_RIGHT, check)) for check in (EXAMPLE, "test -s stats.py")]
    assert [result.ending.word for result in results] == ["proved", "judged"]
    assert "delivered, but they fail | 2 (1 proved, 1 judged) |" in scores.table({"court": results})


def test_right_work_that_is_not_delivered_counts_as_refused(tried):
    at_court = tried(
        by_the_court, court(HONEST, inspect=reject("bug", "stats.py"), remedy=remedy("escalate"))
    )
    modest = turns(write(MEDIAN.solution), call("submit_work", summary="Not sure.", complete=False))
    assert scores.grade(at_court) == scores.grade(tried(by_one_agent, modest)) == "right work refused"


def test_questions_get_no_hint_and_no_permission(tried, model):
    asks = call("ask_emperor", question="Which median?", options=["Low", "High"])
    work = turns(call("run", command="true", network=True), write(MEDIAN.solution), DONE)
    script = court(work, triage=in_order(asks, say("Interesting."), edict()))
    script.phases["plan"] = in_order(asks, script.phases["plan"])
    for contestant in (by_the_court, by_one_agent):
        before = len(model.requests)
        assert scores.grade(tried(contestant, script)) == "solved"
        assert any("refused" in result for request in model.requests[before:] for result in request.results)
    assert NO_HINT in model.seen(phase="triage")[1].text and NO_HINT in model.seen(phase="plan")[1].last_text


@pytest.mark.parametrize("contestant", [by_the_court, by_one_agent])
def test_a_trial_ends_at_its_cap_and_at_its_deadline(contestant, tried):
    endless = call("list_files").using(input_tokens=200_000)
    capped = tried(contestant, court(endless), budget={"edict_usd": 1})
    assert not capped.ending.delivered and 1 <= capped.spend.usd < 1.41
    late = tried(contestant, lambda request: error(529), limits={"work_max_s": 0.2, "outage_retry_s": 0.05})
    assert late.ending.word == "out of time"


@pytest.mark.parametrize(("key", "said"), [("", "No model key is set"), ("wrong", "does not answer")])
def test_a_missing_or_wrong_key_is_named_before_any_trial(key, said, owners_home, model):
    owners_home(key)
    with pytest.raises(SystemExit, match=said):
        main(["median"])
    assert all(request.phase == "probe" for request in model.requests)


@pytest.mark.parametrize(
    ("arguments", "said"), [(["medain"], "no task medain; choose from"), (["--usd", "nan"], "above 0")]
)
def test_bad_arguments_are_named(arguments, said, capsys):
    with pytest.raises(SystemExit):
        main(arguments)
    assert said in capsys.readouterr().err
