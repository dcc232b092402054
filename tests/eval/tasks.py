"""The tasks: each file in tasks/ is a tiny repository, an order, withheld tests and a reference solution."""

import tomllib
from dataclasses import dataclass, field
from pathlib import Path

from pipeline.workspace.workspace import Workspace

# The file that the withheld tests become, and a command that no test settings of the work can switch off.
RUNNERS = {
    "python": ("test_withheld.py", "pytest -q -c /dev/null --rootdir . --noconftest -o pythonpath=$PWD"),
    "javascript": ("withheld.test.js", "node --test"),
}
WITHHELD_S = 60


@dataclass(frozen=True)
class Task:
    name: str
    about: str
    order: str
    test: str
    """The project's own test command."""
    files: dict[str, str]
    withheld: str
    solution: dict[str, str]
    deletes: list[str] = field(default_factory=list)
    """The files that the reference solution removes."""
    language: str = "python"

    @property
    def message(self) -> str:
        """The order, as both the court and the one agent get it."""
        return f"In {self.name}: {self.order}"

    def is_solved_in(self, workspace: Workspace) -> bool:
        """Add the withheld tests to these files, and run them in the sandbox."""
        path, runner = RUNNERS[self.language]
        workspace.files.write(path, self.withheld)
        return workspace.run(f"{runner} {path}", timeout=WITHHELD_S).exit_code == 0


TASKS = {
    path.stem: Task(path.stem, **tomllib.loads(path.read_text(encoding="utf-8")))
    for path in sorted(Path(__file__).with_name("tasks").glob("*.toml"))
}
