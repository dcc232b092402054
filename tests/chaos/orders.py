"""The orders of a chaos run, and the scripted court that carries them out."""

import re
from dataclasses import dataclass

from pipeline.agents.loop import CUT_OFF
from tests.fakes.anthropic import call
from tests.support import scripts

GREETING = b"# Hello from T1\n"


def append_a_line(request):
    """A command whose effect shows if it is kept twice. Told that it was cut off, the model runs it again."""
    if request.turn == 0 or CUT_OFF in request.results:
        return call("run", command="cat hello.txt >> copy.txt")
    return scripts.DONE


def ask_and_plan(request):
    question = call("ask_emperor", question="In which language?", options=["English", "French"])
    return scripts.plan() if "The emperor replied:" in request.text else question


@dataclass(frozen=True)
class Shape:
    court: scripts.ScriptedCourt
    files: dict
    share: int


SHAPES = {
    "fast": Shape(scripts.ScriptedCourt(triage=scripts.fast_track()), {"hello.txt": GREETING}, 4),
    "full": Shape(scripts.ScriptedCourt(), {"hello.txt": GREETING}, 3),
    # Its third veto puts a decision to the emperor, who adopts the plan.
    "vetoed": Shape(scripts.ScriptedCourt(review=scripts.veto()), {"hello.txt": GREETING}, 1),
    "asked": Shape(scripts.ScriptedCourt(plan=ask_and_plan), {"hello.txt": GREETING}, 1),
    "shared": Shape(
        scripts.ScriptedCourt(
            plan=scripts.plan(
                scripts.subtask("T1"),
                scripts.subtask("T2", "notes.txt", assigned_to="libu"),
                scripts.subtask("T3", "copy.txt", assigned_to="hubu", depends_on=["T1"]),
            ),
            subtasks={"T3": append_a_line},
        ),
        {"hello.txt": GREETING, "notes.txt": b"# Hello from T2\n", "copy.txt": GREETING},
        2,
    ),
}


@dataclass(frozen=True)
class Order:
    number: int
    shape: str

    @property
    def text(self):
        return f"Please carry out job {self.number}, which is {self.shape}."

    @classmethod
    def behind(cls, request):
        """A triage also shows the chat's earlier orders, whose numbers are lower."""
        found = re.findall(r"carry out job (\d+), which is (\w+)", request.text)
        return cls(*max((int(number), shape) for number, shape in found))


def answer(request):
    return SHAPES[Order.behind(request).shape].court(request)
