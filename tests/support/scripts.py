"""A scripted court, for `FakeAnthropic`: a sensible answer in every phase, each easy to replace.

    court = ScriptedCourt(review=in_order(veto(), APPROVE))
    with FakeAnthropic(court) as model: ...

Left alone, it makes any message an edict with one subtask, which writes hello.txt and passes every gate.
Give a phase a reply or a function of the request; so too a subtask, through `subtasks`:

    ScriptedCourt(
        plan=plan(subtask("T1", "a.txt"), subtask("T2", "b.txt", assigned_to="libu", depends_on=["T1"])),
        subtasks={"T2": turns(call("run", command="cp a.txt b.txt"), DONE)},
    )

The default answers use only what a request holds, so they survive restarts and serve many edicts at once.
"""

import re

from tests.fakes.anthropic import call, calls, say

TITLE = "Write a greeting"
APPROVE = call("submit_review", approve=True, reasons=[], suggestions=[])
DONE = call("submit_work", summary="Wrote the files.")
PASS = call("submit_inspection", approve=True, findings=[])
REPORT = call("submit_report", summary="The work is done.", issues=[], recommendations=[])
CONFIRM = call("submit_confirm", approve=True, reason="It is in order.")
REFUSE = call("submit_confirm", approve=False, reason="It is not needed.")


def edict(title=TITLE, **fields):
    return call("submit_edict", **{"title": title, "summary": title, "priority": "P2"} | fields)


def fast_track(path="hello.txt", assigned_to="gongbu", **fields):
    criteria = [criterion("C1", f"test -s {path}")]
    return edict(
        fast_track={"assigned_to": assigned_to, "paths": [path], "acceptance_criteria": criteria}, **fields
    )


def criterion(id, check=None, text="The work is there"):
    return {"id": id, "text": text} | ({"check": check} if check else {})


def subtask(id="T1", *paths, check=None, **fields):
    """Its one criterion, `C-` and its id, is by default that its first path exists."""
    paths = list(paths) or ["hello.txt"]
    return {
        "id": id,
        "assigned_to": "gongbu",
        "description": f"Write {paths[0]}",
        "depends_on": [],
        "paths": paths,
        "acceptance_criteria": [criterion(f"C-{id}", check or f"test -s {paths[0]}")],
    } | fields


def plan(*subtasks, **fields):
    """A script that submits this plan, with a response to each reason of the veto that it follows."""

    def script(request):
        reasons = re.findall(r"^Reason \d+:", _opening(request), re.MULTILINE)
        form = {
            "objective": "Deliver what was asked for",
            "approaches": ["Write it directly", "Generate it"],
            "subtasks": list(subtasks) or [subtask()],
            "acceptance_criteria": [],
            "risk_notes": [],
            "rollback": "Delete the files",
            "responses": ["Mended."] * len(reasons),
        }
        return call("submit_plan", **form | fields)

    return script


def veto(*reasons):
    reasons = list(reasons) or ["The plan ignores empty input."]
    return call("submit_review", approve=False, reasons=reasons, suggestions=["Add a criterion for it."])


def write(files):
    """One reply that writes these files, given as {path: content}."""
    return calls(*(("write_file", {"path": path, "content": content}) for path, content in files.items()))


def turns(*replies):
    """A script that gives these replies in turn each time that its phase opens, and repeats the last."""
    return lambda request: _play(replies[min(request.turn, len(replies) - 1)], request)


def writes(files):
    """A ministry that writes these files and submits."""
    return turns(write(files), DONE)


def work(request):
    """Write each of the subtask's paths that is no glob (hello.txt if all are), and submit."""
    paths = re.findall(r"^It may change: (.*)$", request.text, re.MULTILINE)[-1].split(", ")
    named = [path for path in paths if "*" not in path] or ["hello.txt"]
    return writes(dict.fromkeys(named, f"# Hello from {request.subtask}\n"))(request)


def reject(rule="R06", path="hello.txt", reason="The input is not validated."):
    return call("submit_inspection", approve=False, findings=[{"rule": rule, "path": path, "reason": reason}])


def remedy(action="retry", **fields):
    """A script that applies the remedy to the subtask in trouble, or to the first if none is named."""

    def script(request):
        named = re.findall(r"^Subtask (\S+), given to", _opening(request), re.MULTILINE)[0]
        return call("submit_remedy", **{"action": action, "subtask": named, "note": "Mend it."} | fields)

    return script


def audit(*unmet):
    """A script that finds every criterion met but those whose ids are given."""

    def script(request):
        ids = re.findall(r"one result for each of: (.*?)\. ", request.text)[-1]
        results = [
            {"criterion": id, "met": id not in unmet, "evidence": "Missing." if id in unmet else "Seen."}
            for id in ids.split(", ")
            if id != "(none)"
        ]
        return call("submit_audit", approve=not unmet, results=results)

    return script


class ScriptedCourt:
    """`phases` and `subtasks` may be changed while it runs."""

    def __init__(self, subtasks=None, **phases):
        defaults = {
            "triage": edict(),
            "answer": say("Here is the answer."),
            "plan": plan(),
            "review": APPROVE,
            "work": work,
            "inspect": PASS,
            "remedy": remedy(),
            "report": REPORT,
            "audit": audit(),
            "confirm": CONFIRM,
            "summarise": say("The work is under way."),
            "probe": say("ready"),
        }
        assert phases.keys() <= defaults.keys(), f"No such phase: {phases.keys() - defaults.keys()}"
        self.phases = defaults | phases
        self.subtasks = subtasks or {}

    def __call__(self, request):
        own = self.subtasks.get(request.subtask) if request.phase == "work" else None
        return _play(own or self.phases[request.phase], request)


def _play(script, request):
    while callable(script):
        script = script(request)
    return script


def _opening(request):
    """What the model has been told since its present step began."""
    return request.text[max(request.text.rfind("\n# Edict "), 0) :]
