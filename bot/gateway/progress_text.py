"""What an edict's progress message says. No I/O."""

from config.text import one_line
from config.words import Text, Words, dollars, join, own, plain
from storage.records.edict import Edict, State, Subtask
from storage.records.report import Spend

SUBTASKS_SHOWN = 12
ITEMS_SHOWN = 6
LINE_CHARS = 72
MARKS = {"done": "✓", "auditing": "✓", "in_progress": "▸", "blocked": "!", "rejected": "↺"}


def milestone(edict: Edict, words: Words) -> Text:
    """Empty in most states: an edict's receipt, vetoes, questions and holds have messages of their own."""
    if edict.state is State.REVIEW:
        return words("progress.checking", id=edict.id)
    if edict.state is not State.DOING:
        return []
    subtasks = list(edict.subtasks.values())
    lines = [
        own("• ")
        + words(f"agent.{each.assigned_to}")
        + own(" · ")
        + plain(one_line(each.spec.description, LINE_CHARS))
        for each in subtasks[:SUBTASKS_SHOWN]
    ]
    return join([words("progress.begun", id=edict.id), *lines, _more(len(subtasks) - SUBTASKS_SHOWN, words)])


def progress(edict: Edict, spend: Spend, now: float, words: Words) -> Text:
    spent = words(
        "progress.tokens" if spend.unpriced_tokens else "progress.spent",
        time=words.duration(max(0, (edict.closed_at or now) - edict.created_at)),
        cost=dollars(spend.usd),
        tokens=spend.unpriced_tokens,
    )
    head = [
        words("progress.title", id=edict.id, title=one_line(edict.title, LINE_CHARS)),
        _stage(edict, words),
        spent,
    ]
    if edict.open and edict.questions:
        head.append(words("progress.asking"))
    subtasks = list(edict.subtasks.values())
    if len(subtasks) > SUBTASKS_SHOWN:
        subtasks.sort(key=lambda subtask: subtask.finished)
    lines = [_subtask(subtask, words) for subtask in subtasks[:SUBTASKS_SHOWN]]
    return join([join(head), join([*lines, _more(len(subtasks) - SUBTASKS_SHOWN, words)])], "\n\n")


def _stage(edict: Edict, words: Words) -> Text:
    state = words(f"state.{edict.state.value}")
    if edict.open and edict.held:
        return words("progress.held", state=state, reason=words(f"hold.{edict.held}"))
    return state


def _subtask(subtask: Subtask, words: Words) -> Text:
    facts = [
        words(f"agent.{subtask.assigned_to}"),
        plain(one_line(subtask.spec.description, LINE_CHARS)),
        words(f"subtask_state.{subtask.state}"),
    ]
    todo = [] if subtask.finished else subtask.todo
    # A long checklist is shown from just before its first open item.
    done = next((index for index, item in enumerate(todo) if item.status != "done"), len(todo))
    start = max(0, min(done - 1, len(todo) - ITEMS_SHOWN))
    items = [
        _mark(item.status) + plain(one_line(item.text, LINE_CHARS))
        for item in todo[start : start + ITEMS_SHOWN]
    ]
    rest = _more(len(todo) - start - ITEMS_SHOWN, words)
    return join([_mark(subtask.state) + join(facts, " · "), *items, rest], "\n    ")


def _mark(state: str) -> Text:
    return own(MARKS.get(state, "○") + " ")


def _more(count: int, words: Words) -> Text:
    return words("progress.more", count=count) if count > 0 else []
