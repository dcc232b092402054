"""What each answer to a question does."""

from dataclasses import dataclass, field
from typing import cast

from pipeline.rules import (
    breakers,
    budgets,
    closing,
    issues,
    orders,
    planning,
    pull_requests,
    recovery,
    remedies,
    requests,
    time_limits,
    triage,
    trial,
)
from pipeline.rules import events as ev
from pipeline.rules.turn import EdictTurn, Turn
from storage.records.chat import File, Option
from storage.records.docket import Desk, Docket, Question

TAKE_INSTRUCTIONS = ("adopt_plan", "adopt_view", "begin", "proceed", "replan", "retry", "more_time")
"""Text that comes with one of these options is added to the order."""


@dataclass(frozen=True)
class Choice:
    option: Option
    text: str = ""
    files: list[File] = field(default_factory=list)


def rule(turn: Turn[Docket], question: Question, choice: Choice) -> None:
    action = choice.option.action
    del turn.docket.questions[question.id]
    turn.log("emperor", "ruling", f"{question.kind}: {action} {choice.text}".strip())
    match question:
        case Question(kind="approval", step=str(step), permission=permission) if permission:
            recovery.approval_ruled(turn, turn.docket.steps[step], permission, action)
        case Question(kind="budget", overspend=overspend) if overspend and action == "raise":
            budgets.raise_limit(turn, overspend)
        case Question(kind="credentials"):
            turn.lift("credentials", "emperor")
        case Question(kind="breaker", agent=agent) if agent:
            breakers.reinstate(turn.at_court(), agent, "emperor", "by ruling")
        case Question(kind="clarify"):
            triage.clarified(cast(Turn[Desk], turn), question, choice.option, choice.text)
        case _:
            assert isinstance(turn, EdictTurn)
            orders.drop_proposed_cancel(turn, "emperor", "the emperor has ruled since")
            _rule_on_edict(turn, question, choice)


def _rule_on_edict(turn: EdictTurn, question: Question, choice: Choice) -> None:
    edict, action = turn.edict, choice.option.action
    if choice.text and action in TAKE_INSTRUCTIONS:
        edict.instructions.append(choice.text)
    match question.kind, action:
        case "offer", _:
            closing.offer_taken(turn, action)
        case "pull_request", _:
            pull_requests.ruled(turn, action)
        case _, "go_without" | "paste_issue" if question.step:
            issues.go_without(turn, question.step, choice.text)
        case _, "cancel":
            closing.cancel(turn, "emperor", f"ruling on {question.kind}")
        case "trial", _:
            trial.ruled(turn, question, action)
        case "inquiry", _:
            tapped = choice.option.label if action == "answer" else ""
            answer = f"{tapped} {choice.text}".strip()
            if choice.files:
                orders.amend(turn, ev.Amend(answer, choice.files))
            else:
                planning.answered(turn, answer)
        case _, "more_time":
            time_limits.allow_more(edict)
            if question.step:
                turn.run_again(edict.steps[question.step])
            else:
                remedies.try_again(turn, question.subtask, "")
        case _, "guide" if not choice.files:
            remedies.try_again(turn, question.subtask, choice.text)
        case _, "instruct" | "guide":
            orders.amend(turn, ev.Amend(choice.text, choice.files))
        case _, "adopt_plan":
            turn.note_for_report("remark.overruled")
            turn.hand("taizi", "shangshu", "adopted plan", "direct order")
            planning.adopt(turn, "emperor", "adopted zhongshu's plan")
        case _, "adopt_view":
            planning.adopt_view(turn)
        case _, "begin":
            planning.begin(turn)
        case _, "replan":
            edict.replans = 0
            planning.replan(turn, "emperor", edict.trouble)
        case _, "accept" if question.subtask:
            remedies.waive(turn, edict.subtasks[question.subtask])
        case _, "accept" | "take":
            closing.accept(turn)
        case "stalled", _ if question.step:
            turn.replace(edict.steps[question.step])
        case "missing", _ if question.step:
            turn.run_again(edict.steps[question.step])
        case "reform", _ if question.subtask and question.change:
            requests.reform_ruled(turn, edict.subtasks[question.subtask], question.change, action == "enact")
        case "paused", _:
            turn.lift("paused", "emperor")
        case "cancel", _:
            turn.lift("cancelling", "emperor")
