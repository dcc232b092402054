"""What the demo's model says in each phase. The last reply of a phase repeats."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from config.words import Words

CONVERTER = '''\
"""Print a CSV file as a Markdown table: python csv2md.py FILE"""

import csv
import sys


def table(rows):
    if not rows:
        return ""
    lines = [rows[0], ["---"] * len(rows[0]), *rows[1:]]
    return "".join("| " + " | ".join(map(cell, line)) + " |\\n" for line in lines)


def cell(text):
    return text.replace("|", "\\\\|").replace("\\n", "<br>")


if __name__ == "__main__":
    with open(sys.argv[1], newline="", encoding="utf-8-sig") as file:
        print(table(list(csv.reader(file))), end="")
'''

TESTS = """\
from csv2md import table


def test_the_first_row_is_the_header():
    assert table([["a", "b"], ["1", "2"]]) == "| a | b |\\n| --- | --- |\\n| 1 | 2 |\\n"


def test_a_pipe_stays_inside_its_cell():
    assert "x\\\\|y" in table([["x|y"]])


def test_an_empty_file_gives_nothing():
    assert table([]) == ""
"""

SAMPLE = 'item,note\ntea,"green, hot"\nink,red|black\n'

MANUAL = """\
# csv2md

{about}

    python csv2md.py sample.csv

| item | note |
| --- | --- |
| tea | green, hot |
| ink | red\\|black |
"""

CHECKS = {
    "tests_pass": "python -m pytest -q test_csv2md.py",
    "pipes_escaped": "echo 'x|y' | python csv2md.py /dev/stdin | grep -F 'x\\|y'",
    "empty_file": 'out=$(python csv2md.py /dev/null) && test -z "$out"',
    "sample_awkward": "grep -q ',.*,' sample.csv && grep -qF '|' sample.csv",
    "manual_true": 'out=$(python csv2md.py sample.csv) && test "$out" = "$(tail -n 4 README.md)"',
}


@dataclass(frozen=True)
class ScriptedCall:
    tool: str
    arguments: dict[str, Any]


Script = dict[str, list[ScriptedCall | str]]
"""By phase, or for a ministry's work by subtask."""


def script(words: Words) -> Script:
    def line(key: str) -> str:
        return words.line(f"demo.{key}")

    def work(files: dict[str, str], check: str, summary: str) -> list[ScriptedCall | str]:
        return [
            *(
                ScriptedCall("write_file", {"path": path, "content": content})
                for path, content in files.items()
            ),
            ScriptedCall("run", {"command": CHECKS[check]}),
            ScriptedCall("submit_work", {"summary": line(summary)}),
        ]

    vetoes: list[dict[str, Any]] = [
        {"approve": False, "reasons": [line(f"veto{n}")], "suggestions": [line(f"advice{n}")]} for n in "123"
    ]
    results = [{"criterion": _id(name), "met": True, "evidence": line("audited")} for name in CHECKS]
    return {
        "triage": [
            line("greeting"),
            ScriptedCall("submit_edict", {"title": line("title"), "summary": line("order")}),
        ],
        "plan": [ScriptedCall("submit_plan", _plan(line, vetoed)) for vetoed in range(3)],
        "review": [ScriptedCall("submit_review", review) for review in [*vetoes, {"approve": True}]],
        "T1": work({"csv2md.py": CONVERTER, "test_csv2md.py": TESTS}, "tests_pass", "summary"),
        "T2": work({"sample.csv": SAMPLE}, "sample_awkward", "sample_summary"),
        "T3": work({"README.md": MANUAL.format(about=line("manual_text"))}, "manual_true", "manual_summary"),
        "inspect": [ScriptedCall("submit_inspection", {"approve": True})],
        "remedy": [
            ScriptedCall("submit_remedy", {"action": "escalate", "subtask": "T1", "note": line("no_remedy")})
        ],
        "report": [ScriptedCall("submit_report", {"summary": line("report")})],
        "audit": [ScriptedCall("submit_audit", {"approve": True, "results": results})],
    }


def _plan(line: Callable[[str], str], vetoed: int) -> dict[str, Any]:
    """Each of the first two vetoes is answered with one more criterion."""
    code_checks = ["tests_pass", "pipes_escaped", "empty_file"][: 1 + vetoed]
    subtasks: list[tuple[str, str, str, list[str], list[str], list[str]]] = [
        ("T1", "gongbu", "subtask", [], ["csv2md.py", "test_csv2md.py"], code_checks),
        ("T2", "hubu", "sample", [], ["sample.csv"], ["sample_awkward"]),
        ("T3", "libu", "manual", ["T1", "T2"], ["README.md"], ["manual_true"]),
    ]
    return {
        "objective": line("title"),
        "approaches": [line("approach1"), line("approach2")],
        "subtasks": [
            {
                "id": id,
                "assigned_to": ministry,
                "description": line(description),
                "depends_on": needs,
                "paths": paths,
                "acceptance_criteria": [{"id": _id(c), "text": line(c), "check": CHECKS[c]} for c in checks],
            }
            for id, ministry, description, needs, paths, checks in subtasks
        ],
        "rollback": line("rollback"),
        "responses": [line(f"answer{vetoed}")] if vetoed else [],
    }


def _id(check: str) -> str:
    return f"C{list(CHECKS).index(check) + 1}"
