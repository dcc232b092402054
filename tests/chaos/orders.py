"""The orders of a chaos run, and the scripted court that carries them out."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from pipeline.agents.loop import CUT_OFF
from tests.fakes.anthropic import call
from tests.support import scripts

PROJECT = "shop"
FIRST, SECOND = b"# Hello from T1\n", b"# Hello from T2\n"


def fast(order):
    return scripts.ScriptedCourt(triage=scripts.fast_track(order.path("hello"), title=order.title))


def full(order, project=None, **phases):
    triage = scripts.edict(order.title, **({"project": project} if project else {}))
    plan = scripts.plan(scripts.subtask("T1", order.path("hello")))
    return scripts.ScriptedCourt(**{"triage": triage, "plan": plan} | phases)


def vetoed(order):
    """Its third veto puts a decision to the emperor, who adopts the plan."""
    return full(order, review=scripts.veto())


def asked(order):
    question = call("ask_emperor", question="In which language?", options=["English", "French"])
    plan = full(order).phases["plan"]
    return full(order, plan=lambda request: plan if "The emperor replied:" in request.text else question)


def shared(order):
    hello, notes, copy = map(order.path, ("hello", "notes", "copy"))

    def append_a_line(request):
        """Its effect shows if it is kept twice. Told that it was cut off, the model runs it again."""
        if request.turn == 0 or CUT_OFF in request.results:
            return call("run", command=f"cat {hello} >> {copy}")
        return scripts.DONE

    plan = scripts.plan(
        scripts.subtask("T1", hello),
        scripts.subtask("T2", notes, assigned_to="libu"),
        scripts.subtask("T3", copy, assigned_to="hubu", depends_on=["T1"]),
    )
    return full(order, plan=plan, subtasks={"T3": append_a_line})


def project(order):
    """It ends in a branch, which the emperor merges. Feishu's filter refuses its report's address."""
    summary = "Done, as ann@example.com asked."
    return full(order, PROJECT, report=call("submit_report", summary=summary, issues=[], recommendations=[]))


@dataclass(frozen=True)
class Shape:
    court: Callable
    files: dict
    share: int


SHAPES = {
    "fast": Shape(fast, {"hello": FIRST}, 4),
    "full": Shape(full, {"hello": FIRST}, 2),
    "vetoed": Shape(vetoed, {"hello": FIRST}, 1),
    "asked": Shape(asked, {"hello": FIRST}, 1),
    "shared": Shape(shared, {"hello": FIRST, "notes": SECOND, "copy": FIRST}, 2),
    "project": Shape(project, {}, 2),
}


@dataclass(frozen=True)
class Order:
    """Its title and its files bear its number, so that they can be told apart however late they come."""

    number: int
    shape: str

    @property
    def text(self):
        return f"Please carry out job {self.number}, which is {self.shape}."

    @property
    def title(self):
        return f"Carry out job {self.number}"

    @property
    def in_project(self):
        return self.shape == "project"

    @property
    def files(self):
        """Those that must come in the chat, apart from a project's patch."""
        return {self.path(stem): data for stem, data in SHAPES[self.shape].files.items()}

    def path(self, stem):
        return f"{stem}-{self.number}.txt"

    @classmethod
    def behind(cls, request):
        """A triage also shows the chat's earlier orders, whose numbers are lower."""
        found = re.findall(r"carry out job (\d+), which is (\w+)", request.text)
        return cls(*max((int(number), shape) for number, shape in found))


def answer(request):
    order = Order.behind(request)
    return SHAPES[order.shape].court(order)(request)
