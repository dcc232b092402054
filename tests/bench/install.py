"""How long a newcomer waits, from a fresh clone to the end of `make demo`. It downloads every dependency."""

import os
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.bench.figures import Figure
from tests.support.process import ROOT


def measure(size):
    with TemporaryDirectory(prefix="sansheng-bench-") as folder:
        subprocess.run(["git", "clone", "--quiet", ROOT, f"{folder}/clone"], check=True)
        first, again = _demo(Path(folder)), _demo(Path(folder))
    return [Figure("A fresh clone to the end of `make demo`", first, "s", again, "the next", at_most=45)]


def _demo(folder):
    """As on a machine with no uv and empty caches."""
    env = os.environ | {"UV_CACHE_DIR": str(folder / "uv"), "PIP_NO_CACHE_DIR": "1", "TMPDIR": str(folder)}
    quiet = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL}
    began = time.perf_counter()
    subprocess.run(["make", "demo", "UV="], cwd=folder / "clone", env=env, check=True, **quiet)
    return time.perf_counter() - began
