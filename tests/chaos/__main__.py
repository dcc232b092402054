"""Kill the bot's processes at random while it works, and check that nothing is lost, stuck or doubled."""

import argparse
import os
import shutil
import sys
import tempfile
from pathlib import Path

from tests.chaos.figures import table
from tests.chaos.run import run
from tests.conftest import is_inherited


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--edicts", type=int, default=200)
    parser.add_argument("--kills", type=int, default=500)
    options = parser.parse_args()
    if options.edicts < 1 or options.kills < 0:
        parser.error("--edicts must be 1 or more, and --kills 0 or more")
    if sys.platform != "linux":
        parser.error("the chaos run needs Linux, where it can tell the bot's processes apart")
    for name in filter(is_inherited, list(os.environ)):
        del os.environ[name]
    home = Path(tempfile.mkdtemp(prefix="sansheng-chaos-"))
    outcome = run(home, options.seed, options.edicts, options.kills, progress=show_progress)
    print(f"Seed {options.seed}, on {os.cpu_count()} cores.\n\n{table(outcome)}")
    if outcome.faults:
        print("", *outcome.faults, f"The bot's home and log are kept in {home}.", sep="\n", file=sys.stderr)
        return 1
    shutil.rmtree(home)
    return 0


def show_progress(done, total):
    if done and done % 50 == 0:
        print(f"{done} of {total} orders and kills", file=sys.stderr)


sys.exit(main())
