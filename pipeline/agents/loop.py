"""The conversation loop: ask the model, act on its reply, and go on until the phase has an outcome.

Each reply is stored before it is acted on, and each tool result with its effects, so a rerun of the same
step carries on from where the last attempt stopped.
"""

import json
import time
from dataclasses import replace
from hashlib import sha256

from config.prompting import material
from config.text import cut
from pipeline.agents import budget, meter, notices, parsing
from pipeline.agents.clock import Clock
from pipeline.agents.parsing import Flaw
from pipeline.agents.tools.protocol import AnswerTool, Phase, PhaseName, Tool, ToolError, ToolResult
from pipeline.agents.transcript import Transcript
from pipeline.engine.attempt import Attempt
from pipeline.model import prices
from pipeline.model.client import CallResult, Request
from pipeline.model.content import ImageRoom, text_block, to_blocks
from pipeline.model.endpoint import endpoint_of, takes_images
from pipeline.model.faults import Rejected
from pipeline.model.stream import Reply
from pipeline.rules import events
from pipeline.rules.events import Answered, Failed, Noted, Outcome
from storage.conversations import text_of
from storage.records.conversation import (
    Begun,
    Block,
    CallMarked,
    Corrected,
    GaveUp,
    LogEntry,
    Opened,
    Replied,
    Resulted,
    Told,
)
from storage.records.forms import Form
from storage.store import Tx

CORRECTIONS = 2
RESTARTS = 2
SUMMARISE_AT = 0.7
LAST_CALL_AT = 0.7
# A tool that cuts its own output adds notes to it, and must not be cut a second time.
NOTES_CHARS = 2_000


def converse(attempt: Attempt, phase: Phase) -> Outcome:
    """Carry out the run's step as one phase of its conversation. Raises `Fenced` if the step is lost."""
    return _Loop(attempt, phase).converse()


class _Loop:
    def __init__(self, attempt: Attempt, phase: Phase) -> None:
        self.attempt, self.phase, self.agent = attempt, phase, meter.agent_of(attempt)
        self.model = attempt.settings.model_of(self.agent)
        self.tools = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.schema}
            for tool in phase.tools
        ]
        url = endpoint_of(attempt.settings, self.agent).url
        self.fingerprint = _digest(self.agent, url, self.model, phase.system, self.tools)
        self.clock = Clock(attempt, phase.name)
        self.transcript = Transcript(attempt)
        self.restarts = 0
        self.progressed = False

    def converse(self) -> Outcome:
        self.open()
        outcome: Outcome | None = None
        while outcome is None:
            meter.check_stop(self.attempt)
            reply = self.transcript.reply
            outcome = self.ask() if reply is None else self.act_on(reply)
        return replace(outcome, progressed=self.progressed) if isinstance(outcome, Failed) else outcome

    # Opening a phase.

    def open(self) -> None:
        transcript, phase, step = self.transcript, self.phase, self.attempt.step
        # A step whose task has changed, as when more messages join a triage, must be briefed again.
        mark = f"{step.id}:{_digest(step.task.model_dump_json())}"
        resumed = transcript.step == mark
        intact = transcript.begun is not None and transcript.begun.fingerprint == self.fingerprint
        if resumed and intact:
            return
        transcript.stage(*map(self.closing, list(transcript.open_calls.values())))
        if not resumed:
            transcript.stage(Opened(step=mark, phase=phase.name, subtask=phase.subtask))
        if phase.name in ("triage", "answer") and not resumed:
            transcript.stage(self.beginning("", ""))
        elif intact:
            opening = (phase.continuation or phase.briefing)()
            transcript.stage(Told(content=to_blocks(opening, transcript.room)))
        else:
            transcript.stage(self.beginning(transcript.summary, transcript.recollection()))

    def closing(self, call: Block) -> Resulted:
        """The result of a call that an earlier step left open. Without one the next request is invalid."""
        match self.transcript.marks.get(call["id"]):
            case "asked":
                return _result(call, notices.REPLY_FOLLOWS, error=False)
            case "running":
                return _result(call, notices.CUT_OFF)
        if any(isinstance(tool, AnswerTool) and tool.name == call["name"] for tool in self.phase.tools):
            return _result(call, notices.RECEIVED, error=False)
        return _result(call, notices.NOT_RUN)

    def beginning(self, summary: str, notes: str, images: bool = True) -> Begun:
        room = ImageRoom(images and takes_images(self.attempt.settings, self.agent))
        earlier = [text_block(f"{notices.EARLIER}\n{material(notes, 'your notes')}")] if notes else []
        content = to_blocks(self.phase.briefing(), room) + earlier
        return Begun(
            agent=self.agent,
            fingerprint=self.fingerprint,
            content=content,
            summary=summary,
            images=room.allowed,
        )

    # Asking the model.

    def ask(self) -> Outcome | None:
        transcript, words, turns = self.transcript, self.attempt.words, self.attempt.settings.limits.turns
        if self.clock.expired:
            self.transcript.save()
            return Failed("timeout", words.line("model_call.timeout"))
        if transcript.turns >= turns:
            return self.give_up(words.line("model_call.turns", turns=turns))
        if self.is_full():
            return self.summarise()
        if not transcript.last_call and transcript.turns and self.is_running_out():
            notice = f"{notices.LAST_CALL} {parsing.how_to_answer(self.phase)}"
            transcript.stage(Told(content=[text_block(notice)], last_call=True))

        def keep(tx: Tx, outcome: CallResult) -> None:
            transcript.write(tx, lambda: [_replied(outcome)] if isinstance(outcome, Reply) else [])

        outcome = meter.ask(self.attempt, self.request(self.phase.name), self.clock.deadline, keep)
        if isinstance(outcome, events.OverBudget):
            return outcome
        transcript.catch_up()
        self.progressed |= isinstance(outcome, Reply)
        if isinstance(outcome, Rejected):
            return self.restart(outcome.failure)
        return outcome if isinstance(outcome, Failed) else None

    def request(self, phase: PhaseName, *more: Block) -> Request:
        messages = self.transcript.messages
        if more:
            messages = [*messages[:-1], {"role": "user", "content": [*messages[-1]["content"], *more]}]
        return Request(
            self.agent,
            phase,
            messages,
            self.phase.system,
            self.tools,
            meter.edict_of(self.attempt),
            self.phase.subtask,
            continues=phase not in ("triage", "summarise"),
            tokens=self.transcript.tokens,
        )

    def is_running_out(self) -> bool:
        if self.transcript.turns + 1 >= self.attempt.settings.limits.turns:
            return True
        return self.phase.name == "answer" and (
            budget.answer_share(self.attempt) >= LAST_CALL_AT or self.clock.share >= LAST_CALL_AT
        )

    def is_full(self) -> bool:
        transcript = self.transcript
        # If the briefing alone fills the window, summarising after every reply would only double the cost.
        worth_it = transcript.replies > bool(transcript.summary) and transcript.messages[-1]["role"] == "user"
        return worth_it and transcript.tokens >= SUMMARISE_AT * prices.window(
            self.attempt.settings, self.model
        )

    def summarise(self) -> Outcome | None:
        """Rule H2."""
        request = self.request("summarise", text_block(notices.SUMMARISE))
        outcome = meter.ask(self.attempt, request, self.clock.deadline)
        if not isinstance(outcome, Reply | Rejected):
            return outcome
        summary = text_of(outcome.content) if isinstance(outcome, Reply) else ""
        summary = summary or cut(self.transcript.recollection(), self.attempt.settings.limits.output_chars)
        self.begin_anew(self.beginning(summary, summary), Noted("summarised", cut(summary, 500)))
        return None

    def restart(self, failure: Failed) -> Outcome | None:
        """Rule H1. The fault may be in the history, or failing that in an image."""
        transcript = self.transcript
        had_images = transcript.room != ImageRoom(transcript.room.allowed)
        if self.restarts == RESTARTS or not (transcript.replies or had_images):
            return failure
        self.restarts += 1
        blame_images = had_images and (self.restarts > 1 or not transcript.replies)
        begun = self.beginning(transcript.summary, transcript.recollection(), images=not blame_images)
        self.begin_anew(begun, Noted("conversation_restarted", failure.detail))
        return None

    def begin_anew(self, begun: Begun, note: Noted) -> None:
        def entries(tx: Tx) -> list[LogEntry]:
            self.attempt.report(note, tx)
            return [begun]

        self.transcript.save_with(entries)

    # Acting on a reply.

    def act_on(self, reply: Replied) -> Outcome | None:
        calls = list(self.transcript.open_calls.values())
        if reply.stop == "max_tokens":
            return self.correct(notices.TOO_LONG)
        if reply.stop == "schema_enforcement_failed":
            return self.correct(notices.DISCARDED)
        if not calls:
            return self.take(parsing.from_text(self.phase, text_of(reply.content)))
        # Tools go first, in order, so that an answer is judged on what they did.
        for call in calls:
            tool = self.phase.tool(call["name"])
            if tool and not isinstance(tool, AnswerTool) and not self.transcript.last_call:
                return self.use(tool, call, garbled=call["id"] in reply.garbled)
        return self.judge(calls, reply)

    def use(self, tool: Tool, call: Block, garbled: bool) -> Outcome | None:
        transcript = self.transcript
        outcome: str | ToolResult | Outcome
        if transcript.marks.get(call["id"]) == "running":
            outcome = ToolResult(notices.CUT_OFF, error=True)
        elif garbled:
            outcome = ToolResult(notices.GARBLED, error=True)
        else:
            if not tool.repeatable:
                transcript.save(CallMarked(call=call["id"], mark="running"))
            try:
                outcome = self.with_news(tool.call(call["input"]))
            except ToolError as error:
                outcome = ToolResult(str(error), error=True)
        if not isinstance(outcome, str | ToolResult):
            asked = isinstance(outcome, events.Request)
            transcript.save(CallMarked(call=call["id"], mark="asked" if asked else "due"))
            return outcome
        result = ToolResult(outcome) if isinstance(outcome, str) else outcome
        content = to_blocks(
            result.content, transcript.room, self.attempt.settings.limits.output_chars + NOTES_CHARS
        )

        def entries(tx: Tx) -> list[LogEntry]:
            if refusal := result.effects(tx) if result.effects else None:
                return [_result(call, refusal)]
            return [Resulted(call=call["id"], content=content, error=result.error)]

        transcript.save_with(entries)
        self.clock.extend()
        return None

    def with_news(self, outcome: str | ToolResult | Outcome) -> ToolResult | Outcome:
        result = ToolResult(outcome) if isinstance(outcome, str) else outcome
        if not (isinstance(result, ToolResult) and (news := self.phase.news())):
            return result
        content = [result.content] if isinstance(result.content, str) else result.content
        return replace(result, content=[*content, news])

    def judge(self, calls: list[Block], reply: Replied) -> Outcome | None:
        """The calls that are left are answers, or calls that may not be made."""
        first = calls[0]
        tool = self.phase.tool(first["name"])
        if strangers := [call["name"] for call in calls if self.phase.tool(call["name"]) is None]:
            names = ", ".join(tool.name for tool in self.phase.own_tools) or "none"
            notice = notices.NOT_OFFERED.format(name=", ".join(strangers), names=names)
            return self.correct(f"{notice} {parsing.how_to_answer(self.phase)}", strangers)
        if not all(isinstance(self.phase.tool(call["name"]), AnswerTool) for call in calls):
            return self.correct(f"{notices.LAST_CALL} {parsing.how_to_answer(self.phase)}")
        if any((call["name"], call["input"]) != (first["name"], first["input"]) for call in calls):
            return self.correct(notices.SEVERAL_ANSWERS)
        if first["id"] in reply.garbled:
            return self.correct(notices.GARBLED)
        assert isinstance(tool, AnswerTool)
        return self.take(parsing.from_call(self.phase, tool, first["input"]))

    def take(self, answer: Form | Flaw) -> Outcome | None:
        if not isinstance(answer, Flaw):
            return Answered(answer)
        failure = self.correct(answer.text)
        return failure and replace(failure, form=answer.form)

    def correct(self, notice: str, refused: list[str] | None = None) -> Failed | None:
        """Send the reply back, as the result of each of its calls that is still open."""
        said: list[LogEntry] = [_result(call, notice) for call in self.transcript.open_calls.values()]
        spent = self.transcript.corrections == CORRECTIONS

        def entries(tx: Tx) -> list[LogEntry]:
            for name in refused or []:
                reason = f"R09: {self.agent} called {name[:80]}, which is not its tool in {self.phase.name}"
                self.attempt.report(Noted("tool_refused", reason), tx)
            return [*(said or [Told(content=[text_block(notice)])]), GaveUp() if spent else Corrected()]

        self.transcript.save_with(entries)
        if spent:
            return Failed("invalid", self.attempt.words.line("model_call.invalid", notice=cut(notice, 600)))
        return None

    def give_up(self, detail: str) -> Failed:
        self.transcript.save(GaveUp())
        return Failed("invalid", detail)


def _result(call: Block, text: str, error: bool = True) -> Resulted:
    return Resulted(call=call["id"], content=[text_block(text)], error=error)


def _replied(reply: Reply) -> Replied:
    content = [] if reply.stop == "schema_enforcement_failed" else reply.content
    return Replied(
        at=time.time(),
        content=content,
        stop=reply.stop,
        context_tokens=reply.usage.tokens,
        garbled=reply.garbled,
    )


def _digest(*parts: object) -> str:
    return sha256(json.dumps(parts).encode()).hexdigest()[:16]
