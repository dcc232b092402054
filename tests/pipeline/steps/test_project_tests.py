"""The project's test command under its own limit, and corrected in config.toml while an edict is open."""

import pytest

from config.settings import Limits
from config.words import words_for
from pipeline.engine.engine import Engine
from pipeline.rules import causes
from storage.records import tasks
from storage.records.forms import Criterion
from tests.support.code_steps import Job
from tests.support.repos import make_repo, with_project


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "shop", {"Makefile": "test:\n\tsleep 600\n"})


def worked_on(job):
    job.prepare()
    job.edict.baseline = job.do(tasks.Baseline()).checks
    return job.work("T1", "echo 1 > a.txt").merge("T1").integrate().checks


def test_a_suite_gets_its_own_limit(store, settings, repo):
    settings = settings.model_copy(update={"limits": Limits(command_s=0.5)})
    job = Job(store, with_project(settings, repo, test="sleep 0.7", test_timeout_s=60), checks=["sleep 0.7"])
    assert [(check.exit_code, check.doubt) for check in worked_on(job)] == [(0, None)]


def test_a_plans_check_that_is_the_slow_suite_in_other_words_blocks_nothing(store, settings, repo):
    settings = settings.model_copy(update={"limits": Limits(command_s=0.5)})
    checks = ["make test", "make -s test", "sleep 600"]
    job = Job(store, with_project(settings, repo, test="make test"), checks=checks)
    assert [check.passed for check in worked_on(job)] == [True, True, False]


@pytest.mark.parametrize("language", ["en", "zh"])
@pytest.mark.parametrize("command", ["new", None])
def test_an_edict_that_recorded_no_command_takes_the_one_now_set(store, settings, repo, language, command):
    job = Job(store, with_project(settings, repo, test=command))
    job.edict.plan.acceptance_criteria = [
        Criterion(id="project-tests", text="The planner's own", check="mine"),
        Criterion(id="project-tests+", text=words_for(language).line("project_tests"), check="old"),
    ]
    queued = job.run(tasks.Baseline()).queued
    edict, _, _ = store.transact(lambda tx: Engine(tx, job.settings).begin(queued))
    assert [criterion.check for criterion in edict.criteria] == ["mine", *filter(None, [command])]


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        ("> jest\n\nsh: 1: jest: not found\n", "jest is not installed"),
        ("make: cargo: No such file or directory\nmake: *** [test] Error 127", "cargo is not installed"),
        ("/box/python/bin/python: No module named nose\n", "python: No module named nose"),
        (
            'npm error Missing script: "test"\nnpm error\nnpm error See the log',
            'npm error Missing script: "test"',
        ),
        (
            "Error while loading plugin \"pytest11\".\npluggy.PluginValidationError: Plugin 'flake8'\nhook",
            "pluggy.PluginValidationError: Plugin 'flake8'",
        ),
        ("INTERNALERROR> Traceback\nINTERNALERROR> KeyError: 'DB'", "KeyError: 'DB'"),
        ("ERROR: Missing required plugins: pytest-cov", "ERROR: Missing required plugins: pytest-cov"),
        ("go: go.mod requires go >= 1.99", "go: go.mod requires go >= 1.99"),
        ("src/lib.rs:1: error: expected `;`\ncould not compile `shop`", None),
        ("Error: Cannot find module './not-yet-written'", None),
    ],
)
def test_a_command_that_cannot_start_is_told_from_code_that_fails(output, cause):
    assert causes.never_started(1, output, 0) == bool(cause)
    assert cause in (None, causes.cause_of(output, words_for("en")))
