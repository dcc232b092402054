"""Today's code opens the release's store and its backup, finds everything, and finishes what was open.

The data is moved to the test's folder, and made two days old whatever the date: the leases have run out,
the reminder and the schedule are due, and retention has taken nothing.
"""

import json
import time
from itertools import count

import pytest
from typer.testing import CliRunner

from bot.cli import app
from tests.fakes.telegram import Message
from tests.release import files, story
from tests.release.stage import DATA, staged
from tests.release.story import ORDERS, module, source
from tests.support.repos import git
from tests.support.scripts import DONE

AGE_S = 2 * files.DAY_S
FINISHED_TODAY = [story.VETOED, story.INSPECTING, story.AUDITING, story.CUT_OFF, story.QUEUED]


@pytest.mark.parametrize("kept_as", ["store", "backup"])
def test_everything_is_found_and_each_open_edict_reaches_its_report(tmp_path, kept_as):
    data = files.unpack(DATA / "store.tar.xz")
    made_at = json.loads(data["seen.json"])["made_at"]
    data = files.moved(data, files.FOLDER, tmp_path, made_at, int(time.time()) - AGE_S - made_at)
    seen = json.loads(data["seen.json"])
    files.write(tmp_path, {name: data[name] for name in data if kept_as == "store" or "/store/" not in name})
    shop = clone(tmp_path / "shop.bundle", tmp_path / "shop")

    with staged(tmp_path, script, **story.CONFIG) as stage:
        if kept_as == "backup":
            restored = stage.bot.cli("restore", tmp_path / "backup.gz")
            assert restored.returncode == 0, restored.stderr
        for command, printed in seen["json"].items():
            assert_holds(printed_by(stage, *command.split()), printed, command)

        stage.telegram.messages += [Message(**message) for message in seen["messages"]]
        stage.telegram.ids = count(10_000)
        offer, question = stage.question(story.OFFERED), stage.question(story.VETOED)
        stage.bot.start()
        stage.owner.press(question, 1)
        stage.owner.press(offer, "Merge")

        check_the_reports(stage)
        check_the_resumed_step(stage, seen["cut_off"])
        stage.bot.until(lambda: git(shop, "rev-parse", "main") == git(shop, "rev-parse", "edict/3"))
        assert (shop / module(story.OFFERED)).read_text() == source(story.OFFERED)
        check_the_chat(stage)
        assert "Traceback" not in stage.bot.log


def script(request):
    """gongbu does not write the cut-off work again, so it can come only from the checkpoint."""
    return DONE if (request.edict, request.phase) == (story.CUT_OFF, "work") else story.court()(request)


def clone(bundle, repo):
    git(bundle.parent, "clone", "--quiet", "--branch", "main", bundle, repo)
    git(repo, "branch", "--no-track", "edict/3", "origin/edict/3")
    git(repo, "remote", "remove", "origin")
    assert not (repo / module(story.OFFERED)).exists()
    return repo


def printed_by(stage, *arguments):
    """A command's JSON. It runs in this process, which saves starting Python for each."""
    done = CliRunner().invoke(
        app, [*map(str, arguments), "--json"], env={"SANSHENG_HOME": str(stage.bot.home)}
    )
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout)


def assert_holds(today, released, path):
    """Today's JSON has each value that the release printed. It may have more fields."""
    if isinstance(released, dict):
        for name, value in released.items():
            assert name in today, f"{path} has lost {name}"
            assert_holds(today[name], value, f"{path}.{name}")
    elif isinstance(released, list):
        assert len(today) == len(released), path
        for index, value in enumerate(released):
            assert_holds(today[index], value, f"{path}[{index}]")
    else:
        assert today == released, path


def check_the_reports(stage):
    for number in FINISHED_TODAY:
        assert stage.file(module(number)) == source(number)
        shown = printed_by(stage, "show", number)
        assert (shown["state"], shown["report"]["status"]) == ("Done", "delivered"), shown
    for number in (story.INSPECTING, story.AUDITING):
        assert not stage.model.seen(edict=number, phase="work"), "Finished work was done again."

    assert module(story.SCHEDULED) in stage.file(f"edict-{story.SCHEDULED}.patch")
    scheduled = printed_by(stage, "show", story.SCHEDULED)
    assert (scheduled["request"], scheduled["project"]) == (ORDERS[story.SCHEDULED], "cellar")
    fresh = stage.model.seen(edict=story.QUEUED, phase="work")[0]
    assert story.ADDITION in fresh.system and story.MEMORY in fresh.text


def check_the_resumed_step(stage, released):
    resumed = stage.model.seen(edict=story.CUT_OFF)[0]
    assert (resumed.agent, resumed.phase) == ("gongbu", "work")
    if all(resumed.body[part] == released[part] for part in ("model", "system", "tools")):
        assert resumed.messages == released["messages"]
    else:
        # Rule H1: under another prompt or other tools, the conversation begins anew from its record.
        assert "edit_file" in resumed.text and "echo counted the spoons" in resumed.text


def check_the_chat(stage):
    owner = stage.owner
    for command, wanted in {
        "/budget": "$37",
        "/model": story.MODEL,
        "/roster": story.ADDITION,
        "/memory gongbu": f"📌 {story.MEMORY}",
        "/project": "cellar",
        "/schedule": "17 4 * * *",
        "/templates prices": "List the prices of",
        "/memorials 茶叶": ORDERS[story.DELIVERED],
        f"/plan {story.VETOED}": module(story.VETOED),
    }.items():
        owner.ask(command, wanted)
    assert "guest" in stage.reply("/whoami", stage.guest).text

    owner.say(f"/files {story.DELIVERED}")
    assert stage.file(module(story.DELIVERED)) == source(story.DELIVERED)
    owner.say(f"/memorials {story.DELIVERED}")
    assert ORDERS[story.DELIVERED] in stage.file("memorial-1.md")
    owner.say(f"/page {story.DELIVERED}")
    page = stage.file("edict-1.html")
    assert story.ATTACHMENT[0] in page and story.MEMORY in page
