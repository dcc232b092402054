"""Single calls to a model, with no store or loop."""

import time
from threading import Event

from pipeline.model import client
from pipeline.model.protocol import Message, ModelRequest, Reply, TextPart, ToolCall, ToolOutput

HELLO = [Message("user", [TextPart("Hello")])]


def send(settings, seconds=60, stop=None, messages=HELLO, agent="gongbu", **fields):
    request = ModelRequest(agent, "work", messages, **fields)
    return client.send(settings, request, time.monotonic() + seconds, stop or Event())


def calls_of(reply):
    assert isinstance(reply, Reply), reply
    return [part for part in reply.parts if isinstance(part, ToolCall)]


def answered(messages, reply, *content):
    """The conversation with this reply, and the same result for each of its calls."""
    results = [ToolOutput(call.id, content or [TextPart("Done")]) for call in calls_of(reply)]
    return [*messages, Message("assistant", reply.parts), Message("user", results)]
