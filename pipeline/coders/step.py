"""A ministry's work step, done by a coding agent. It ends as any other does, and meets the same gates.

The agent keeps the conversation in its home, which outlives the attempt. If it cannot take that up again,
it is briefed afresh on the last checkpoint.
"""

import asyncio
from contextlib import ExitStack
from dataclasses import replace

from config.prompting import PromptError
from pipeline.agents import budget, meter, phases
from pipeline.agents.blocks import text_block, to_blocks
from pipeline.agents.context import AgentContext
from pipeline.agents.extensions import extend
from pipeline.agents.loop import CORRECTIONS
from pipeline.agents.tools import registry
from pipeline.agents.tools.protocol import Content
from pipeline.agents.transcript import digest
from pipeline.coders import CoderError, court_tools
from pipeline.coders.court_tools import CourtTools
from pipeline.coders.journal import Journal
from pipeline.coders.process import Placement
from pipeline.coders.program import program_for
from pipeline.coders.proxy import Proxy
from pipeline.coders.session import TICK_S, ModelFailed, Session, connected
from pipeline.engine.attempt import Attempt
from pipeline.model import prices
from pipeline.model.endpoint import endpoint_of
from pipeline.model.protocol import ModelRequest, Usage
from pipeline.projects import ProjectError
from pipeline.rules import time_limits
from pipeline.rules.events import Answered, Failed, Noted, Outcome, OverBudget
from pipeline.sandbox.protocol import SandboxError
from pipeline.workspace.folders import coder_home
from storage.conversations import text_of
from storage.records.conversation import Begun, Opened, Told
from storage.records.forms import WorkForm

REPLY_S = 0.3
"""For the agent to take in the answer to its last request, before its turn is cancelled."""
CANCEL_S = 1.0

# What the court itself says to the agent.
INTERRUPTED = (
    "You were interrupted, and your copy was made afresh from the last checkpoint. Your latest edits may be "
    "lost, and files that git ignores are gone. Check the state of things, then go on."
)
UNSAVED = "Your work was not accepted, because it could not be saved. Mend this, then end your turn:\n{why}"
NO_MORE_CALLS = "No more model calls: the budget is spent, or this task has ended."


def perform(attempt: Attempt) -> Outcome:
    """Have the coder of the step's ministry do its `Work`. Raises `Fenced` if the step is lost."""
    if still_down := meter.probe_first(attempt):
        return still_down
    try:
        with ExitStack() as cleanup:
            return _Work(attempt, cleanup).perform()
    except CoderError as error:
        return Failed("coder", str(error))
    except (PromptError, SandboxError) as error:
        return Failed("broken", str(error))
    except ProjectError as error:
        return Failed("transient" if error.transient else "broken", str(error))


class _Account:
    """The proxy's view of the budgets and the ledger."""

    def __init__(self, attempt: Attempt) -> None:
        self.over: OverBudget | None = None
        self.out_of_turns = self.closed = False
        self._attempt, self._agent, self._calls = attempt, meter.agent_of(attempt), 0

    def refusal(self) -> str | None:
        attempt = self._attempt
        if not (self.closed or attempt.stop.is_set()):
            overspend = budget.overspend(attempt, self._agent)
            self.over = OverBudget(overspend) if overspend else self.over
            self.out_of_turns = self._calls >= attempt.settings.limits.turns
            if not (self.over or self.out_of_turns):
                return None
        return NO_MORE_CALLS

    def charge(self, model: str, usage: Usage, seconds: float) -> None:
        self._calls += 1
        own = endpoint_of(self._attempt.settings, self._agent)
        asked = replace(own, model=model)
        # A model with no known price is charged as the ministry's own, so no name gets round a cap.
        priced = asked if prices.cost(asked, usage) is not None else own
        meter.record(self._attempt, meter.spend_of(priced, usage, seconds), self._agent)


class _Work:
    def __init__(self, attempt: Attempt, cleanup: ExitStack) -> None:
        self.attempt, self.settings, self.agent = attempt, attempt.settings, meter.agent_of(attempt)
        self.program = program_for(self.settings, self.agent)
        self.endpoint = endpoint_of(self.settings, self.agent)
        self.fingerprint = digest(self.program.coder.name, self.endpoint.route, self.endpoint.model)
        self.context = context = AgentContext(attempt, cleanup, "work", registry.TOOL_RIGHTS)
        # Agents file a conversation under the folder that they work in, so that keeps its name.
        context.coder_folder = digest(attempt.step.conversation, attempt.edict.created_at)
        self.phase = extend(phases.phase_with(context, court_tools.offered(context)), context, cleanup)
        self.journal = Journal(context)
        self.transcript, self.updates = self.journal.transcript, self.journal.updates
        self.tools = CourtTools(context, self.phase, self.journal)
        self.account = _Account(attempt)
        self.clock = budget.Clock(attempt)
        self.silence_s = time_limits.silence_s(self.settings, attempt.docket, attempt.step)
        # Unlike the built-in loop's mark, so that the loop never counts an agent's calls as its own turns.
        self.mark = f"{attempt.step.id}:coder:{digest(attempt.step.task.model_dump_json())}"
        self.told: Told | None = None

    def perform(self) -> Outcome:
        outcome: Outcome | None = None
        while outcome is None:
            same_step = self.transcript.step == self.mark
            news = self.tools.settle(same_step) or (INTERRUPTED if same_step else "")
            # Starting an agent that can make no call would only cost time.
            self.account.closed = False
            self.account.refusal()
            outcome = self.halt() or self.run(news)
        return outcome

    def halt(self) -> Outcome | None:
        """The outcome that the court has decided on, whatever the agent is doing."""
        meter.raise_if_stopped(self.attempt)
        if decided := self.tools.outcome or self.account.over:
            return decided
        if self.account.out_of_turns:
            return self.answer(out_of_turns=True)
        if self.clock.expired:
            words = self.attempt.words
            said = words.line(
                "coder.overdue", coder=self.program.coder.label, time=words.duration(self.clock.longest_s)
            )
            return Failed("timeout", said)
        return None

    def run(self, news: str) -> Outcome | None:
        """One run of the agent's process. None if it is to be started again."""
        begun = self.transcript.begun
        earlier = begun.session if begun and begun.fingerprint == self.fingerprint else ""
        folder = self.context.coder_folder or ""
        home = coder_home(self.settings, self.attempt.edict.id, folder, keep=bool(earlier))
        placement = Placement(self.program, self.context.workspace.offline_view(), home)
        try:
            outcome = asyncio.run(self.supervise(placement, earlier, news))
        except CoderError as error:
            outcome = Failed("coder", str(error))
        meter.raise_if_stopped(self.attempt)
        self.updates.close_calls()
        self.journal.checkpoint()
        # Only now is it sure to have kept what it was told.
        self.transcript.save(*filter(None, [self.told]))
        restarting, self.told = self.tools.waiting, None
        self.tools.store_waiting()
        if isinstance(outcome, Answered) and self.context.unsaved:
            outcome = Failed("invalid", self.context.unsaved)
        return self.tools.outcome or (None if restarting else outcome)

    async def supervise(self, placement: Placement, earlier: str, news: str) -> Outcome | None:
        labels = ModelRequest(self.agent, "work", [], edict=self.attempt.edict.id, subtask=self.phase.subtask)
        slow = self.endpoint.self_hosted and not self.settings.agent(self.agent).timeout_s
        proxy = Proxy(self.endpoint, labels, self.account, self.clock.longest_s if slow else self.silence_s)
        async with connected(self.settings, self.agent, placement, proxy, self.tools.handle) as session:
            talk = asyncio.create_task(self.talk(session, earlier, news))
            try:
                while not (talk.done() or self.must_stop()):
                    if self.journal.due:
                        await asyncio.to_thread(self.journal.checkpoint, wait=False)
                    await asyncio.wait([talk], timeout=TICK_S)
                if self.must_stop():
                    await self.wind_down(session, talk)
                    return self.halt()
                return talk.result()
            except ModelFailed as failed:
                # The built-in ministry's plainer requests may suit a provider that rejects the agent's.
                fault = replace(meter.failure(failed.error), progressed=proxy.answered > 0)
                return replace(fault, kind="coder") if fault.kind == "broken" else fault
            finally:
                self.account.closed = True
                talk.cancel()
                await asyncio.gather(talk, return_exceptions=True)

    def must_stop(self) -> bool:
        return self.attempt.stop.is_set() or bool(self.tools.waiting or self.halt())

    async def wind_down(self, session: Session, talk: "asyncio.Task[Outcome]") -> None:
        """A turn that is cancelled leaves a conversation that can go on. The sandbox is killed either way."""
        self.account.closed = True
        await asyncio.wait([talk], timeout=0 if self.attempt.stop.is_set() else REPLY_S)
        if session.id and not talk.done():
            await session.cancel()
            await asyncio.wait([talk], timeout=CANCEL_S)

    async def talk(self, session: Session, earlier: str, news: str) -> Outcome:
        resumed = await session.open(earlier)
        text = await asyncio.to_thread(self.opening, session.id, resumed, news)
        for _ in range(CORRECTIONS + 1):
            stop = await session.prompt(text, self.updates, self.silence_s)
            if stop == "refusal":
                return Failed("invalid", self.attempt.words.line("model_call.refused", category=stop))
            await asyncio.to_thread(self.journal.checkpoint)
            if not self.context.unsaved:
                break
            text = UNSAVED.format(why=self.context.unsaved)
        return self.answer(out_of_turns=stop != "end_turn")

    def opening(self, session: str, resumed: bool, news: str) -> str:
        phase, transcript = self.phase, self.transcript
        with self.journal.lock:
            phase.shown.clear()
            if resumed:
                phase.shown.update(transcript.shown)
                parts = [self.plain((phase.continuation or phase.briefing)()), news]
            else:
                parts = [phase.system, self.plain(phase.briefing()), news]
                begun = Begun(
                    agent=self.agent, fingerprint=self.fingerprint, content=[], images=False, session=session
                )
                transcript.stage(begun)
            transcript.save(Opened(step=self.mark, phase=phase.name, subtask=phase.subtask))
            how = "resumed" if resumed else "started"
            self.attempt.report(Noted("coder", f"{self.program.coder.label} {how} on {phase.subtask}"))
            text = "\n\n".join(filter(None, parts))
            self.told = Told(content=[text_block(text)], shown=dict(phase.shown))
        return text

    def plain(self, content: Content) -> str:
        return text_of(to_blocks(content, self.transcript.image_quota))

    def answer(self, out_of_turns: bool) -> Answered:
        """Its word counts for nothing: only `submit_work` can give an answer in place of changed files."""
        summary = self.updates.last_message.strip()
        summary = summary or self.attempt.words.line("coder.no_summary", coder=self.program.coder.label)
        return Answered(self.tools.submitted or WorkForm(summary=summary), out_of_turns)
