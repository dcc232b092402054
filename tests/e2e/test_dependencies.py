"""Work that changes the dependency files: one approval, a setup of its own, and no login in it."""

import json
from contextlib import ExitStack

import pytest

from config.settings import SandboxSettings
from pipeline.workspace import setups
from tests.fakes.anthropic import call, in_order
from tests.support.household import household
from tests.support.repos import make_repo, with_project
from tests.support.scripts import DONE, edict, plan, subtask, turns, write, writes

ORDER = "in shop, brew tea"
# A package manager: each line of requirements.txt becomes a module that knows what its setup was told.
INSTALL = """\
for name in $(sed 's/#.*//' requirements.txt); do
    test "$name" != nonesuch || { echo "ERROR: no package $name"; exit 1; }
    mkdir -p packages
    echo "NAME, TOLD = '$name', '$PIP_INDEX_URL $1'" > "packages/$name.py"
done
"""
SHOP = {
    "install.sh": INSTALL,
    "requirements.txt": "water\n",
    ".gitignore": "packages\n",
    "check.py": "import water\n",
}
BREW = {"brew.py": "import tea\n\n\ndef brew():\n    return tea.NAME\n"}
TEA = BREW | {"requirements.txt": "water\ntea\n"}
CHECK = "python -c \"import brew; assert brew.brew() == 'tea'\""
LOGIN = "http://owner:hunter2@127.0.0.1:9/simple"


@pytest.fixture
def shop(store, settings, tmp_path):
    with ExitStack() as stack:

        def start(work, setup="sh install.sh", base=settings):
            repo = make_repo(tmp_path / "shop", SHOP)
            project = {"setup": setup, "test": "python check.py", "env": {"PYTHONPATH": "packages"}}
            house = stack.enter_context(household(store, with_project(base, repo, **project)))
            order(house, work)
            return house

        yield start


@pytest.fixture
def setups_run(monkeypatch):
    """For each run with the network, whose files it ran on."""
    seen, run = [], setups._run_online

    def watch(*arguments, is_owners):
        seen.append("owner" if is_owners else "work")
        return run(*arguments, is_owners=is_owners)

    monkeypatch.setattr(setups, "_run_online", watch)
    return seen


def order(house, work, check=CHECK, **form):
    job = subtask("T1", "brew.py", "check.py", "requirements.txt", check=check)
    house.script(triage=edict(project="shop", **form), plan=plan(job), work=work)
    house.owner.say(ORDER)


def asked(house):
    return house.owner.wait_for("dependencies be installed")


def times_asked(house):
    return sum("dependencies be installed" in text for text in house.owner.texts)


def test_one_approval_gives_the_checks_the_dependencies_and_no_other_edict(shop, setups_run):
    house = shop(writes(TEA | {"check.py": "import water\nimport brew\n"}))
    question = asked(house)
    assert "$ sh install.sh\nrequirements.txt\n+ tea" in question.text and setups_run == ["owner"]
    house.owner.press(question, 1)
    house.owner.wait_for("#1 delivered")
    assert (house.edict().report.proof, times_asked(house), setups_run) == ("proved", 1, ["owner", "work"])

    # A comment installs nothing new, so this one is not asked, and has the owner's packages alone.
    files = {"brew.py": "TEA = None\n", "requirements.txt": "water  # to boil\n"}
    order(house, writes(files), check="test -s brew.py -a -e packages/water.py -a ! -e packages/tea.py")
    house.owner.wait_for("#2 delivered")
    assert times_asked(house) == 1

    order(house, writes({"brew.py": BREW["brew.py"] + "\n\nCUPS = 2\n"}), follows=1)
    house.owner.press(asked(house), 1)
    house.owner.wait_for("#3 delivered")
    assert house.edict(3).follows == 1 and setups_run == ["owner", "work", "work"]
    assert not any("cannot start" in text for text in house.owner.texts)


def test_a_ministry_adds_a_package_with_one_approval_and_no_login(shop, setups_run, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", LOGIN)
    add = call(
        "update_dependencies", command='echo tea >> requirements.txt; echo "# $PIP_INDEX_URL" >> brew.py'
    )
    look = call("run", command="cat brew.py packages/*")
    house = shop(turns(write(BREW), add, look, DONE), setup=f"sh install.sh {LOGIN}")
    question = asked(house)
    assert "$ echo tea >> requirements.txt" in question.text and "hunter2" not in question.text
    house.owner.press(question, 1)
    house.owner.wait_for("#1 delivered")
    address = LOGIN.replace("owner:hunter2@", "")
    seen = house.seen(phase="work")[-1].results[-1]
    assert f"# {address}" in seen and f"'tea', '{address} {address}'" in seen
    assert not any("hunter2" in request.text for request in house.seen(phase="work"))
    assert (house.edict().report.proof, times_asked(house)) == ("proved", 1)
    assert setups_run == ["owner", "work", "work"]


def test_a_denial_runs_nothing_and_the_work_must_do_without(shop, setups_run):
    without = {"brew.py": "def brew():\n    return 'tea'\n"}
    house = shop(turns(in_order(write(TEA), write(without)), DONE))
    house.owner.press(asked(house), "Deny")
    house.owner.wait_for("#1 delivered")
    assert "refused to install the changed dependencies" in house.seen(phase="work")[-1].text
    assert "requirements.txt to be installed" in json.dumps(house.edict().report.model_dump(mode="json"))
    assert (times_asked(house), setups_run) == (1, ["owner"])


def test_a_setup_that_fails_goes_back_with_its_output_and_other_dependencies_are_asked_about(shop):
    wrong = TEA | {"requirements.txt": "water\nnonesuch\n"}
    house = shop(turns(in_order(write(wrong), write(TEA)), DONE))
    house.owner.press(asked(house), "once")
    question = asked(house)
    assert "+ tea" in question.text and "ERROR: no package nonesuch" in house.seen(phase="work")[-1].text
    house.owner.press(question, 1)
    house.owner.wait_for("#1 delivered")


def test_a_ministry_that_undoes_a_failed_change_has_the_owners_packages_again(shop, settings):
    install = call("update_dependencies")
    steps = [
        write({"requirements.txt": "nonesuch\n"}),
        install,
        write({"requirements.txt": "water\n"}),
        install,
    ]
    finish = [call("run", command="ls packages"), write({"brew.py": "def brew():\n    return 'tea'\n"}), DONE]
    unconfined = settings.model_copy(update={"sandbox": SandboxSettings(mode="none")})
    house = shop(turns(*steps, *finish), base=unconfined)
    question = asked(house)
    assert "no sandbox" in question.text
    house.owner.press(question, 1)
    house.owner.wait_for("#1 delivered")
    results = "\n".join(house.results(phase="work"))
    assert "no package nonesuch" in results and "water.py" in results
