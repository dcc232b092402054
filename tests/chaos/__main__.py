"""Kill the bot's processes at random while it works, and check that nothing is lost, stuck or doubled."""

import argparse
import os
import shutil
import sys
import tempfile
from contextlib import nullcontext
from pathlib import Path

from tests.chaos import disk
from tests.chaos.figures import table
from tests.chaos.run import Plan, run
from tests.conftest import is_inherited


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--edicts", type=int, default=120)
    parser.add_argument("--kills", type=int, default=500)
    parser.add_argument("--lasting-s", type=float, default=30, help="how long each lasting chat fault lasts")
    parser.add_argument("--full-disks", type=int, default=2, help="how often the run's own disk is filled")
    options = parser.parse_args()
    if options.edicts < 1 or min(options.kills, options.lasting_s, options.full_disks) < 0:
        parser.error("--edicts must be 1 or more, and the others 0 or more")
    if sys.platform != "linux":
        parser.error("the chaos run needs Linux, where it can tell the bot's processes apart")
    for name in filter(is_inherited, list(os.environ)):
        del os.environ[name]
    if options.full_disks and not disk.enter_own_mounts():
        parser.error("a disk of the run's own needs `unshare` and user namespaces; try --full-disks 0")
    plan, folder = Plan(**vars(options)), Path(tempfile.mkdtemp(prefix="sansheng-chaos-"))
    with disk.small_disk(folder / "home") if plan.full_disks else nullcontext():
        outcome = run(folder, plan, show_progress)
        if outcome.faults and plan.full_disks:
            shutil.copytree(folder / "home", folder / "kept", True, shutil.ignore_patterns("socket"))
    print(f"Seed {plan.seed}, on {os.cpu_count()} cores.\n\n{table(outcome)}")
    if outcome.faults:
        print("", *outcome.faults, f"The bot's home and log are kept in {folder}.", sep="\n", file=sys.stderr)
        return 1
    shutil.rmtree(folder)
    return 0


def show_progress(done, total):
    if done and done % 50 == 0:
        print(f"{done} of {total} orders and faults", file=sys.stderr)


sys.exit(main())
