"""Stores an agent's files as checkpoints, its plan as the checklist, and its calls in the transcript."""

import time
from pathlib import Path
from secrets import token_hex
from threading import RLock
from typing import Any

from pipeline.agents.blocks import STORED_STOPS, result_entry
from pipeline.agents.context import AgentContext
from pipeline.agents.tools import editing
from pipeline.agents.transcript import Transcript
from pipeline.coders.updates import Updates
from pipeline.rules.events import TodoSet
from storage.records.conversation import CALL, LogEntry, Replied
from storage.store import Tx

CHECKPOINT_S = 5
"""Between tool calls too, since a long command or a quiet agent changes files without a word."""


class Journal:
    def __init__(self, context: AgentContext) -> None:
        self.transcript, self.updates = Transcript(context.attempt), Updates()
        self.lock = RLock()
        """Held by whichever thread uses the workspace or the transcript."""
        self._context = context
        self._saved_at = time.monotonic()

    @property
    def due(self) -> bool:
        news = self.updates.finished or self.updates.plans
        return bool(news) or time.monotonic() - self._saved_at > CHECKPOINT_S

    def checkpoint(self, wait: bool = True) -> None:
        """Without `wait`, it does nothing while one of the court's tools has the workspace."""
        if not self.lock.acquire(blocking=wait):
            return
        try:
            self._checkpoint()
        finally:
            self._saved_at = time.monotonic()
            self.lock.release()

    def _checkpoint(self) -> None:
        context, updates = self._context, self.updates
        calls = [updates.finished.popleft() for _ in range(len(updates.finished))]
        plan = updates.plans.pop() if updates.plans else None
        root, logged = context.workspace.root, list[LogEntry]()
        for call in calls:
            inside = (
                root / path for path in call.edited if ".." not in Path(path).parts and "\0" not in path
            )
            context.written |= {str(path.relative_to(root)) for path in inside if root in path.parents}
            made = call_entry(call.name, call.arguments)
            logged += [made, result_entry(made.content[0]["id"], call.result, call.failed)]
        before = (context.saved, context.lost)
        saved = editing.save(context, "")

        def entries(tx: Tx) -> list[LogEntry]:
            if saved.effects:
                saved.effects(tx)
            if plan is not None:
                context.attempt.report(TodoSet(plan), tx)
            return logged

        if logged or plan is not None or before != (context.saved, context.lost):
            self.transcript.save_with(entries)


def call_entry(name: str, arguments: dict[str, Any]) -> Replied:
    block = {"type": CALL, "id": f"c{token_hex(6)}", "name": name, "input": arguments}
    return Replied(at=time.time(), content=[block], stop=STORED_STOPS["called"], context_tokens=0, garbled=[])
