"""Install Sansheng as a user would, away from the checkout, and have it deliver an edict.

python -m tests.installed dist/sansheng-*.whl
python -m tests.installed git+file://$PWD --python python3.13
"""

import argparse
import os
import re
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.conftest import is_inherited
from tests.fakes.anthropic import FakeAnthropic
from tests.fakes.telegram import FakeTelegram
from tests.support.scripts import ScriptedCourt
from tests.support.waiting import until


def install(source, python, folder):
    subprocess.run([python, "-m", "venv", folder], check=True)
    subprocess.run([folder / "bin/pip", "install", "--quiet", source], check=True)
    return folder / "bin/sansheng"


def check(sansheng, folder):
    env = {name: value for name, value in os.environ.items() if not is_inherited(name)}
    env |= {"SANSHENG_HOME": str(folder / "home"), "TMPDIR": str(folder), "PYTHONPATH": ""}
    away = {"env": env, "cwd": folder, "stdin": subprocess.DEVNULL}
    subprocess.run([sansheng, "demo"], check=True, timeout=300, stdout=subprocess.DEVNULL, **away)
    print("sansheng demo ended well")
    with FakeAnthropic(ScriptedCourt()) as model, FakeTelegram() as telegram:
        env |= {
            "SANSHENG_MODEL__API_KEY": model.key,
            "SANSHENG_MODEL__BASE_URL": model.url,
            "SANSHENG_TELEGRAM__TOKEN": telegram.token,
            "SANSHENG_TELEGRAM__BASE_URL": telegram.url,
        }
        subprocess.run([sansheng, "doctor"], check=True, timeout=300, stdout=subprocess.DEVNULL, **away)
        printed = folder / "printed.txt"
        with printed.open("w") as out, subprocess.Popen([sansheng, "run"], stdout=out, **away) as bot:
            try:
                _give_an_order(telegram.user(), printed)
                subprocess.run([sansheng, "health"], check=True, timeout=60, **away)
            finally:
                bot.terminate()
        assert bot.returncode == 0, f"SIGTERM ended it with {bot.returncode}"
    print("sansheng run delivered an edict")


def _give_an_order(owner, printed):
    owner.ask(until(lambda: re.search(r"/pair [\w-]+", printed.read_text()))[0])
    owner.say("Write a greeting")
    assert until(lambda: owner.files.get("hello.txt"), 120, lambda: owner.texts) == b"# Hello from T1\n"
    # These read the data files that a package could lack.
    owner.ask("/language zh", "中文")
    owner.ask("/templates", "周报")
    owner.say("/page 1")
    owner.wait_for("edict-1.html")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("source", help="a wheel, a folder or a git URL")
    parser.add_argument("--python", default=sys.executable)
    options = parser.parse_args()
    with TemporaryDirectory(prefix="sansheng-") as folder:
        check(install(options.source, options.python, Path(folder, "venv")), Path(folder))
