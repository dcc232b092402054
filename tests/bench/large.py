"""The CPU time of one small edict in a large repository, and of a setup that leaves many files."""

import ctypes
import os
import random
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from tests.bench import orders
from tests.bench.figures import Figure
from tests.bench.proof import SUITES
from tests.bench.rig import Rig
from tests.support.repos import commit, make_repo

FILES = 20_000
HISTORY_MB = 200
SETUP_FILES = 30_000
FILES_PER_FOLDER = 20
PATIENCE_S = 900
PR_SET_CHILD_SUBREAPER = 36
# Its runs cost next to nothing, and a suite that names no tests is run most often.
SUITE = SUITES["exit code only"]
INSTALLER = f"""\
import pathlib
import sys

for number in range(int(sys.argv[2])):
    path = pathlib.Path(sys.argv[1], f"package{{number // 100}}", f"part{{number // {FILES_PER_FOLDER}}}")
    path.mkdir(parents=True, exist_ok=True)
    (path / f"file{{number}}.js").write_text(f"exports.value = {{number}};\\n" * 40)
"""


def repository(size):
    files, megabytes = size(FILES), size(HISTORY_MB)
    with TemporaryDirectory(prefix="sansheng-bench-") as folder:
        small = make_repo(Path(folder, "small"), orders.SHOP | SUITE.files)
        large = make_repo(Path(folder, "large"), orders.SHOP | SUITE.files)
        grow(large, files, megabytes)
        (first, later), (small_first, small_later) = cpu_of_edicts(large), cpu_of_edicts(small)
    name = f"CPU for a one-subtask edict on {files:,} files and {megabytes} MB of history"
    return [
        Figure(name, later, "s", small_later, "on five files", at_most=15),
        Figure(f"{name}, the project's first", first, "s", small_first, "on five files"),
    ]


def setup_files(size):
    count, seconds = size(SETUP_FILES), {}
    for place in ("vendor", "node_modules"):
        with TemporaryDirectory(prefix="sansheng-bench-") as folder:
            files = {"install.py": INSTALLER, ".gitignore": f"/{place}/\n"}
            repo = make_repo(Path(folder, "shop"), orders.SHOP | SUITE.files | files)
            _, seconds[place] = cpu_of_edicts(repo, setup=f"python install.py {place} {count}")
    name = f"CPU for a one-subtask edict with {count:,} setup files under vendor/"
    return [Figure(name, seconds["vendor"], "s", seconds["node_modules"], "under node_modules/", times=2)]


def grow(repo, files, megabytes):
    """Add source files of about 2 kB, and one commit for each megabyte, which replaces a binary file."""
    branch = (repo / ".git/HEAD").read_text().split()[1]
    header = f"commit {branch}\ncommitter Bench <bench@localhost> 1700000000 +0000\ndata 4\nGrow\n".encode()
    noise = random.Random(0)

    def file(path, data):
        return f"M 100644 inline {path}\ndata {len(data)}\n".encode() + data + b"\n"

    with subprocess.Popen(["git", "fast-import", "--quiet"], cwd=repo, stdin=subprocess.PIPE) as git:
        git.stdin.write(header + f"from {branch}^0\n".encode())
        for number in range(files):
            folder = number // FILES_PER_FOLDER
            text = "".join(f"def f{n}(x):\n    return x + {noise.getrandbits(64)}\n\n\n" for n in range(45))
            git.stdin.write(file(f"src/area{folder // 25}/part{folder}/module{number}.py", text.encode()))
        for _ in range(megabytes):
            git.stdin.write(header + file("assets/picture.bin", noise.randbytes(10**6)))
    assert git.returncode == 0
    subprocess.run(["git", "reset", "--quiet", "--hard"], cwd=repo, check=True)


def cpu_of_edicts(repo, **project):
    """Of the project's first edict, and of a second. Each starts from a new commit."""
    projects = {"shop": {"repo": str(repo), "test": SUITE.command, **project}}
    with adopting_orphans(), Rig(orders.shop_court(), projects=projects) as rig:
        rig.patience_s = PATIENCE_S
        rig.ready()
        seconds = []
        for number in range(2):
            commit(repo, {"README.md": f"# Shop {number}\n"})
            before = cpu_of_descendants()
            _, edict = rig.order(orders.SHOP_ORDER)
            assert edict.report.proof == "proved"
            seconds.append(cpu_of_descendants() - before)
    return seconds


@contextmanager
def adopting_orphans():
    """Nobody waits for a sandbox's first process, so the CPU time inside it goes to whoever adopts it."""
    prctl = ctypes.CDLL(None).prctl
    assert prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0
    try:
        yield
    finally:
        prctl(PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)
        for child in psutil.Process().children():
            os.waitpid(child.pid, os.WNOHANG)


def cpu_of_descendants():
    """User and system time, with that of the processes that they have waited for."""
    total = 0
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total
