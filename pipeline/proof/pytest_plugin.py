"""A pytest plugin that is copied into a check's sandbox. It writes down each test's result, by name.

It runs under the project's own Python, so it keeps to old syntax and imports nothing of ours.
"""

from __future__ import annotations

import gc
import json
import os
from pathlib import Path
from typing import Any


def pytest_addoption() -> None:
    # This is called before the project's code is loaded. Searching pytest's own objects for garbage, at its
    # end, would take a quarter of a short run. PyPy cannot freeze.
    if "SANSHENG_PYTEST" in os.environ and hasattr(gc, "freeze"):
        gc.freeze()


def pytest_configure(config: Any) -> None:
    # Taken out of the environment, so that a pytest which the tests themselves start is left alone.
    request = os.environ.pop("SANSHENG_PYTEST", None)
    if request:
        # One broken or failing test must not hide the results of the others.
        config.option.continue_on_collection_errors = True
        config.option.maxfail = 0
        config.pluginmanager.register(
            Recorder(Path(str(config.rootdir)), json.loads(Path(request).read_text()))
        )


class Recorder:
    def __init__(self, rootdir: Path, request: dict[str, Any]) -> None:
        self.rootdir = rootdir
        self.request = request

    def name(self, nodeid: str) -> str:
        file, separator, rest = nodeid.partition("::")
        return os.path.relpath(self.rootdir / file, self.request["root"]) + separator + rest

    def write(self, nodeid: str, state: str) -> None:
        with Path(self.request["results"]).open("a") as results:
            results.write(json.dumps([self.name(nodeid), state]) + "\n")

    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        only = set(self.request["only"])
        items[:] = [item for item in items if not only or self.name(item.nodeid) in only]

    def pytest_sessionfinish(self, session: Any) -> None:
        # If none of the chosen tests is here, exit code 5 would keep a later command from running.
        if self.request["only"] and session.exitstatus == 5:
            session.exitstatus = 0

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed:
            self.write(report.nodeid, "broken")

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.failed:
            self.write(report.nodeid, "failed" if report.when == "call" else "broken")
        elif report.skipped or (report.passed and report.when == "call"):
            self.write(report.nodeid, report.outcome)
