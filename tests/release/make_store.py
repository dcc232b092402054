"""Makes data/store.tar.xz. It runs against commit 984075d, and never against later code:

    git worktree add --detach ../release 984075d
    cp -r tests/release ../release/tests/
    cd ../release && make .venv/installed-dev && .venv/bin/python -m tests.release.make_store

Then copy the file back. It holds:

    home/         store/data as `kill -9` of every process left it, and the owner's template
    backup.gz     `sansheng backup` of that store
    shop.bundle   the project's repository, with the branch that waits to be merged
    seen.json     the time, the chat's messages, the `--json` outputs and the request that was cut off
"""

import json
import subprocess
import sys
import threading
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.fakes.anthropic import say
from tests.release import files, story
from tests.release.stage import DATA, staged
from tests.release.story import ORDERS
from tests.support.process import ROOT
from tests.support.repos import git, make_repo
from tests.support.scripts import veto

RELEASE = "984075d"
PACKAGES = ("bot", "pipeline", "storage", "config")
HELD = {story.INSPECTING: ("inspect", 0), story.AUDITING: ("audit", 0), story.CUT_OFF: ("work", 2)}
"""The phase and the turn at which the model stops answering."""


def require_release(bot):
    assert not git(ROOT, "diff", "--stat", RELEASE, "--", *PACKAGES), f"This is not commit {RELEASE}."
    code = f"import {', '.join(PACKAGES)}; print({', '.join(f'{name}.__file__' for name in PACKAGES)})"
    found = subprocess.check_output([sys.executable, "-c", code], env=bot.env, cwd=bot.home, text=True)
    assert all(Path(path).is_relative_to(ROOT) for path in found.split()), found


def is_held(request):
    return HELD.get(request.edict) == (request.phase, request.turn)


def script(request):
    if is_held(request):
        return say("Never sent.").held(threading.Event())
    if (request.edict, request.phase) == (story.VETOED, "review"):
        return veto(story.VETOES[len(request.messages) // 2])
    return story.court()(request)


def play(stage, shop):
    bot, owner = stage.bot, stage.owner
    owner.ask(bot.expect(r"/pair \S+")[0])
    for command in ("/language en", "/budget daily 37", f"/model hubu {story.MODEL}"):
        owner.ask(command)
    stage.guest.ask(owner.ask("/invite").text.splitlines()[-1])

    owner.send_file(*story.ATTACHMENT, caption=ORDERS[story.DELIVERED])
    stage.file(story.module(story.DELIVERED))
    owner.say(ORDERS[story.REFORM])
    owner.press(stage.question(story.REFORM), 1)
    stage.file(story.module(story.REFORM))
    owner.say(ORDERS[story.OFFERED])
    stage.question(story.OFFERED)
    owner.say(ORDERS[story.VETOED])
    stage.question(story.VETOED)
    for number in HELD:
        owner.say(ORDERS[number])
        bot.until(lambda number=number: any(map(is_held, stage.model.seen(edict=number))))
    owner.say(ORDERS[story.QUEUED])
    bot.until(lambda: bot.json("status")["edicts"][-1]["state"] == "Next")

    owner.ask("/memory pin 1")
    owner.ask(f"/project add file://{shop} cellar")
    owner.ask("/project use cellar")
    owner.ask(f"/schedule add daily 4:17 {ORDERS[story.SCHEDULED]}")
    stage.telegram.wait_until_confirmed()
    time.sleep(3)  # For the progress messages to come to rest.


def make(folder):
    made_at, shop = int(time.time()), make_repo(folder / "shop", story.SHOP)
    with staged(folder, script, **story.CONFIG) as stage:
        bot = stage.bot
        require_release(bot)
        files.write(bot.home, {"templates/prices.toml": story.TEMPLATE.encode()})
        bot.start()
        play(stage, shop)
        bot.kill()
        kept = [*bot.home.glob("store/data/*"), *bot.home.glob("templates/*")]
        made = {path.relative_to(folder).as_posix(): path.read_bytes() for path in kept}
        assert bot.cli("backup", folder / "backup.gz").returncode == 0
        commands = ["status", "audit", f"show {story.DELIVERED}", f"show {story.CUT_OFF}"]
        seen = {
            "made_at": made_at,
            "messages": [
                {name: getattr(message, name) for name in ("id", "chat", "thread", "text", "buttons")}
                for message in stage.telegram.messages
            ],
            "json": {command: bot.json(*command.split()) for command in commands},
            "cut_off": stage.model.seen(edict=story.CUT_OFF)[-1].body,
        }
    git(shop, "bundle", "create", "--quiet", folder / "shop.bundle", "--branches")
    made |= {name: (folder / name).read_bytes() for name in ("backup.gz", "shop.bundle")}
    made["seen.json"] = json.dumps(seen, ensure_ascii=False).encode()
    files.pack(DATA / "store.tar.xz", files.moved(made, folder, files.FOLDER, made_at))


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        make(Path(scratch).resolve())
