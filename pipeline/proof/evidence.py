"""A check is evidence only if it has been seen to fail for want of the work (rule E7).

It must pass on the work, fail on the starting files under the work's tests, and fail on the change
hollowed out. Where tests are named, one and the same test must do all that.
"""

import time
from collections.abc import Collection
from dataclasses import dataclass, field

from config.text import clean
from pipeline.proof import file_roles
from pipeline.proof.hollow import CannotHollow
from pipeline.proof.runners import NOT_BUILT
from pipeline.proof.runs import Check, CheckRunner
from pipeline.proof.variants import Variants
from pipeline.workspace.scratch_repo import Tree
from storage.records.work import CheckRun, Proof, Weakness

# Hollow code may wait for ever, so an experiment gets only so much longer than the check took on the work.
LEAST_S = 20
SLOWDOWN = 4
QUICK_S = 10


class NoEvidence(Exception):
    def __init__(self, weakness: Weakness, detail: str = "") -> None:
        self.proof = Proof(weakness=weakness, detail=detail)


@dataclass
class Experiment:
    """One check against one piece of work."""

    runner: CheckRunner
    variants: Variants
    check: Check
    longest_s: float
    deadline: float
    """By `time.monotonic`."""
    unsteady: set[str]
    """The tests and commands that have both passed and failed on the same files. It adds those it finds."""
    _may_only_import: bool = False
    """The work's own tests may fail without it for no better reason than an import."""
    _on_work: CheckRun = field(init=False)
    _at_start: CheckRun = field(init=False)

    def prove(self, paths: Collection[str], whole_suite: bool = True) -> Proof:
        """Whether the check is evidence for these changed files.

        Without `whole_suite`, a slow suite whose tests cannot be selected is not run for it.
        """
        try:
            return self._prove(paths, whole_suite)
        except CannotHollow as error:
            return Proof(weakness="language", detail=clean(str(error)))
        except NoEvidence as error:
            return error.proof

    def _prove(self, paths: Collection[str], whole_suite: bool) -> Proof:
        variants = self.variants
        self._on_work = on_work = self.runner.run(self.check, variants.work)
        self.unsteady.update(on_work.unsteady)
        tests = [name for name in on_work.named("passed") if name not in self.unsteady]
        if self.check.command in self.unsteady or (on_work.named("passed") and not tests):
            raise NoEvidence("unsteady")
        if not paths:
            raise NoEvidence("no_change")
        # Only pytest and Go can be told which tests to run.
        selects = any(".py::" in name or ("::" in name and "go.mod" in variants.work) for name in tests)
        if (
            self.check.is_suite
            and variants.tests
            and not (selects or whole_suite or on_work.seconds < QUICK_S)
        ):
            raise NoEvidence("not_tried")
        self._at_start = self._run(variants.start, [])
        if not tests and (on_work.tests or self._at_start.tests or on_work.exit_code != 0):
            raise NoEvidence("no_tests")
        tests = self._fail_without_change(tests)
        if any(path not in paths and not file_roles.PROSE.search(path) for path in variants.change):
            tests = self._fail_without_these(paths, tests)
        # Tests that import a stub and call the old code beside it would fail with all of it emptied.
        emptied = (variants.changed_functions_emptied if self._may_only_import else variants.emptied)(paths)
        if emptied is not None:
            tests = self._fail_when_emptied(emptied, tests)
        # The suite has then run five times, and as its driver is never blanked a sixth run could add nothing.
        if not (self.check.is_suite and emptied is not None and variants.tests and not selects):
            tests = self._fail_when_blanked(variants.blanked(paths), tests, emptied is not None)
        tests = self._failed_steadily(tests)
        return Proof(tests=len(tests), new_tests=sum(name not in self._at_start.tests for name in tests))

    def _fail_without_change(self, tests: list[str]) -> list[str]:
        variants, passed_before = self.variants, set(self._at_start.named("passed"))
        touched = set(map(clean, variants.tests))
        likely = [name for name in tests if name not in passed_before or name.partition("::")[0] in touched]
        only_cases = all(file_roles.TEST_CASES.search(path) for path in variants.tests)
        if tests and not likely and only_cases and all(n.partition("::")[0] in variants.work for n in tests):
            raise NoEvidence("passes_without")
        run = self._run(variants.without_change, likely)
        failing = [name for name in tests if run.tests.get(name) == "failed"]
        self._may_only_import = bool(variants.tests) and not failing
        unloaded = [name for name in tests if self._did_not_load(name, run, variants.has_tests_in_new_code)]
        failing += [name for name in unloaded if name not in passed_before]
        if not failing and unloaded:
            # An old test also fails to load if its file merely imports something new. It speaks of the
            # change only if it had to be rewritten for it.
            as_it_was = self._run(variants.with_owners_tests(), unloaded)
            failing = [name for name in unloaded if as_it_was.tests.get(name) != "passed"]
        return self._require(run, tests, failing, "passes_without")

    def _fail_without_these(self, paths: Collection[str], tests: list[str]) -> list[str]:
        """Otherwise the rest of the change would vouch for these files, by using the old code in them."""
        run = self._run(self.variants.without(paths), tests)
        vanish = self.variants.has_tests_in_new_code
        failing = [n for n in tests if run.tests.get(n) == "failed" or self._did_not_load(n, run, vanish)]
        return self._require(run, tests, failing, "passes_without")

    def _failed_steadily(self, tests: list[str]) -> list[str]:
        """Where all rests on tests of the owner's that failed at the start, that may have been chance."""
        start = self.variants.start
        failed_once = self.variants.without_change == start and (tests or self.check.is_suite)
        if not failed_once or any(self._at_start.tests.get(name) != "failed" for name in tests):
            return tests
        run = self._run(start, tests, again=True)
        passed = [name for name in tests if run.tests.get(name) == "passed"]
        self.unsteady.update(passed if tests or run.exit_code else [self.check.command])
        return self._require(run, tests, [name for name in tests if name not in passed], "unsteady")

    def _fail_when_emptied(self, tree: Tree, tests: list[str]) -> list[str]:
        run = self._run(tree, tests)
        ran = any(name in run.tests for name in tests) if tests else not NOT_BUILT.search(run.output)
        if not ran:
            raise NoEvidence("does_not_build")
        failing = [name for name in tests if run.tests.get(name) in ("failed", "broken")]
        return self._require(run, tests, failing, "passes_hollow")

    def _fail_when_blanked(self, tree: Tree, tests: list[str], may_vanish: bool) -> list[str]:
        run = self._run(tree, tests)
        vanish = may_vanish and self.variants.has_tests_in_new_code
        failing = [n for n in tests if run.tests.get(n) == "failed" or self._did_not_load(n, run, vanish)]
        return self._require(run, tests, failing, "passes_hollow")

    def _did_not_load(self, name: str, run: CheckRun, may_vanish: bool) -> bool:
        if name in run.tests:
            return run.tests[name] == "broken"
        if not run.tests and run.exit_code:
            return True
        file, separator, _ = name.partition("::")
        broken = any(not separator or file.startswith(each) or each in file for each in run.named("broken"))
        return broken or (may_vanish and name not in self._at_start.tests)

    def _require(self, run: CheckRun, tests: list[str], failing: list[str], weakness: Weakness) -> list[str]:
        exit_counts = not tests or not (self.check.is_suite or self.variants.has_tests_in_new_code)
        if (tests and not failing) or (exit_counts and run.exit_code == 0):
            raise NoEvidence(weakness)
        return failing

    def _run(self, tree: Tree, only: list[str], again: bool = False) -> CheckRun:
        seconds = min(max(LEAST_S, SLOWDOWN * self._on_work.seconds), self.longest_s)
        if time.monotonic() + self._on_work.seconds > self.deadline:
            raise NoEvidence("too_slow")
        run = (self.runner.run_again if again else self.runner.run)(self.check, tree, only, seconds)
        if run.exit_code is None:
            raise NoEvidence("too_slow")
        return run
