"""What is particular to the Messages API."""

import pytest

from config.settings import Settings
from pipeline.model.protocol import Message, Reply, TextPart, ToolOutput
from tests.fakes.anthropic import calls, in_order, say
from tests.support.calls import HELLO, send
from tests.support.model_steps import changed


@pytest.fixture
def settings(tmp_path, model):
    return Settings(home=tmp_path, model=model.settings)


def test_claude_is_sent_its_effort_and_the_marks_for_caching(settings, model):
    settings = changed(settings, agents={"gongbu": {"model": "claude-opus-5-6", "effort": "low"}})
    send(settings, system="Be brief.", continues=True)
    body = model.requests[0].body
    assert (body["model"], body["output_config"]) == ("claude-opus-5-6", {"effort": "low"})
    assert body["cache_control"] == body["system"][0]["cache_control"] == {"type": "ephemeral"}


def test_a_broken_stream_is_billed_with_the_counts_from_its_start(settings, model):
    model.script = in_order(say("x" * 3000).using(500, cache_read_input_tokens=40).breaking("cut"))
    _, usage = send(settings)
    assert (usage.input, usage.cache_read, usage.output) == (500, 40, 1000)


def test_the_fake_refuses_what_the_real_api_refuses(settings, model):
    model.script = in_order(calls(("a", {})))
    reply, _ = send(settings)
    said = Message("assistant", reply.parts)
    result = Message("user", [ToolOutput(reply.parts[1].id, [TextPart("Done")])])
    assert isinstance(send(settings, messages=[*HELLO, said, result])[0], Reply)
    for messages, fault in [
        ([*HELLO, said], "prefill"),
        ([*HELLO, said, *HELLO], "without `tool_result`"),
        ([result], "unexpected `tool_use_id`"),
        ([Message("user", [TextPart("Edited")]), said, result], "signature"),
        ([Message("user", [TextPart(" ")])], "non-empty"),
    ]:
        assert send(settings, messages=messages)[0].kind == "broken"
        assert fault in model.refused.pop()
