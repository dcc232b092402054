"""What is particular to OpenAI's two formats, and to each provider's dialect of them."""

import pytest

from config.settings import Settings
from pipeline.agents.loop import converse
from pipeline.agents.tools.protocol import AnswerTool, Phase
from pipeline.model import prices
from pipeline.model.endpoint import endpoint_of
from pipeline.model.protocol import Message, Opaque, ToolSpec
from pipeline.rules.events import Answered
from storage.records.forms import WorkForm
from tests.fakes.anthropic import call, calls, error, in_order, say
from tests.fakes.openai import DIALECTS, FAKES, FakeChat, FakeResponses
from tests.support.calls import HELLO, answered, calls_of, send
from tests.support.model_steps import changed

AWKWARD = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "$defs": {"Node": {"type": "object", "properties": {"next": {"$ref": "#/$defs/Node"}}}},
    "type": "object",
    "additionalProperties": False,
    "properties": {
        "path": {"oneOf": [{"type": "string"}, {"const": "all"}]},
        "depth": {"type": "integer", "exclusiveMinimum": 0, "enum": [1, 2]},
        "tree": {"$ref": "#/$defs/Node"},
    },
}
TOOLS = [ToolSpec("read", "Read a file.", AWKWARD)]
PHASE = Phase("plan", "System", [AnswerTool("submit_work", "Hand in.", WorkForm)], lambda: "Briefing")


def at(server, home, name="some-model"):
    return Settings(home=home, model=server.settings | {"name": name})


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_tool_loop_runs_and_is_counted_in_each_dialect(tmp_path, dialect):
    both = calls(("read", {"path": "甲"}), ("read", {"path": "b"})).using(7, 40, cache_read_input_tokens=900)
    with FakeChat(in_order(both), dialect=dialect) as server:
        settings, messages = at(server, tmp_path, f"{dialect}-model"), HELLO
        for _ in range(3):
            reply, usage = send(settings, messages=messages, tools=TOOLS)
            assert [each.arguments for each in calls_of(reply)] == [{"path": "甲"}, {"path": "b"}]
            assert (reply.stop, reply.text) == ("called", "")
            assert (usage.input, usage.cache_read, usage.output) == (7, 900, 40)
            messages = answered(messages, reply)
    assert prices.cost(endpoint_of(settings, "gongbu"), usage) == DIALECTS[dialect].cost
    # These two can be told from the others only by a rejection, which is needed once.
    assert len(server.refused) == (dialect in ("openai", "deepseek-unthinking"))


def test_a_model_that_takes_tools_only_through_responses_says_so(tmp_path):
    with FakeChat(dialect="openai") as server:
        failure, _ = send(at(server, tmp_path, "gpt-6-luna"), tools=TOOLS)
    assert "model.api to openai-responses" in failure.detail


def test_responses_stores_nothing_and_gets_its_items_back_whole(tmp_path):
    with FakeResponses(in_order(call("read"), say("Done"))) as server:
        settings = at(server, tmp_path)
        reply, _ = send(settings, tools=TOOLS)
        assert send(settings, messages=answered(HELLO, reply), tools=TOOLS)[0].text == "Done"
        asked, said, told = answered(HELLO, reply)
        bare = Message("assistant", [part for part in said.parts if not isinstance(part, Opaque)])
        assert "required 'reasoning' item" in send(settings, messages=[asked, bare, told])[0].detail
    assert all(each.body["store"] is False for each in server.requests)


@pytest.mark.parametrize(("first", "second"), list(zip(FAKES, [*list(FAKES)[1:], "anthropic"], strict=True)))
def test_a_step_goes_on_in_another_format_without_the_first_ones_reasoning(steps, first, second):
    before = in_order(call("submit_work", complete="perhaps"), error(529))
    with FAKES[first](before) as one, FAKES[second](in_order(call("submit_work", summary="Done"))) as other:
        attempt = steps.run()
        attempt.settings = changed(attempt.settings, model=one.settings)
        assert converse(attempt, PHASE).kind == "transient"
        attempt.settings = changed(attempt.settings, model=other.settings)
        assert converse(attempt, PHASE) == Answered(WorkForm(summary="Done"))
    assert one.refused == other.refused == [] and len(other.requests[0].messages) == 1
