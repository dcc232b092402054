"""Rule G1: the time that one attempt at a phase may take."""

import time
from collections.abc import Callable

from pipeline.agents.meter import agent_of
from pipeline.agents.tools.protocol import PhaseName
from pipeline.engine.attempt import Attempt
from storage.records.tasks import Work

ANSWER_STRETCH = 4


class Clock:
    def __init__(self, attempt: Attempt, phase: PhaseName, now: Callable[[], float] = time.monotonic) -> None:
        self._now = now
        task, settings = attempt.step.task, attempt.settings
        granted = task.minutes if isinstance(task, Work) else None
        self._span = granted * 60 if granted else settings.timeout_of(agent_of(attempt))
        longest = {"work": settings.limits.work_max_s, "answer": self._span * ANSWER_STRETCH}
        self._most = max(self._span, longest.get(phase, 0))
        self._start = self._now()
        self.deadline = self._start + self._span

    def extend(self) -> None:
        """A tool gave a result, so work and lookups get their usual time again, up to the most allowed."""
        self.deadline = min(self._now() + self._span, self._start + self._most)

    @property
    def expired(self) -> bool:
        return self._now() >= self.deadline

    @property
    def share(self) -> float:
        """How much of the most that may be allowed has passed."""
        return (self._now() - self._start) / self._most
