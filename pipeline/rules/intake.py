"""From a new edict to its first plan (rules B3, B6, B8, and G6's stop on new edicts)."""

import re

from config.roles import Ministry
from config.words import join
from pipeline.rules import breakers, issues, labels, planning, plans, project_tests
from pipeline.rules.turn import EdictTurn
from storage.records import tasks
from storage.records.chat import Say
from storage.records.edict import PlanVersion, State
from storage.records.forms import EdictForm, SubtaskSpec
from storage.records.work import Snapshot

# taizi says what an order needs; these catch the plain cases that it misses, or never read.
NEEDS = {
    "deploy": re.compile(
        r"(^|[,.;:，。；：\n]|\b(and|then|please|now)\b)\s*(re)?deploy\b(?! (script|plan|doc|guide))"
        r"|部署到|(并|然后|请)(部署|上线)(?!方案|文档|计划|脚本)|发布上线",
        re.IGNORECASE,
    ),
    "search": re.compile(
        r"\bsearch (the web|online)\b|\blook \w* ?up online\b|上网(查|搜)|联网(查|搜)", re.IGNORECASE
    ),
}


def open_edict(turn: EdictTurn, form: EdictForm | None, ministry: Ministry | None = None) -> None:
    edict = turn.edict
    turn.log("taizi", "create", edict.title, "emperor", "taizi")
    turn.move(State.TAIZI, "taizi", "triaged" if form else "given as an edict, with no triage")
    if ministry:
        spec = SubtaskSpec(
            id="T1", assigned_to=ministry, description=edict.request, paths=["**"], acceptance_criteria=[]
        )
        edict.mode = "imperial_direct"
        edict.versions.append(
            PlanVersion(plan=plans.short_plan(edict.title, spec), author="taizi", at=turn.now, strict=True)
        )
    elif form and form.fast_track and issues.named_by(edict):
        turn.log("taizi", "fast_track_refused", "taizi has not read the issue")
    elif form and form.fast_track:
        plan = plans.fast_track(form, edict.request)
        if isinstance(plan, str):
            turn.log("taizi", "fast_track_refused", plan)
        else:
            edict.mode = "fast_track"
            edict.versions.append(PlanVersion(plan=plan, author="taizi", at=turn.now, strict=True))
    route = turn.words(f"accepted.{edict.mode}", agent=turn.words(f"agent.{ministry or 'zhongshu'}"))
    turn.post(Say(text=join([labels.heading(edict, turn.words), route]), receipt=edict.id))
    step = turn.assign("workshop", issues.first_task(turn))
    if missing := _missing(turn, form):
        step.waiting = True
        turn.ask("missing", turn.text(f"missing.{missing}"), ["proceed", "cancel"], step=step.id)
    admit(turn)


def _missing(turn: EdictTurn, form: EdictForm | None) -> str | None:
    available = {
        "deploy": bool(turn.project and turn.project.actions),
        "search": turn.settings.search.provider != "none",
    }
    for need, pattern in NEEDS.items():
        if not available[need] and ((form and need in form.needs) or pattern.search(turn.edict.request)):
            return need
    return None


def admit(turn: EdictTurn) -> None:
    """Keep a new edict waiting while two departments are down."""
    down = breakers.departments_down(turn.court)
    if len(down) < 2:
        turn.lift("breaker")
        return
    if "breaker" not in turn.edict.holds:
        turn.hold("breaker", f"{' and '.join(down)} are down")
    turn.edict.holds["breaker"] = turn.now + turn.settings.limits.outage_delay_s
    turn.say_once("departments", "trouble.departments")
    for department in down:
        breakers.ping(turn.at_court(), department)


def prepared(turn: EdictTurn, tree: Snapshot, slow_tests: bool = False) -> None:
    edict = turn.edict
    if slow_tests:
        project_tests.too_slow(turn)
    edict.attachments += edict.late_files
    edict.head, edict.late_files = tree, []
    if edict.start is not None:
        turn.assign("zhongshu", tasks.WritePlan(note=planning.AMENDED))
        return
    edict.start = tree
    if edict.mode == "full":
        turn.move(State.ZHONGSHU, "taizi", "to be planned")
        turn.hand("taizi", "zhongshu", "edict")
        turn.assign("zhongshu", tasks.WritePlan())
        return
    skipped = f"{edict.mode}: walked through with no model call"
    turn.move(State.ZHONGSHU, "taizi", skipped)
    if edict.mode == "fast_track":
        turn.move(State.MENXIA, "taizi", "fast_track: structure check only")
        turn.hand("taizi", "menxia", "short plan", "fast track")
        turn.assign("menxia", tasks.Review())
    else:
        turn.move(State.MENXIA, "taizi", skipped)
        turn.log("taizi", "filed", "imperial_direct", "taizi", "shangshu")
        planning.adopt(turn, "emperor", skipped)
