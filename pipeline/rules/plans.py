"""What code checks in a plan before anyone reads it (rules B4, B6, C2)."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection
from graphlib import CycleError, TopologicalSorter

from config.masking import mask
from pipeline.rules.paths import escapes
from storage.records.forms import Criterion, EdictForm, Plan, SubtaskSpec

MOST_SUBTASKS = 40
FAST_TRACK_FILES = 3
TITLE_COLUMNS = 6
FILLER = re.compile(
    r"(好的?|收到|测试|試試|试试|嗯|哦|行|可以|明白|知道了|谢谢|你好|一下|ok(ay)?|yes|no|test(ing)?|hello|hi|thanks?"
    r"|thank you|got it|untitled|[\W_])*",
    re.IGNORECASE,
)
SENSITIVE = re.compile(
    r"auth(?!or)|authori([sz]|t[yi])|login|\b(log|sign)[-_]in\b|signin(?!g)|\bsign in\b|permission"
    r"|access[-_ ]?(control|token)|(api|private|ssh)[-_ ]?key|\b(jwt|csrf|sso|rbac|2fa)\b|passw|secret"
    r"|credential|\.env|migration|dockerfile|\.github/|deploy|\bproduction\b"
    r"|密码|口令|密钥|私钥|凭证|凭据|鉴权|授权|认证|权限|身份验证|登录|部署|数据库迁移|生产环境",
    re.IGNORECASE,
)


def columns(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in text)


def is_title(text: str) -> bool:
    title = text.strip()
    return columns(title) >= TITLE_COLUMNS and not FILLER.fullmatch(unicodedata.normalize("NFKC", title))


def title_from(text: str, width: int = 60) -> str:
    """The start of the text, on one line, and with keys masked."""
    title = " ".join(mask(text).split())
    if columns(title[: width + 1]) <= width:
        return title
    title = title[:width]
    while columns(title) >= width:
        title = title[:-1]
    return title.rstrip() + "…"


def plan_faults(plan: Plan, finished: Collection[str] = ()) -> list[str]:
    """`finished` are the subtasks of an earlier plan, which may still be depended on."""
    faults = []
    if not 0 < len(plan.subtasks) <= MOST_SUBTASKS:
        faults.append(f"A plan has 1 to {MOST_SUBTASKS} subtasks.")
    if not plan.objective.strip():
        faults.append("State the objective.")
    if not plan.rollback.strip():
        faults.append("Say in `rollback` how the work would be undone.")
    ids = [subtask.id for subtask in plan.subtasks]
    for kind, names in ("subtask", ids), ("criterion", [criterion.id for criterion in plan.criteria]):
        faults += [f"The {kind} id {name} is used {n} times." for name, n in Counter(names).items() if n > 1]
        faults += [f"Every {kind} needs an id."] * any(not name.strip() for name in names)
    for subtask in plan.subtasks:
        faults += _subtask_faults(subtask, {*ids, *finished})
    faults += [
        f"`changes_tests` has {glob!r}, which is not inside the root."
        for glob in plan.changes_tests
        if escapes(glob)
    ]
    try:
        TopologicalSorter({subtask.id: subtask.depends_on for subtask in plan.subtasks}).prepare()
    except CycleError as cycle:
        faults.append(f"These subtasks depend on each other in a circle: {' → '.join(cycle.args[1])}.")
    return faults + check_faults(plan.criteria)


def check_faults(criteria: list[Criterion]) -> list[str]:
    return [
        f"The check for {criterion.id} holds a NUL character, which no command can."
        for criterion in criteria
        if "\0" in (criterion.check or "")
    ]


def _subtask_faults(subtask: SubtaskSpec, known: set[str]) -> list[str]:
    faults = [
        f"depends on {other}, which does not exist" for other in subtask.depends_on if other not in known
    ]
    faults += [
        f"has the path {glob!r}, which is not inside the root" for glob in subtask.paths if escapes(glob)
    ]
    if not subtask.description.strip():
        faults.append("needs a description")
    if not subtask.paths:
        faults.append("needs `paths`: the globs that it may change")
    if not subtask.acceptance_criteria:
        faults.append("needs an acceptance criterion")
    return [f"Subtask {subtask.id} {fault}." for fault in faults]


def short_plan(objective: str, subtask: SubtaskSpec) -> Plan:
    return Plan(objective=objective, approaches=[], subtasks=[subtask], rollback="Discard the result.")


def fast_track(form: EdictForm, request: str) -> Plan | str:
    """taizi's short plan, or why the edict takes the full process after all."""
    assert form.fast_track
    spec = SubtaskSpec(id="T1", description=form.summary or request, **dict(form.fast_track))
    plan = short_plan(form.title, spec)
    plan.changes_tests = form.fast_track.changes_tests
    if faults := plan_faults(plan):
        return " ".join(faults)
    if len(spec.paths) > FAST_TRACK_FILES:
        return f"it changes more than {FAST_TRACK_FILES} files"
    if spec.assigned_to == "libu_hr" or "deploy" in form.needs:
        return "it changes production or the court itself"
    said = "\n".join([request, form.title, form.summary, *spec.paths])
    if sensitive := SENSITIVE.search(unicodedata.normalize("NFKC", said)):
        return f"it touches a red-line area ({sensitive[0]})"
    return plan
