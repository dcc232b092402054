"""Runs acceptance checks, probes and the owner's tests on a tree, and says which of them fail (E4, E8)."""

from collections.abc import Sequence

from config.text import clean
from pipeline.engine.attempt import Attempt, Unapproved
from pipeline.proof import file_roles
from pipeline.proof.runners import RUNNER
from pipeline.proof.runs import Check, CheckRunner
from pipeline.proof.variants import Variants
from pipeline.rules import owners_tests
from pipeline.rules.owners_tests import Judgement, Licence
from pipeline.rules.paths import allows
from pipeline.sandbox.registry import choose
from pipeline.steps.dependencies import REFUSED, Dependencies
from pipeline.workspace.scratch_repo import ScratchRepo, Tree
from storage.records.docket import Permission
from storage.records.edict import Subtask
from storage.records.forms import Criterion
from storage.records.work import CheckResult, CheckRun, Snapshot

MOST_NAMES = 50


class Checker:
    def __init__(self, attempt: Attempt, repo: ScratchRepo) -> None:
        assert attempt.edict.start
        self.attempt = attempt
        self.repo = repo
        self.runner = CheckRunner(attempt.scope, repo, attempt.edict.start)
        self.suite = (attempt.project.test or "").strip() if attempt.project else ""
        self.not_installed: list[str] = []
        """The work's changed dependency files, if the emperor has refused to install them."""
        self._dependencies = Dependencies.of(attempt, repo)
        self._setup_failure: str | None = None

    def set_up(self, work: Snapshot) -> None:
        """Have every run but those on starting files get the work's dependencies. May raise `Unapproved`."""
        dependencies, edict = self._dependencies, self.attempt.edict
        if dependencies is None or not any(each.check for each in [*edict.criteria, *edict.probes]):
            return
        ruling, tree = dependencies.settle(work), self.repo.tree(work)
        if ruling and ruling.allowed:
            self._setup_failure = dependencies.install(ruling)
        elif ruling:
            self.not_installed = list(map(clean, dependencies.changed(tree)))
        self.runner.setup = dependencies.setup_for(tree)
        assert edict.start
        self._keep_own_dependencies(self.repo.tree(edict.start))

    def _keep_own_dependencies(self, start: Tree) -> None:
        if self._dependencies and self.attempt.edict.setups:
            self.runner.set_up(start, self._dependencies.setup_for(start))

    def check(self, command: str) -> Check:
        edict = self.attempt.edict
        strict = all(version.strict for version in edict.versions[-1:]) and command != self.suite
        return Check(command, strict, is_suite=command == self.suite)

    def variants(self, start: Tree, work: Tree) -> Variants:
        self._keep_own_dependencies(start)
        return Variants(self.repo, start, work, self.suite)

    def baseline(self, start: Tree, criteria: Sequence[Criterion]) -> list[CheckResult]:
        denied, runs = self._denied(), {}
        for command in dict.fromkeys(c.check for c in criteria if c.check):
            runs[command] = denied.get(command) or self.runner.run(self.check(command), start)
        return [_result(c.id, c.check, runs[c.check]) for c in criteria if c.check]

    def examine(
        self, variants: Variants, criteria: Sequence[Criterion], pending: Sequence[Subtask] = ()
    ) -> list[CheckResult]:
        """A result for each criterion that has a check, but none for a probe that may not run.

        `pending` are the subtasks whose work is not in these files yet.
        """
        denied, results = self._denied(), {}
        criteria = [c for c in criteria if not (c.check in denied and c in self.attempt.edict.probes)]
        for command in dict.fromkeys(c.check for c in criteria if c.check):
            if command in denied:
                results[command] = _result("", command, denied[command])
            elif self._setup_failure:
                results[command] = _result("", command, CheckRun(exit_code=None, output=self._setup_failure))
            elif command == self.suite:
                results[command] = self._owners_tests(variants, pending)
            else:
                results[command] = self._plans_check(self.check(command), variants, pending)
            if self.not_installed and not results[command].passed:
                results[command].output += f"\n[{REFUSED}]"
        return [results[c.check].model_copy(update={"criterion": c.id}) for c in criteria if c.check]

    def _plans_check(self, check: Check, variants: Variants, pending: Sequence[Subtask]) -> CheckResult:
        run = self.runner.run(check, variants.work)
        if run.exit_code:
            run = self.runner.confirm(check, variants.work, run)
        result = _result("", check.command, run)
        if run.exit_code is None and run.seconds and self._is_the_slow_suite(check):
            return result.model_copy(update={"excused": True, "doubt": "too_slow"})
        if not self.suite and result.passed and self._runs_owners_tests(check, run, variants):
            # With no test command in the settings, these are all that is known of the owner's tests.
            result.faults = self._compare(check, variants, pending)[1].faults
        return result

    def _runs_owners_tests(self, check: Check, run: CheckRun, variants: Variants) -> bool:
        if any(each.command == check.command and each.named_tests for each in self.attempt.edict.baseline):
            return True
        # Only its exit code is known, which tests that were merely added may rightly have changed.
        altered = [] if run.tests else variants.altered_tests
        scripts = file_roles.scripts_run_by(check.command)
        return any(path in scripts or RUNNER.search(check.command) for path in altered)

    def _owners_tests(self, variants: Variants, pending: Sequence[Subtask]) -> CheckResult:
        check = self.check(self.suite)
        first = self._suite_at_start()
        if first.exit_code is None and first.seconds:
            return first.model_copy(update={"excused": True, "doubt": "too_slow"})
        run = self.runner.run(check, variants.work)
        if run.exit_code is None:
            # A suite that had time to spare before has been made to hang.
            slow = first.seconds > self.runner.limit_s(check) / 2
            update = {"excused": True, "doubt": "too_slow"} if slow else {}
            return _result("", self.suite, run).model_copy(update=update)
        run, judgement = self._compare(check, variants, pending)
        result = _result("", self.suite, run)
        result.faults, result.excused = judgement.faults, not judgement.faults
        result.still_failing, result.removed = (
            judgement.still_failing[:MOST_NAMES],
            judgement.removed[:MOST_NAMES],
        )
        result.doubt = "uncompared" if judgement.uncompared else None
        return result

    def _suite_at_start(self) -> CheckResult:
        """The baseline's result, unless the command or its limit has been corrected since."""
        edict, check = self.attempt.edict, self.check(self.suite)
        limit_s = self.runner.limit_s(check)
        for each in edict.baseline:
            stands = each.exit_code is not None or each.seconds >= limit_s or edict.tests_cut_off_s == limit_s
            if each.command == self.suite and stands:
                return each
        assert edict.start
        return _result("", self.suite, self.runner.run(check, self.repo.tree(edict.start)))

    def _is_the_slow_suite(self, check: Check) -> bool:
        """Whether a plan's check runs, in other words, tests that are known not to finish."""
        if not (self.suite and RUNNER.search(check.command)):
            return False
        own = [each for each in self.attempt.edict.baseline if each.command == check.command]
        return bool(own) and all(e.exit_code is None and e.seconds for e in (*own, self._suite_at_start()))

    def _compare(
        self, check: Check, variants: Variants, pending: Sequence[Subtask]
    ) -> tuple[CheckRun, Judgement]:
        before, left = self.runner.run(check, variants.start), self.runner.run(check, variants.work)
        licence = self._licence(variants, pending, before)
        owners = variants.with_owners_tests(but=licence.globs)
        original = None if owners == variants.work else self.runner.run(check, owners)
        if owners_tests.judge(before, left, original, licence).faults:
            left = self.runner.confirm(check, variants.work, left) if left.exit_code else left
        if original and original.exit_code and owners_tests.judge(before, left, original, licence).faults:
            original = self.runner.confirm(check, owners, original)
            left.unsteady = sorted({*left.unsteady, *original.unsteady})
        return left, owners_tests.judge(before, left, original, licence)

    def _licence(self, variants: Variants, pending: Sequence[Subtask], before: CheckRun) -> Licence:
        edict, tests = self.attempt.edict, list(map(clean, variants.tests))
        touched = [path for path in tests if allows(edict.changes_tests, path)]
        cases = [path for path in map(clean, variants.start) if file_roles.TEST_CASES.search(path)]
        to_come = [glob for subtask in pending for glob in subtask.paths]
        own_paths = [glob for subtask in edict.subtasks.values() for glob in subtask.spec.paths]
        # Where a test's name gives its file, those in a pending subtask's paths are excused one by one.
        by_file = any(name.partition("::")[0] in variants.start for name in before.tests)
        tests_to_come = (allows(to_come, clean(path)) for path in variants.start if variants.is_test(path))
        return Licence(
            files={*map(clean, variants.start), *map(clean, variants.work)},
            globs=edict.changes_tests,
            touched=touched,
            touched_runner=not all(map(file_roles.TEST_CASES.search, touched)),
            deleted=[p for p in cases if p in tests and p not in variants.work and p not in touched],
            mending=edict.mode == "fast_track" and all(file_roles.belongs_to_tests(p, ()) for p in own_paths),
            pending=to_come,
            awaits_work=bool(pending) and (not variants.change or (not by_file and any(tests_to_come))),
        )

    def _denied(self) -> dict[str, CheckRun]:
        """Stand-ins for the runs that the emperor has refused. One tap covers every run of a command."""
        attempt, edict = self.attempt, self.attempt.edict
        commands = [c.check for c in [*edict.criteria, *edict.probes] if c.check]
        new = [each for each in dict.fromkeys(commands) if each not in edict.approved_checks]
        if not (new and choose(attempt.settings.sandbox.mode).needs_approval):
            return {}
        permission = Permission(need="command", subject="\n".join(new))
        allowed = attempt.verdict(permission)
        if allowed is None:
            raise Unapproved(permission)
        refusal = CheckRun(exit_code=None, output=attempt.words.line("step.check_denied"))
        return {} if allowed else dict.fromkeys(new, refusal)


def _result(criterion: str, command: str, run: CheckRun) -> CheckResult:
    return CheckResult(
        criterion=criterion,
        command=command,
        exit_code=run.exit_code,
        output=run.output,
        seconds=run.seconds,
        is_runner=bool(run.tests or RUNNER.search(command)),
        named_tests=len(run.tests),
        passing_tests=len(run.named("passed")),
        unsteady=run.unsteady[:MOST_NAMES],
        made=run.made,
    )
