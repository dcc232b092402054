"""What proof adds to a one-subtask edict in a small project: time, runs of its suite, calls and bytes."""

from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from storage.records.work import CheckRun
from storage.store import key
from tests.bench import orders
from tests.bench.figures import Figure, Table
from tests.bench.rig import Rig
from tests.support.repos import commit, make_repo

MOST_CALLS = 7
MOST_BYTES = 40_000
BANNER = "Running every test"
DRIVER = f"""\
import glob
import runpy

print("{BANNER}", flush=True)
for path in glob.glob("tests/test_*.py"):
    for name, test in runpy.run_path(path).items():
        if name.startswith("test_"):
            test()
"""
OLD_TESTS = {"tests/test_empty.py::test_empty", "tests/test_total.py::test_total"}


@dataclass(frozen=True)
class Suite:
    command: str
    most_runs: int
    files: dict = field(default_factory=dict)


SUITES = {
    "pytest": Suite("python -m pytest -q", 3),
    "exit code only": Suite("python run_tests.py", 5, {"run_tests.py": DRIVER}),
}


def check_runs(store):
    """Each run of a check that the store remembers, by its key."""
    names = store.redis.scan_iter(key("check-run", "*"))
    return {name: CheckRun.model_validate_json(store.redis.get(name)) for name in names}


def whole_suite_runs(runs):
    return sum(BANNER in run.output or run.tests.keys() >= OLD_TESTS for run in runs)


def measure(size):
    figures, rows = [], []
    for name, suite in SUITES.items():
        seconds, checking, runs, whole, calls, sent = zip(*_samples(suite, size(5)), strict=True)
        label = f"A proved edict in a project ({name}), order to report, median"
        rest = median(total - part for total, part in zip(seconds, checking, strict=True))
        figures.append(Figure(label, median(seconds), "s", rest, "less its checks' commands", at_most=2))
        rows.append(
            [
                name,
                f"{median(checking):.2f} s ({sum(checking) / sum(seconds):.0%})",
                max(runs),
                f"{max(whole)} (at most {suite.most_runs})",
                f"{max(calls)} (at most {MOST_CALLS})",
                f"{max(sent):,} (at most {MOST_BYTES:,})",
            ]
        )
    header = ["Suite", "Time in checks' commands", "Runs of checks", "Runs of the whole suite", "Model calls"]
    return [*figures, Table([*header, "Bytes to the main model, outside the work"], rows)]


def _samples(suite, count):
    """Each edict starts from a new commit, so none is spared the suite's run on the starting files."""
    with TemporaryDirectory(prefix="sansheng-bench-") as folder:
        repo = make_repo(Path(folder, "shop"), orders.SHOP | suite.files)
        with Rig(orders.shop_court(), projects={"shop": {"repo": str(repo), "test": suite.command}}) as rig:
            rig.ready()
            samples = []
            for number in range(1 + count):
                commit(repo, {"README.md": f"# Shop {number}\n"})
                samples.append(_sample(rig))
    # The first also clones the project.
    return samples[1:]


def _sample(rig):
    asked = len(rig.model.requests)
    with rig.bot.store() as store:
        earlier = check_runs(store)
        seconds, edict = rig.order(orders.SHOP_ORDER)
        runs = [run for name, run in check_runs(store).items() if name not in earlier]
    assert edict.report.proof == "proved"
    requests = rig.model.requests[asked:]
    checking, sent = sum(run.seconds for run in runs), orders.sent_to_main_model(requests)
    return seconds, checking, len(runs), whole_suite_runs(runs), len(requests), sent
