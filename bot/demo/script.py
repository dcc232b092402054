"""What the demo's model says in each phase. The last reply of a phase repeats."""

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

RUN_TESTS = "python -m pytest -q test_csv2md.py"
RUN_SCRIPT = "printf 'a,b\\n1,2\\n' > $TMPDIR/t.csv && python csv2md.py $TMPDIR/t.csv | grep -F '| 1 | 2 |'"


@dataclass(frozen=True)
class Call:
    tool: str
    arguments: dict[str, Any]


Script = dict[str, list[Call | str]]


def script(words: Words) -> Script:
    def line(key: str) -> str:
        return words.line(f"demo.{key}")

    criteria = [
        {"id": "C1", "text": line("tests_pass"), "check": RUN_TESTS},
        {"id": "C2", "text": line("script_runs"), "check": RUN_SCRIPT},
    ]
    subtask = {
        "id": "T1",
        "assigned_to": "gongbu",
        "description": line("subtask"),
        "paths": ["csv2md.py", "test_csv2md.py"],
        "acceptance_criteria": criteria,
    }
    plan = {
        "objective": line("title"),
        "approaches": ["csv", "pandas"],
        "subtasks": [subtask],
        "rollback": line("rollback"),
    }
    vetoes = [
        {"approve": False, "reasons": [line(f"veto{n}")], "suggestions": [line(f"advice{n}")]} for n in "123"
    ]
    results = [{"criterion": each["id"], "met": True, "evidence": each["check"]} for each in criteria]
    return {
        "triage": [
            line("greeting"),
            Call("submit_edict", {"title": line("title"), "summary": line("order")}),
        ],
        "plan": [
            Call("submit_plan", plan | {"responses": said})
            for said in ([], [line("answer1")], [line("answer2")])
        ],
        "review": [Call("submit_review", review) for review in [*vetoes, {"approve": True}]],
        "work": [
            Call("write_file", {"path": "csv2md.py", "content": CONVERTER}),
            Call("write_file", {"path": "test_csv2md.py", "content": TESTS}),
            Call("run", {"command": RUN_TESTS}),
            Call("submit_work", {"summary": line("summary")}),
        ],
        "inspect": [Call("submit_inspection", {"approve": True})],
        "remedy": [Call("submit_remedy", {"action": "escalate", "subtask": "T1", "note": line("no_remedy")})],
        "report": [Call("submit_report", {"summary": line("summary")})],
        "audit": [Call("submit_audit", {"approve": True, "results": results})],
    }
