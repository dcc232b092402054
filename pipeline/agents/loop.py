"""The conversation loop: ask the model, act on its reply, and go on until the phase has an outcome.

Each reply is stored before it is acted on, and each tool result with its effects, so a rerun of the same
step carries on from where the last attempt stopped.
"""

from dataclasses import replace
from functools import partial

from config.prompting import material
from config.text import cut
from pipeline.agents import budget, capacity, meter, parsing, thoughts
from pipeline.agents.blocks import STORED_STOPS, ImageQuota, result_entry, text_block, to_blocks, to_entry
from pipeline.agents.budget import Clock
from pipeline.agents.parsing import Flaw
from pipeline.agents.tools.protocol import AnswerTool, Phase, PhaseName, Tool, ToolError, ToolResult
from pipeline.agents.transcript import Transcript, digest
from pipeline.engine.attempt import Attempt
from pipeline.model import prices
from pipeline.model.endpoint import endpoint_of
from pipeline.model.protocol import Message, ModelError, ModelRequest, Reply, TextPart, ToolCall, ToolSpec
from pipeline.rules import events
from pipeline.rules.events import Answered, Failed, Noted, Outcome
from storage.conversations import text_of
from storage.records.conversation import (
    Begun,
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

# What the loop itself says to a model.
NOT_OFFERED = "Refused: {name} is not among your tools in this phase. You may use: {names}."
GARBLED = "The arguments were not a valid JSON object. Nothing was done. Make the call again."
SEVERAL_ANSWERS = (
    "Only one answer can be given at a time, so none was taken. Give one that covers everything."
)
TOO_LONG = (
    "Your reply reached the output limit and was cut off, so nothing in it was acted on. "
    "Think less, and give a shorter one; write a large file in several smaller calls."
)
DISCARDED = "Your last reply did not match the tool's schema and was discarded. Try again."
LAST_CALL = (
    "Your allowance for this task is nearly used up, and no more tools will run. "
    "Answer now with what you have, and say what you could not finish or verify."
)
CUT_OFF = (
    "This call was cut off by an interruption, and has not been run again. It may have run in part or in "
    "full, and its changes to files may be lost. Check the state of things before you repeat it."
)
RECEIVED = "Received."
REPLY_FOLLOWS = "Passed on. The reply follows."
NOT_RUN = "Not run: the task changed first."
SUMMARISE = (
    "This conversation is nearly full and will start afresh. You will get your briefing again, with the "
    "summary that you write now and nothing else. In plain text, calling no tool, set down: the phase you "
    "are in, the decisions made, what is left to do, any blockers, and the state of each subtask and file "
    "that you have worked on."
)
EARLIER = "You had begun in an earlier conversation, which could not be continued. This is where you were:"


def converse(attempt: Attempt, phase: Phase) -> Outcome:
    """Carry out the attempt's step as one phase of its conversation. Raises `Fenced` if the step is lost."""
    return _Loop(attempt, phase).converse()


class _Loop:
    def __init__(self, attempt: Attempt, phase: Phase) -> None:
        self.attempt, self.phase, self.agent = attempt, phase, meter.agent_of(attempt)
        self.endpoint = endpoint_of(attempt.settings, self.agent)
        self.tools = [ToolSpec(tool.name, tool.description, tool.schema) for tool in phase.tools]
        # Stored conversations hold this digest, so what goes into it, keys included, can never change.
        tools = [{"name": t.name, "description": t.description, "input_schema": t.schema} for t in self.tools]
        self.fingerprint = digest(self.agent, self.endpoint.route, self.endpoint.model, phase.system, tools)
        self.clock = Clock(attempt)
        self.transcript = Transcript(attempt)
        self.restarts = 0
        self.most_output = capacity.MOST_OUTPUT_TOKENS
        self.progressed = False

    def converse(self) -> Outcome:
        self.open()
        outcome: Outcome | None = None
        while outcome is None:
            meter.raise_if_stopped(self.attempt)
            reply = self.transcript.reply
            outcome = self.ask() if reply is None else self.act_on(reply)
        return replace(outcome, progressed=self.progressed) if isinstance(outcome, Failed) else outcome

    # Opening a phase.

    def open(self) -> None:
        transcript, phase, step = self.transcript, self.phase, self.attempt.step
        # A step whose task has changed, as when more messages join a triage, must be briefed again.
        mark = f"{step.id}:{digest(step.task.model_dump_json())}"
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
            phase.shown.update(transcript.shown)
            opening = (phase.continuation or phase.briefing)()
            transcript.stage(Told(content=to_blocks(opening, transcript.image_quota), shown=phase.shown))
        else:
            transcript.stage(self.beginning(transcript.summary, transcript.recap()))

    def closing(self, call: ToolCall) -> Resulted:
        """The result of a call that an earlier step left open. Without one the next request is invalid."""
        match self.transcript.marks.get(call.id):
            case "asked":
                return result_entry(call.id, REPLY_FOLLOWS, error=False)
            case "running":
                return result_entry(call.id, CUT_OFF)
        if any(isinstance(tool, AnswerTool) and tool.name == call.name for tool in self.phase.tools):
            return result_entry(call.id, RECEIVED, error=False)
        return result_entry(call.id, NOT_RUN)

    def beginning(self, summary: str, notes: str, images: bool = True) -> Begun:
        quota = ImageQuota(images and self.endpoint.images)
        earlier = [text_block(f"{EARLIER}\n{material(notes, 'your notes')}")] if notes else []
        self.phase.shown.clear()
        content = to_blocks(self.phase.briefing(), quota) + earlier
        return Begun(
            agent=self.agent,
            fingerprint=self.fingerprint,
            content=content,
            summary=summary,
            images=quota.allowed,
            shown=self.phase.shown,
        )

    # Asking the model.

    def ask(self) -> Outcome | None:
        transcript, words, turns = self.transcript, self.attempt.words, self.attempt.settings.limits.turns
        if self.clock.expired:
            self.transcript.save()
            longest = words.duration(self.clock.longest_s)
            return Failed("timeout", words.line("model_call.overtime", limit=longest))
        if transcript.turns >= turns:
            return self.give_up(words.line("model_call.turns", turns=turns))
        if self.is_full():
            return self.summarise()
        if not transcript.last_call and transcript.turns and self.is_running_out():
            notice = f"{LAST_CALL} {parsing.how_to_answer(self.phase)}"
            transcript.stage(Told(content=[text_block(notice)], last_call=True))
        max_tokens = capacity.more_output(
            self.endpoint, transcript.cut_offs, transcript.tokens, self.most_output
        )
        return self.send(replace(self.request(self.phase.name), max_tokens=max_tokens))

    def send(self, request: ModelRequest) -> Outcome | None:
        doubts: list[int] = []

        def keep(tx: Tx, result: Reply | ModelError) -> None:
            replies = [result] if isinstance(result, Reply) else []
            doubts[:] = filter(None, (capacity.suspect_size(self.endpoint, request, r) for r in replies))
            self.transcript.write(tx, lambda: [] if doubts else list(map(self.entry, replies)))

        result = meter.call_model(self.attempt, request, self.clock.deadline, keep)
        if isinstance(result, events.OverBudget):
            return result
        self.transcript.catch_up()
        if isinstance(result, Reply):
            self.progressed = True
            return self.keep_if_read_whole(result, *doubts) if doubts else None
        if request.max_tokens and result.kind in ("broken", "credentials"):
            # The room that was added may be more than this model has.
            self.most_output = request.max_tokens // 2
            return None
        return self.restart(meter.failure(result)) if result.kind == "broken" else meter.failure(result)

    def keep_if_read_whole(self, reply: Reply, size: int) -> Failed | None:
        """A reply to a prompt that has lost its briefing is worth nothing, whatever it says."""
        send = partial(meter.call_model, self.attempt, deadline=self.clock.deadline)
        if fault := capacity.try_window(self.endpoint, self.agent, size, send):
            return Failed("credentials", fault.detail)
        self.transcript.save(self.entry(reply))
        return None

    def entry(self, reply: Reply) -> Replied:
        return to_entry(parsing.with_calls_read(self.phase, reply))

    def request(self, phase: PhaseName, *more: TextPart) -> ModelRequest:
        messages = self.transcript.messages
        if more:
            messages = [*messages[:-1], Message("user", [*messages[-1].parts, *more])]
        return ModelRequest(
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
            budget.answer_share(self.attempt) >= LAST_CALL_AT or self.clock.fraction_used >= LAST_CALL_AT
        )

    def is_full(self) -> bool:
        transcript = self.transcript
        # If the briefing alone fills the window, summarising after every reply would only double the cost.
        worth_it = transcript.replies > bool(transcript.summary) and transcript.messages[-1].role == "user"
        return worth_it and transcript.tokens >= SUMMARISE_AT * prices.window(self.endpoint)

    def summarise(self) -> Outcome | None:
        """Rule H2: replace a conversation that is nearly full with the model's own summary of it."""
        result = meter.call_model(
            self.attempt, self.request("summarise", TextPart(SUMMARISE)), self.clock.deadline
        )
        if isinstance(result, events.OverBudget):
            return result
        if isinstance(result, ModelError) and result.kind != "broken":
            return meter.failure(result)
        summary = thoughts.spoken(result.text) if isinstance(result, Reply) else ""
        summary = summary or cut(self.transcript.recap(), self.attempt.settings.limits.output_chars)
        self.begin_anew(self.beginning(summary, summary), Noted("summarised", cut(summary, 500)))
        return None

    def restart(self, failure: Failed) -> Outcome | None:
        """Rule H1: begin anew after a rejected request. The fault may be in the history, or in an image."""
        transcript = self.transcript
        had_images = transcript.image_quota != ImageQuota(transcript.image_quota.allowed)
        if self.restarts == RESTARTS or not (transcript.replies or had_images):
            return failure
        self.restarts += 1
        blame_images = had_images and (self.restarts > 1 or not transcript.replies)
        begun = self.beginning(transcript.summary, transcript.recap(), images=not blame_images)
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
        if reply.stop == STORED_STOPS["cut_off"]:
            cure = self.attempt.words.line("model_call.cut_off", section=self.endpoint.section)
            failure = self.correct(TOO_LONG)
            return failure and replace(failure, detail=cure)
        if reply.stop == STORED_STOPS["discarded"]:
            return self.correct(DISCARDED)
        if not calls:
            return self.take(parsing.from_text(self.phase, text_of(reply.content)))
        # Tools go first, in order, so that an answer is judged on what they did.
        for call in calls:
            tool = self.phase.tool(call.name)
            if tool and not isinstance(tool, AnswerTool) and not self.transcript.last_call:
                return self.use(tool, call)
        return self.judge(calls)

    def use(self, tool: Tool, call: ToolCall) -> Outcome | None:
        transcript = self.transcript
        outcome: str | ToolResult | Outcome
        if transcript.marks.get(call.id) == "running":
            outcome = ToolResult(CUT_OFF, error=True)
        elif call.garbled:
            outcome = ToolResult(GARBLED, error=True)
        else:
            if not tool.repeatable:
                transcript.save(CallMarked(call=call.id, mark="running"))
            try:
                outcome = self.with_news(tool.call(call.arguments))
            except ToolError as error:
                outcome = ToolResult(str(error), error=True)
        if not isinstance(outcome, str | ToolResult):
            asked = isinstance(outcome, events.Request)
            transcript.save(CallMarked(call=call.id, mark="asked" if asked else "due"))
            return outcome
        result = ToolResult(outcome) if isinstance(outcome, str) else outcome
        content = to_blocks(
            result.content, transcript.image_quota, self.attempt.settings.limits.output_chars + NOTES_CHARS
        )

        def entries(tx: Tx) -> list[LogEntry]:
            if refusal := result.effects(tx) if result.effects else None:
                return [result_entry(call.id, refusal)]
            return [Resulted(call=call.id, content=content, error=result.error)]

        transcript.save_with(entries)
        return None

    def with_news(self, outcome: str | ToolResult | Outcome) -> ToolResult | Outcome:
        result = ToolResult(outcome) if isinstance(outcome, str) else outcome
        if not (isinstance(result, ToolResult) and (news := self.phase.news())):
            return result
        content = [result.content] if isinstance(result.content, str) else result.content
        return replace(result, content=[*content, news])

    def judge(self, calls: list[ToolCall]) -> Outcome | None:
        """The calls that are left are answers, or calls that may not be made."""
        first = calls[0]
        tool = self.phase.tool(first.name)
        if strangers := [call.name for call in calls if self.phase.tool(call.name) is None]:
            names = ", ".join(tool.name for tool in self.phase.own_tools) or "none"
            notice = NOT_OFFERED.format(name=", ".join(strangers), names=names)
            return self.correct(f"{notice} {parsing.how_to_answer(self.phase)}", strangers)
        if not all(isinstance(self.phase.tool(call.name), AnswerTool) for call in calls):
            return self.correct(f"{LAST_CALL} {parsing.how_to_answer(self.phase)}")
        if any((call.name, call.arguments) != (first.name, first.arguments) for call in calls):
            return self.correct(SEVERAL_ANSWERS)
        if first.garbled:
            return self.correct(GARBLED)
        assert isinstance(tool, AnswerTool)
        return self.take(parsing.from_call(self.phase, tool, first.arguments))

    def take(self, answer: Form | Flaw) -> Outcome | None:
        if not isinstance(answer, Flaw):
            return Answered(answer, out_of_turns=self.phase.name == "work" and self.transcript.last_call)
        failure = self.correct(answer.text)
        return failure and replace(failure, form=answer.form)

    def correct(self, notice: str, refused: list[str] | None = None) -> Failed | None:
        """Send the reply back, as the result of each of its calls that is still open."""
        said: list[LogEntry] = [result_entry(call.id, notice) for call in self.transcript.open_calls.values()]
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
