"""A project's setup and test commands: found, tried before planning, and corrected from the chat."""

from contextlib import ExitStack

import pytest

from pipeline.proof import runs
from pipeline.workspace import setups
from storage import preferences
from tests.fakes.anthropic import call
from tests.support.household import household
from tests.support.repos import make_repo, with_project
from tests.support.scripts import DONE, edict, plan, subtask, turns, write

ORDER = "in shop, write a greeting"
SHOP = {"pyproject.toml": "[tool.ruff]\n", "test_shop.py": "def test_shop():\n    assert True\n"}
MAKE = {"Makefile": "test:\n\t@printf 'ok 1 - sums\\nnot ok 2 - rounds\\n1..2\\n'; false\n"}


@pytest.fixture
def shop(store, settings, tmp_path):
    with ExitStack() as stack:

        def start(files=MAKE, confirm_plan=False, **project):
            configured = with_project(settings, make_repo(tmp_path / "shop", files), **project)
            house = stack.enter_context(household(store, configured, court={"confirm_plan": confirm_plan}))
            house.script(triage=edict(project="shop"))
            return house

        yield start


@pytest.fixture
def commands_run(monkeypatch):
    """Each run of a check, and whether the work was in its files."""
    seen, observe = [], runs._observe

    def watch(workspace, check, *rest, **named):
        seen.append((check.command, (workspace.root / "hello.txt").exists()))
        return observe(workspace, check, *rest, **named)

    monkeypatch.setattr(runs, "_observe", watch)
    return seen


def in_force(house):
    project = preferences.in_force(house.store, house.settings).projects["shop"]
    return project.setup, project.test


def asked_before_planning(house):
    question = house.owner.wait_for_decision()
    assert not house.seen(phase="plan")
    return question, question.text.splitlines()[0]


def test_found_commands_are_shown_for_one_tap_and_their_trial_is_the_starting_result(shop, commands_run):
    house = shop()
    house.owner.say(ORDER)
    question, headline = asked_before_planning(house)
    assert "shop uses make" in headline and "make test (1 passed, 1 already failing)" in question.text
    assert in_force(house) == (None, None)
    house.owner.press(question, 1)
    house.owner.wait_for("#1 delivered")
    assert in_force(house) == (None, "make test")
    assert commands_run.count(("make test", False)) == 1 and ("make test", True) in commands_run
    assert "Tests: make test" in house.owner.ask("/project", "Projects").text


def test_a_project_that_has_had_an_edict_goes_on_unasked(shop):
    house = shop()
    house.owner.say(ORDER)
    house.owner.press(house.owner.wait_for_decision(), "without")
    house.owner.wait_for("#1 delivered")
    house.owner.say(ORDER)
    house.owner.wait_for("#2 delivered")
    assert in_force(house) == (None, None)


def test_correcting_a_found_setup_that_fails_keeps_the_found_tests(shop):
    house = shop(SHOP | {"requirements.txt": "./no-such-folder\n"})
    house.owner.say(ORDER)
    question, headline = asked_before_planning(house)
    assert "cannot be set up" in headline and "no-such-folder" in headline
    assert "/project set shop setup" in question.text
    house.owner.say("/project set shop setup none")
    house.owner.wait_for("#1 delivered")
    assert in_force(house) == ("", "python -m pytest -q")


def test_a_missing_toolchain_is_named(shop):
    house = shop({"build.gradle": ""})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("pipeline.steps.trial.PROGRAMS", ["python"])
        house.owner.say(ORDER)
        question, headline = asked_before_planning(house)
    assert "gradle is not installed" in headline
    house.owner.press(question, 1)
    house.owner.wait_for("#1 delivered")


def test_a_setup_that_hangs_is_stopped_and_can_be_corrected(shop, monkeypatch):
    monkeypatch.setattr(setups, "SETUP_S", 1)
    house = shop(setup="sleep 600")
    house.owner.say(ORDER)
    assert "did not finish in 1 s" in asked_before_planning(house)[1]
    monkeypatch.setattr(setups, "SETUP_S", 600)
    house.owner.say("/project set shop setup `test “a b” = 'a b'`")
    house.owner.wait_for("#1 delivered")


def test_tests_that_cannot_start_are_asked_about_with_the_cause(shop):
    house = shop(
        SHOP | {"requirements.txt": "no-such-thing\n", "test_shop.py": "import no_such_thing\n"},
        test="pytset",
    )
    house.owner.say(ORDER)
    assert "cannot start: pytset is not installed" in asked_before_planning(house)[1]
    house.owner.say("/project set shop test pytest -q")
    question, headline = asked_before_planning(house)
    assert "No module named 'no_such_thing'" in headline
    house.owner.press(question, "Go ahead")
    house.owner.wait_for("#1 delivered")


def test_a_corrected_command_replaces_the_old_one_in_an_open_edict(shop, commands_run):
    house = shop(test="test ! -e hello.txt", confirm_plan=True)
    house.script(
        triage=edict(project="shop"), plan=plan(subtask(check="test ! -e hello.txt"), subtask("T2", "b"))
    )
    house.owner.say(ORDER)
    question = house.owner.wait_for_decision()
    house.owner.ask("/project set shop test test -e Makefile", "open edicts too")
    commands_run.clear()
    house.owner.press(question, "Begin")
    assert "You changed the test command" in house.owner.wait_for("#1 delivered").text
    assert {command for command, _ in commands_run} == {"test -e Makefile", "test -s b"}


def test_a_slow_suite_is_known_at_the_start_is_waited_for_once_and_blocks_nothing(shop, commands_run):
    house = shop({"Makefile": "test:\n\tsleep 600\n"}, test="make test", test_timeout_s=1)
    house.owner.say(ORDER)
    assert "/project set shop timeout" in house.owner.wait_for("do not finish in 1 s").text
    house.owner.wait_for("#1 delivered")
    assert [command for command, _ in commands_run].count("make test") == 1
    assert len([text for text in house.owner.texts if "do not finish" in text]) == 1


def test_the_projects_variables_reach_its_setup_its_ministries_and_its_checks(shop):
    url = "postgres://test:test@localhost/shop"
    check = f'test "$DB" = {url}'
    house = shop(setup=check, test=check, env={"DB": url})
    work = turns(call("run", command='echo "<$DB>"'), write({"hello.txt": "Hello"}), DONE)
    house.script(triage=edict(project="shop"), work=work)
    house.owner.say(ORDER)
    house.owner.wait_for("#1 delivered")
    assert any("@localhost/shop>" in str(result) for result in house.results(phase="work"))
    assert [each.exit_code for each in house.edict().integration.checks] == [0, 0]


def test_project_set_refuses_what_it_cannot_use_and_can_be_undone(shop):
    house = shop(test="make test")
    for typed, reply in {
        "shop test": "Say what to set",
        "shop deploy ./go": "Say what to set",
        "shp test true": "no project called",
        "shop timeout soon": "not a length of time",
        "shop timeout 20m": "now have 20 min",
        "shop test pytest —tb=short": "now: pytest --tb=short",
        "shop test default": "now: make test",
    }.items():
        house.owner.ask(f"/project set {typed}", reply)
    assert preferences.in_force(house.store, house.settings).test_limit_s("shop") == 1200
