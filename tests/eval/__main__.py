"""`make eval`: try small tasks with withheld tests on the court and on one agent, with your own model."""

import argparse
import math
import os
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from config.loading import SettingsError, load_settings, settings_file
from config.roles import AGENTS
from config.settings import Budget, Settings
from pipeline.model import client, prices
from pipeline.model.endpoint import endpoint_of
from pipeline.sandbox.directory import toolchain_path
from pipeline.sandbox.protocol import SandboxError
from pipeline.sandbox.registry import choose
from storage.connection import opened
from storage.store import StoreError
from tests.eval import court, one_agent, scores
from tests.eval.tasks import TASKS, Task
from tests.eval.trial import EvalError, Result, Trial

CONTESTANTS = {"court": court.by_the_court, "agent": one_agent.by_one_agent}


def main(arguments: list[str]) -> None:
    options = _options(arguments)
    tasks = [TASKS[name] for name in dict.fromkeys(options.names or TASKS)]
    results: dict[str, list[Result]] = {name: [] for name in CONTESTANTS if options.only in (None, name)}
    try:
        with TemporaryDirectory(prefix="sansheng-eval-") as folder:
            settings = _settings(load_settings(), Path(folder, "home"), options)
            _check_machine(settings, tasks)
            print(
                _notice(settings, len(tasks) * len(results)), court.POLICY, sep="\n", end="\n\n", flush=True
            )
            _check_models(settings)
            _try_all(settings, tasks, results, options.chat)
    except (EvalError, SandboxError, SettingsError, StoreError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit("Stopped. The trial that was under way is not counted.")
    finally:
        if any(results.values()):
            print(f"\n{scores.table(results)}")


def _try_all(settings: Settings, tasks: list[Task], results: dict[str, list[Result]], chat: bool) -> None:
    settings.home.mkdir()
    with opened(settings) as store:
        for task in tasks:
            for name, own in results.items():
                trial = Trial(store, settings, task)
                own.append(trial.run(CONTESTANTS[name]))
                if chat and name == "court":
                    print(court.chat(trial), end="\n\n")
                print(scores.line(name, own[-1]), flush=True)


def _options(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m tests.eval",
        description=__doc__,
        epilog="tasks:\n" + "\n".join(f"  {name:10} {task.about}" for name, task in TASKS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", metavar="TASK", help="all by default")
    parser.add_argument("--only", choices=CONTESTANTS, help="leave the other one out")
    parser.add_argument("--usd", type=float, default=1, help="the cap on each trial (%(default)s)")
    parser.add_argument("--tokens", type=int, default=500_000, help="that for unpriced models (%(default)s)")
    parser.add_argument("--minutes", type=float, default=20, help="the time for each trial (%(default)s)")
    parser.add_argument("--chat", action="store_true", help="print what the court says to its owner")
    options = parser.parse_intermixed_args(arguments)
    if unknown := [name for name in options.names if name not in TASKS]:
        parser.error(f"there is no task {unknown[0]}; choose from {', '.join(TASKS)}")
    for name in ("usd", "tokens", "minutes"):
        if not 0 < getattr(options, name) < math.inf:
            parser.error(f"--{name} must be a number above 0")
    return options


def _settings(owners: Settings, home: Path, options: argparse.Namespace) -> Settings:
    """The owner's models and sandbox, and none of their store, chats, projects, prompts or budgets."""
    if not any(endpoint_of(owners, agent).key for agent in AGENTS):
        raise EvalError(
            f"No model key is set. Run `make setup`, or set api_key under [model] in {settings_file()} "
            "(or SANSHENG_MODEL__API_KEY; for a local server any text will do)."
        )
    # Each trial has an empty ledger, so the day's and the month's limits take in its triage too.
    caps = {
        f"{scope}_{unit}": getattr(options, unit)
        for scope in ("edict", "daily", "monthly")
        for unit in ("usd", "tokens")
    }
    return Settings(
        home=home,
        model=owners.model,
        agents=owners.agents,
        prices=owners.prices,
        sandbox=owners.sandbox,
        limits=owners.limits.model_copy(update={"work_max_s": options.minutes * 60}),
        budget=Budget(**caps),
    )


def _check_machine(settings: Settings, tasks: list[Task]) -> None:
    if choose(settings.sandbox.mode).needs_approval:
        raise EvalError("No sandbox is in use, and nobody is there to approve commands. See `make doctor`.")
    path = os.pathsep.join(map(str, toolchain_path([])))
    if any(task.language == "javascript" for task in tasks) and not shutil.which("npm", path=path):
        others = " ".join(task.name for task in TASKS.values() if task.language == "python")
        raise EvalError(f'The JavaScript tasks need Node and npm. Install them, or add ARGS="{others}".')


def _check_models(settings: Settings) -> None:
    """A wrong key or address would otherwise look like a row of unsolved tasks."""
    endpoints = {agent: endpoint_of(settings, agent) for agent in AGENTS}
    for agent in {(each.url, each.key, each.model): agent for agent, each in endpoints.items()}.values():
        if error := client.ping(settings, agent):
            raise EvalError(f"{settings.model_of(agent)} does not answer. {error.detail}")


def _notice(settings: Settings, trials: int) -> str:
    budget, models = settings.budget, sorted({settings.model_of(agent) for agent in AGENTS})
    lines = [
        f"The court uses {', '.join(models)}; the one agent uses {settings.model_of(one_agent.AGENT)}.",
        f"This may spend ${trials * budget.edict_usd:.2f}: {trials} × ${budget.edict_usd:.2f} a trial. "
        "The call that crosses a trial's cap is its last, and is paid for. Ctrl-C stops.",
    ]
    endpoints = [endpoint_of(settings, agent) for agent in AGENTS]
    if unpriced := sorted({each.model for each in endpoints if not prices.is_priced(each)}):
        lines.append(
            f"No price is known for {', '.join(unpriced)}, so there the cap is "
            f"{trials * budget.edict_tokens:,} tokens: {trials} × {budget.edict_tokens:,}."
        )
    return "\n".join(lines)


if __name__ == "__main__":
    main(sys.argv[1:])
