"""One small edict, from order to report."""

import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from tests.bench import orders
from tests.bench.figures import Figure
from tests.bench.rig import Rig

BY_HAND = f"""
git init -q
git add .
git -c user.name=Bench -c user.email=bench@localhost commit -qm Greet
ruff check -q --isolated --no-cache --select S
detect-secrets scan --no-verify
{orders.CHECK}
"""


def measure(size):
    with Rig(orders.full_court()) as rig:
        rig.ready()
        first, *later = [rig.order(orders.text())[0] for _ in range(1 + size(7))]
    bare = median(by_hand() for _ in range(size(3)))
    name = "A one-subtask edict, order to report"
    return [
        Figure(f"{name}, median", median(later), "s", bare, "its tools run once from a shell", at_most=2),
        Figure(f"{name}, the first after a start", first, "s", median(later), "later ones", at_most=2),
    ]


def by_hand():
    with TemporaryDirectory(prefix="sansheng-bench-") as folder:
        Path(folder, orders.FILE).write_text(orders.SOURCE.format(edict=1))
        env = {"HOME": folder, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
        began = time.perf_counter()
        subprocess.run(["sh", "-ec", BY_HAND], cwd=folder, env=env, check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - began
