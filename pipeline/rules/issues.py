"""What is read from GitHub before an edict starts: the issues that it names, or its pull request."""

import re
from dataclasses import dataclass

from config.text import one_line
from config.words import join
from pipeline.rules import events as ev
from pipeline.rules.turn import EdictTurn, Relay
from storage.records import tasks
from storage.records.chat import Option, Say
from storage.records.docket import Step
from storage.records.edict import Edict

MOST_ISSUES = 5
NUMBER = r"[1-9]\d{0,8}(?![\dA-Za-z]|\.\d)"
# A bare "#12" is an edict's number here.
NAMED = re.compile(
    rf"(?P<url>https?://[\w.-]+/[\w.-]+/[\w.-]+)/issues/(?P<linked>{NUMBER})"
    rf"|(?<![a-z])issues\s*(?P<several>#?{NUMBER}(?:(?:\s|,|and|&|、|和)+#?{NUMBER})*)"
    rf"|(?:(?<![a-z])issue|议题)\s*(?:no\.|number)?\s*(?P<one>#?{NUMBER}(?:(?:\s|,|and|&|、|和)+#{NUMBER})*)"
    rf"|(?<!\d)(?P<before>{NUMBER})\s*号\s*(?:issue|议题)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Mention:
    number: int
    repository: str | None = None
    """The web address, if the order gave one."""


def mentions(text: str) -> list[Mention]:
    found = [
        Mention(int(number), match["url"])
        for match in NAMED.finditer(text)
        for number in re.findall(
            r"\d+", match["linked"] or match["several"] or match["one"] or match["before"]
        )
    ]
    return list(dict.fromkeys(found))


def named_by(edict: Edict) -> list[Mention]:
    return mentions(edict.request) if edict.project else []


def first_task(turn: EdictTurn) -> tasks.Task:
    edict = turn.edict
    if edict.update:
        turn.effects.append(Relay(edict.update.holder, ev.FollowUpOpened(edict.id)))
    return tasks.ReadGitHub() if edict.update or named_by(edict) else tasks.Prepare()


def read(turn: EdictTurn, found: ev.GitHubRead) -> None:
    edict = turn.edict
    edict.issues = found.issues
    lines = [
        turn.text(
            "github.issue_closed" if issue.closed else "github.issue_read",
            number=issue.number,
            name=issue.title,
        )
        for issue in found.issues
    ]
    if len(named_by(edict)) > MOST_ISSUES:
        lines.append(turn.words("github.too_many_issues", most=MOST_ISSUES))
    if edict.update and not found.update:
        lines.append(turn.text("github.starts_anew", number=edict.update.link.number))
    edict.update = found.update
    if lines:
        turn.post(Say(text=join(lines)))
    turn.assign("workshop", tasks.Prepare())


def unread(turn: EdictTurn, step: Step, cause: str) -> None:
    """No plan is paid for until the emperor says how to go on."""
    step.waiting = True
    paste = Option(action="paste_issue", label=turn.words.line("option.paste_issue"), wants_text=True)
    options: list[str | Option] = ["go_without", "retry", *[paste] * bool(named_by(turn.edict)), "cancel"]
    # A follow-up for a pull request's sake has no use without it.
    wanted = ["retry", "cancel"] if turn.edict.feedback else options
    turn.ask("stalled", turn.text("github.unread", cause=one_line(cause, 400)), wanted, step=step.id)


def go_without(turn: EdictTurn, step: str, pasted: str) -> None:
    edict = turn.edict
    turn.revoke(lambda each: each.id == step)
    edict.update, edict.pasted_issue = None, pasted
    if named_by(edict) and not pasted:
        turn.note_for_report("github.not_read")
    turn.assign("workshop", tasks.Prepare())
