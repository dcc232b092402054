"""The demo's scripted model: what it says in each phase, and the loopback Messages API that says it."""

import json
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from typing import Any

from config.words import Words

TOKEN_BYTES = 4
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


class ScriptedModel(ThreadingHTTPServer):
    """A server, so that the demo uses the real client too. The last reply of a phase repeats."""

    def __init__(self, script: Script) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self._script = script
        self._turns: Counter[str] = Counter()
        self._ids = count(1)

    def events(self, part: str, request: bytes) -> Iterator[dict[str, Any]]:
        replies = self._script[part]
        reply = replies[min(self._turns[part], len(replies) - 1)]
        self._turns[part] += 1
        id = next(self._ids)
        usage = {"input_tokens": len(request) // TOKEN_BYTES, "output_tokens": len(str(reply)) // TOKEN_BYTES}
        block: dict[str, Any]
        if isinstance(reply, ScriptedCall):
            block = {"type": "tool_use", "id": f"toolu_{id}", "name": reply.tool, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(reply.arguments)}
        else:
            block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": reply}
        message = {"id": f"msg_{id}", "type": "message", "role": "assistant", "content": [], "usage": usage}
        stop = "tool_use" if isinstance(reply, ScriptedCall) else "end_turn"
        yield {"type": "message_start", "message": message}
        yield {"type": "content_block_start", "index": 0, "content_block": block}
        yield {"type": "content_block_delta", "index": 0, "delta": delta}
        yield {"type": "content_block_stop", "index": 0}
        yield {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage}
        yield {"type": "message_stop"}


class _Handler(BaseHTTPRequestHandler):
    server: ScriptedModel

    def do_POST(self) -> None:
        request = self.rfile.read(int(self.headers["Content-Length"]))
        phase = self.headers["X-Sansheng-Phase"]
        part = self.headers["X-Sansheng-Subtask"] if phase == "work" else phase
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in self.server.events(part, request):
            self.wfile.write(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())

    def log_message(self, format: str, *args: Any) -> None:
        """The chat has the terminal."""
