"""The loop runs over any `Model`, and stores what a provider needs to have back."""

from dataclasses import replace

from pipeline.agents.loop import converse
from pipeline.agents.tools.protocol import AnswerTool, Phase
from pipeline.model import client
from pipeline.model.endpoint import endpoint_of
from pipeline.model.protocol import Message, Opaque, Reply, TextPart, ToolCall, Usage
from pipeline.rules.events import Answered
from storage.conversations import Log
from storage.records.forms import WorkForm
from tests.fakes import anthropic as fake

PHASE = Phase("plan", "System", [AnswerTool("submit_work", "Hand in.", WorkForm)], lambda: "Briefing")
DONE = fake.call("submit_work", summary="Done")
SIGNED = [
    Opaque({"type": "reasoning", "encrypted_content": "abc"}),
    TextPart("Looking.", {"phase": "commentary"}),
    ToolCall("c1", "submit_work", {}, extra={"signature": "xyz"}),
]


class OtherFormat:
    async def send(self, endpoint, request, bill, progress):
        bill(Usage(input=10))
        if len(request.messages) == 1:
            return Reply(SIGNED, "called", Usage(input=10))
        _, said, told = request.messages
        assert said == Message("assistant", SIGNED)
        assert (told.parts[0].call_id, told.parts[0].error) == ("c1", True)
        return Reply([ToolCall("c2", "submit_work", {"summary": "Done"})], "called", Usage(input=10))


def test_another_format_needs_one_class_and_one_line(steps, monkeypatch):
    monkeypatch.setitem(client.FORMATS, "other", f"{__name__}:OtherFormat")
    monkeypatch.setattr(client, "endpoint_of", lambda *given: replace(endpoint_of(*given), api="other"))
    assert converse(steps.run(), PHASE) == Answered(WorkForm(summary="Done"))


def test_a_reply_of_thinking_alone_is_stored_but_not_sent_back(steps, model):
    model.script = fake.in_order(fake.Reply(()), DONE)
    assert converse(steps.run(), PHASE) == Answered(WorkForm(summary="Done"))
    assert [message["role"] for message in model.requests[1].messages] == ["user"]
    reply = next(entry for entry in Log("e1", "talk").read(steps.store) if entry.kind == "replied")
    assert (reply.stop, [block["type"] for block in reply.content]) == ("end_turn", ["thinking"])
