"""A model that fails at random, while `rough` is set."""

import json
import random
from collections import defaultdict
from hashlib import sha256

from tests.chaos import orders
from tests.fakes.anthropic import FakeAnthropic, error

MODEL_FAULT_RATE = 0.08
MODEL_FAULTS_IN_A_ROW = 2
"""Flaky, never down: an agent that is down is stood in for, and the edict then takes another course."""
SLOWEST_ANSWER_S = 0.5
MODEL_FAULTS = (
    lambda reply: error(500),
    lambda reply: error(529, "Overloaded"),
    lambda reply: error(429, "Slow down", retry_after=1),
    lambda reply: reply.breaking("cut"),
    lambda reply: reply.breaking("error"),
    lambda reply: reply.breaking("early"),
)


class FlakyModel(FakeAnthropic):
    def __init__(self, seed):
        super().__init__(self._answer, key=None)
        self.seed = seed
        self.rough = False
        self.tries = defaultdict(list)
        """By request: for each time that it was made, whether it was made to fail."""

    def _answer(self, request):
        reply = orders.answer(request)
        if not self.rough:
            return reply
        order = orders.Order.behind(request)
        tries = self.tries[order, sha256(json.dumps(request.body).encode()).digest()]
        place = (self.seed, order, request.phase, request.subtask, len(request.messages), len(tries))
        dice = random.Random(repr(place))
        fails = dice.random() < MODEL_FAULT_RATE and sum(tries) < MODEL_FAULTS_IN_A_ROW
        tries.append(fails)
        return (dice.choice(MODEL_FAULTS)(reply) if fails else reply).after(dice.random() * SLOWEST_ANSWER_S)
