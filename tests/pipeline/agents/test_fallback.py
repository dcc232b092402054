"""Rule G8, with the second provider speaking another wire format."""

from threading import Event

import pytest

from config.settings import AgentSettings, FallbackSettings, Limits
from storage import dockets
from storage.records.edict import State
from tests.fakes.anthropic import error, say
from tests.fakes.openai import FakeChat
from tests.support.scripts import ScriptedCourt


@pytest.fixture
def second(harness):
    with FakeChat(ScriptedCourt(), key="sk-the-second-key") as fake:
        harness.configure(
            fallback=FallbackSettings(name="spare", **fake.settings),
            limits=Limits(retry_delays_s=[0], outage_retry_s=60),
        )
        yield fake
    assert fake.refused == []


def time_passes(harness):
    def lapse(court):
        court.fallback_until = dict.fromkeys(court.fallback_until, 0)

    harness.engine(lambda engine: engine.change_court(lapse))


def test_it_takes_over_in_mid_work_says_so_once_and_hands_back(harness, second):
    working = harness.model.script
    harness.model.script = lambda r: error(529) if r.phase == "work" and r.results else working(r)
    harness.say()
    assert harness.edict().state is State.DONE and second.requests[0].phase == "work"
    assert {request.body["model"] for request in second.requests} == {"spare"}
    assert harness.model.requests[-1].at < second.requests[0].at

    harness.model.script, second.script = lambda _: error(529), lambda _: say("Hello from the second")
    asked = len(harness.model.requests)
    time_passes(harness)
    harness.say("Hello")
    assert "from the second" in harness.said and len(harness.model.requests) == asked + 1
    assert harness.said.count("spare takes over") == 1

    harness.model.script = lambda _: say("Hello from the first")
    time_passes(harness)
    harness.say("Hello")
    assert "from the first" in harness.said and dockets.court(harness.store).fallback_until == {}


def test_it_takes_over_from_a_provider_that_is_silent(harness, second):
    harness.configure(agents={"taizi": AgentSettings(timeout_s=1)})
    harness.model.script, second.script = lambda _: say("Late").held(Event()), lambda _: say("In time")
    harness.say("Hello")
    assert "spare takes over" in harness.said


@pytest.mark.parametrize("fault", [error(529), error(401)])
def test_it_is_not_used_for_a_blip_or_a_bad_key(harness, second, fault):
    replies = iter([fault])
    harness.model.script = lambda _: next(replies, say("Hello"))
    harness.say("Hello")
    assert second.requests == [] and "takes over" not in harness.said


@pytest.mark.parametrize("fault", [error(529), error(401)])
def test_when_it_fails_too_the_work_waits_for_either(harness, second, fault):
    harness.model.script, second.script = lambda _: error(529), lambda _: fault
    harness.say("Hello")
    assert dockets.desk(harness.store, harness.chat).held == "outage" and len(second.requests) <= 3
    assert harness.said.count("Work is held") == 1
