import json
from dataclasses import replace
from threading import Event

import pytest
from pydantic import BaseModel

from pipeline.agents import loop
from pipeline.agents.budget import Clock
from pipeline.agents.loop import converse
from pipeline.agents.tools.function import FunctionTool
from pipeline.agents.tools.protocol import AnswerTool, Phase, ToolError, ToolResult
from pipeline.agents.tools.schema import schema_of
from pipeline.documents.pages import Image
from pipeline.rules.authority import ToolRight
from pipeline.rules.events import Answered, HelpWanted, NeedsApproval, Noted
from storage import audit, conversations, ledger
from storage.records.docket import Permission
from storage.records.forms import AskForm, ConfirmForm, LookForm, Plan, Prose, WorkForm
from storage.records.tasks import LookInto, Triage, Work
from storage.steps import Fenced
from storage.store import key
from tests.fakes.anthropic import Reply, call, calls, error, in_order, say
from tests.support.model_steps import user_message

DONE = call("submit_work", summary="Done")
ANSWER = Answered(WorkForm(summary="Done"))
ECHO = call("echo", text="ping")
PICTURE = Image("chart.png", "image/png", b"png")


class Words(BaseModel):
    """For programmers."""

    text: str


class Crash(Exception):
    pass


def crash(_):
    raise Crash


def phase(handler=lambda words: words.text, repeatable=True, **fields):
    tools = [
        FunctionTool("echo", "Says it back.", Words, handler, ToolRight("read"), repeatable),
        AnswerTool("submit_work", "Hand in.", WorkForm),
        AnswerTool("submit_confirm", "Confirm.", ConfirmForm),
    ]
    usual = Phase("plan", "System", tools, lambda: "Briefing", lambda: "Go on", {"echo", "submit_work"})
    return replace(usual, **fields)


def actions(store):
    return [entry.action for entry in audit.entries(store, 1)]


def test_a_tool_may_bring_a_schema_that_no_python_class_describes(steps, model):
    class Shout:
        name, description, right, repeatable = "shout", "Says it louder.", ToolRight("read"), True

        def __init__(self):
            self.schema = {"type": "object", "properties": {"text": {"type": "string"}}}

        def call(self, arguments):
            heard.append(arguments)
            return arguments["text"].upper()

    heard = []
    model.script = in_order(call("shout", text="ping"), DONE)
    assert converse(steps.run(), phase(tools=[Shout(), *phase().tools], usable=None)) == ANSWER
    assert heard == [{"text": "ping"}]
    assert model.requests[0].body["tools"][0]["input_schema"] == Shout().schema


def test_parallel_calls_run_in_order_before_the_answer_is_judged(steps, model):
    heard = []
    model.script = in_order(
        calls(("echo", {"text": "a"}), ("echo", {"text": "b"})),
        calls(("submit_work", {"summary": "Done"}), ("echo", {"text": "c"})),
    )
    hearing = phase(
        lambda words: heard.append(words.text) or words.text,
        objections=lambda _: ["No c"] * ("c" not in heard),
    )
    assert converse(steps.run(), hearing) == ANSWER
    assert heard == ["a", "b", "c"] and model.requests[1].results == ["a", "b"]


def test_a_tools_errors_go_to_the_model_and_are_no_corrections(steps, model):
    def refuse(words):
        raise ToolError("No such file")

    model.script = in_order(ECHO, call("echo"), calls(("echo", "{broken")), ECHO, DONE)
    assert converse(steps.run(), phase(refuse)) == ANSWER
    failed, missing, garbled, _ = (request.results[0] for request in model.requests[1:])
    assert (failed, garbled) == ("No such file", loop.GARBLED) and "text: Field required" in missing


@pytest.mark.parametrize(("output", "shown"), [("", "(empty)"), ("a\udc80b", "a\ufffdb")])
def test_any_output_can_be_stored_and_sent(steps, model, output, shown):
    model.script = in_order(ECHO, DONE)
    converse(steps.run(), phase(lambda _: output))
    assert model.requests[1].results == [shown]


def test_long_output_keeps_its_head_and_tail(steps, model):
    model.script = in_order(ECHO, DONE)
    converse(steps.run(), phase(lambda _: "HEAD" + "x" * 10**6 + "TAIL"))
    [result] = model.requests[1].results
    assert result.startswith("HEAD") and result.endswith("TAIL") and len(result) < 33_000


@pytest.mark.parametrize(
    ("reply", "correction"),
    [
        (say("I think it is done."), "calling submit_work"),
        (Reply(), "calling submit_work"),
        (call("submit_work"), "summary: Field required"),
        (call("submit_work", summary="ok"), "- Too short"),
        (say('{"summary": 3}'), "summary: Input should be a valid string"),
        (calls(("submit_work", '{"summary": "Done')), "not a valid JSON"),
        (calls(("submit_work", '{"summary": "One", "summary": "Two"}')), "not a valid JSON"),
        (calls(("submit_work", {"summary": "One"}), ("submit_work", {"summary": "Two"})), "Only one"),
        (ECHO.stopping("max_tokens"), "cut off"),
        (Reply(stop="max_tokens"), "cut off"),
        (ECHO.stopping("schema_enforcement_failed"), "discarded"),
        (call("deploy"), "deploy is not among your tools"),
    ],
)
def test_a_bad_answer_is_corrected_twice_and_then_fails(steps, model, reply, correction):
    strict = phase(crash, objections=lambda form: ["Too short"] * (len(form.summary) < 3))
    model.script = in_order(reply)
    assert converse(steps.run(), strict).kind == "invalid"
    assert len(model.requests) == 3 and correction in model.requests[1].last_text

    model.script = in_order(reply, reply, DONE)
    assert converse(steps.run(), strict) == ANSWER


def test_another_phases_tool_is_refused_and_audited(steps, model, store):
    model.script = in_order(call("submit_confirm", approve=True, reason="Yes"), DONE)
    assert converse(steps.run(), phase()) == ANSWER
    [entry] = audit.entries(store, 1)
    assert entry.action == "tool_refused" and entry.reason.startswith("R09: zhongshu called submit_confirm")


@pytest.mark.parametrize(
    "text",
    [
        '{"summary": "Done"}',
        'Here {it} is:\n```json\n{"summary": "Done"}\n```\nThanks.',
        '<tool_call>{"name": "submit_work", "arguments": {"summary": "Done"}}</tool_call>',
    ],
)
def test_json_in_the_text_counts_as_the_form(steps, model, text):
    model.script = in_order(say(text))
    assert converse(steps.run(), phase()) == ANSWER


@pytest.mark.parametrize(
    ("text", "form"),
    [
        ("Good morning.", None),
        ('JSON looks like {"question": "Why?"}.', None),
        ('{"colour": "blue"}', None),
        ('{"question": "Which?", "options": ["a"]}', AskForm(question="Which?", options=["a"])),
    ],
)
def test_where_prose_is_an_answer_only_bare_json_is_a_form(steps, model, text, form):
    model.script = in_order(say(text))
    tools = [AnswerTool("look_into", "", LookForm), AnswerTool("ask_emperor", "", AskForm)]
    assert converse(steps.run(), phase(tools=tools, usable=None, prose=True)) == Answered(
        form or Prose(text=text)
    )


def test_arguments_that_were_encoded_twice_are_read(steps, model):
    model.script = in_order(calls(("submit_work", json.dumps('{"summary": "Done"}'))))
    assert converse(steps.run(), phase()) == ANSWER


def test_a_call_written_as_text_is_made_and_the_conversation_stays_valid(steps, model):
    written = '<think>Hm.</think><invoke name="echo"><parameter name="text">ping</parameter></invoke>'
    model.script = in_order(say(f'{written}\n{{"summary": "Made up"}}'), DONE)
    assert converse(steps.run(), phase()) == ANSWER
    assert model.requests[1].results == ["ping"]


@pytest.mark.parametrize(
    ("section", "most", "needed", "asked"),
    [
        ({}, 10**6, 20_000, [8192, 32_768]),
        ({}, 10**6, 40_000, [8192, 32_768, 64_000]),
        ({}, 16_384, 10_000, [8192, 32_768, 16_384]),
        ({}, 8192, 10_000, [8192, 32_768, 16_384, 8192, 8192]),
        ({"max_tokens": 4000}, 10**6, 10_000, [4000] * 3),
    ],
)
def test_a_model_that_thinks_past_its_output_limit_gets_more_room(steps, model, section, most, needed, asked):
    def script(request):
        if request.body["max_tokens"] > most:
            return error(400, f"max_tokens is too large: at most {most}")
        return DONE if request.body["max_tokens"] >= needed else say("<think>So").stopping("max_tokens")

    steps.configure(model={"name": "thinker"} | section)
    model.script = script
    outcome = converse(steps.run(), phase())
    assert [request.body["max_tokens"] for request in model.requests] == asked
    assert outcome == ANSWER if asked[-1] >= needed else "model.max_tokens" in outcome.detail


@pytest.mark.parametrize(
    ("count", "probes", "dropped"),
    [
        (lambda request: min(request.size // 4, 4096), 1, True),
        (lambda request: min(request.size // 4, 3000), 2, True),
        (lambda request: request.size // 4, 0, False),
        (lambda request: 1000, 2, False),
        (lambda request: request.size // 4 if request.phase == "probe" else 700, 1, False),
    ],
    ids=["cut at 4k", "cut elsewhere", "whole", "made up", "cached tokens left out"],
)
def test_a_server_that_drops_part_of_the_prompt_is_found_out(steps, model, count, probes, dropped):
    steps.configure(model={"name": "qwen3:8b"})
    model.script = lambda request: (DONE if request.results else ECHO).using(count(request))
    outcome = converse(steps.run(), phase(briefing=lambda: "Briefing " * 3000))
    assert len(model.seen(phase="probe")) == probes
    if dropped:
        assert outcome.kind == "credentials" and "OLLAMA_CONTEXT_LENGTH" in outcome.detail
        assert conversations.tool_calls(steps.store, 1) == {}
    else:
        assert outcome == ANSWER


def test_a_paused_turn_is_sent_back_as_it_is(steps, model):
    paused = Reply(
        ({"type": "server_tool_use", "name": "web_search", "input": {"query": "x"}},), "pause_turn"
    )
    model.script = in_order(paused, DONE)
    assert converse(steps.run(), phase()) == ANSWER
    assert model.requests[1].messages[-1]["content"][-1]["input"] == {"query": "x"}


def test_a_rerun_pays_for_no_reply_twice(steps, model):
    model.script = in_order(ECHO, error(529), DONE)
    with pytest.raises(Crash):
        converse(steps.run(), phase(crash))
    assert converse(steps.run(), phase()).kind == "transient"
    assert converse(steps.run(), phase(crash)) == converse(steps.run(), phase(crash)) == ANSWER
    assert [request.results for request in model.requests] == [[], ["ping"], ["ping"]]


@pytest.mark.parametrize("step", ["d1", "d2"])
def test_a_command_that_was_cut_off_is_not_run_again(steps, model, step):
    model.script = in_order(ECHO, DONE)
    with pytest.raises(Crash):
        converse(steps.run(), phase(crash, repeatable=False))
    assert converse(steps.run(step), phase(crash, repeatable=False)) == ANSWER
    assert model.requests[1].results == [loop.CUT_OFF]


def test_a_revoked_duty_saves_nothing_and_leaves_the_next_request_valid(steps, model, store):
    model.script = in_order(calls(("echo", {"text": "a"}), ("echo", {"text": "b"})), DONE)
    run = steps.run()

    def revoked(_):
        steps.revoke(run)
        return ToolResult("Late", effects=lambda tx: tx.set(key("effect"), b"1"))

    with pytest.raises(Fenced):
        converse(run, phase(revoked))
    assert converse(steps.run("d2"), phase(crash)) == ANSWER
    assert model.requests[1].results == [loop.NOT_RUN] * 2 and store.read(key("effect")) is None


def test_a_reply_that_comes_too_late_is_paid_for_and_dropped(steps, model, store):
    run = steps.run()
    model.script = lambda _: steps.run() and ECHO
    with pytest.raises(Fenced):
        converse(run, phase(crash))
    assert ledger.edict_spend(store, 1).tokens == 120 and conversations.tool_calls(store, 1) == {}


def test_effects_commit_with_their_result_and_may_refuse(steps, model, store):
    model.script, run = in_order(ECHO, call("echo", text="refused"), DONE), steps.run()

    def note(words):
        refusal = "The rules refuse" if words.text == "refused" else None
        return ToolResult("Noted", effects=lambda tx: refusal or run.report(Noted("echoed", words.text), tx))

    converse(run, phase(note))
    assert [request.results for request in model.requests[1:]] == [["Noted"], ["The rules refuse"]]
    assert actions(store) == ["echoed"]


def test_a_call_that_needed_approval_is_made_again(steps, model):
    model.script, wanted = in_order(ECHO, DONE), NeedsApproval(Permission(need="network", subject="ping"))
    assert converse(steps.run(), phase(lambda _: wanted, repeatable=False)) == wanted
    assert converse(steps.run(), phase(repeatable=False)) == ANSWER
    assert model.requests[1].results == ["ping"]


def test_the_next_duty_brings_the_reply_to_a_request(steps, model):
    model.script, wanted = in_order(ECHO, DONE), HelpWanted("hubu", "Numbers, please")
    assert converse(steps.run(), phase(lambda _: wanted)) == wanted
    assert converse(steps.run("d2"), phase(crash, continuation=lambda: "hubu says 42")) == ANSWER
    assert model.requests[1].last_text == f"{loop.REPLY_FOLLOWS}\nhubu says 42"


def test_a_later_duty_continues_the_conversation(steps, model):
    model.script = in_order(DONE, call("submit_confirm", approve=True, reason="Fine"))
    converse(steps.run(), phase())
    outcome = converse(steps.run("d2"), phase(name="confirm", usable={"submit_confirm"}))
    assert outcome == Answered(ConfirmForm(approve=True, reason="Fine"))
    assert model.requests[1].text == "Briefing\nReceived.\nGo on"


@pytest.mark.parametrize("change", ["model", "system", "tools"])
def test_a_change_of_model_prompt_or_tools_starts_a_new_conversation(steps, model, change):
    model.script, later = in_order(ECHO, error(529), DONE), phase()
    converse(steps.run(), phase())
    if change == "model":
        steps.configure(model={"name": "claude-opus-5-6"})
    else:
        later = replace(later, **{change: getattr(later, change)[:2]})
    assert converse(steps.run(), later) == ANSWER
    last = model.requests[-1]
    assert len(last.messages) == 1 and last.text.startswith("Briefing") and "→ ping" in last.text


@pytest.mark.parametrize(
    "rejection",
    [error(400, "Invalid `signature`"), error(413), say("Half").stopping("model_context_window_exceeded")],
)
def test_a_rejected_history_is_replaced_by_a_new_conversation(steps, model, store, rejection):
    model.script = in_order(ECHO, rejection, DONE)
    assert converse(steps.run(), phase()) == ANSWER
    assert len(model.requests[2].messages) == 1 and actions(store) == ["conversation_restarted"]

    model.script = in_order(rejection)
    assert converse(steps.run("d2"), phase()).kind == "broken"
    assert len(model.requests) == 5


def test_restarts_are_bounded(steps, model):
    model.script = lambda request: error(400) if request.results else ECHO
    assert converse(steps.run(), phase()).kind == "broken"
    assert len(model.requests) == 6


@pytest.mark.parametrize(("summary", "kept"), [(say("Half done"), "Half done"), (error(413), "→ ping")])
def test_a_conversation_near_the_window_starts_afresh_from_a_summary(steps, model, summary, kept):
    model.script = in_order(ECHO.using(690_000), ECHO.using(700_000), summary, error(529), DONE)
    converse(steps.run(), phase())
    assert converse(steps.run(), phase()) == ANSWER
    assert [request.phase for request in model.requests] == ["plan", "plan", "summarise", "plan", "plan"]
    last = model.requests[-1]
    assert len(last.messages) == 1 and last.text.startswith("Briefing") and kept in last.text


def test_the_calls_in_a_phase_are_bounded_and_the_last_is_announced(steps, model):
    steps.configure(limits={"turns": 4})
    model.script = in_order(ECHO)
    assert "limits.turns" in converse(steps.run(), phase()).detail
    assert [loop.LAST_CALL in request.text for request in model.requests] == [False, False, False, True]


def test_a_silent_model_times_out(steps, model):
    steps.configure(agents={"zhongshu": {"timeout_s": 0.1}})
    model.script = in_order(DONE.held(Event()))
    assert converse(steps.run(), phase()).kind == "timeout"


@pytest.mark.parametrize(
    ("agent", "task", "factor", "silence", "longest"),
    [
        ("gongbu", Work(subtask="a"), 1, 600, 1800),
        ("gongbu", Work(subtask="a", minutes=40), 1, 2400, 2400),
        ("xingbu", None, 1, 600, 2400),
        ("shangshu", None, 1, 120, 1800),
        ("shangshu", None, 2, 240, 3600),
    ],
)
def test_only_silence_counts_until_an_attempt_has_run_its_longest(
    steps, agent, task, factor, silence, longest
):
    now, steps.edict.time_factor = 0, factor
    attempt = steps.run(agent=agent, task=task)
    clock = Clock(attempt, lambda: now)
    while not clock.expired:
        assert clock.deadline == now + silence
        now += 100
    assert now == longest and attempt.queued.limit_s > longest + 1800 * factor


def test_an_agent_that_keeps_using_tools_outlasts_its_timeout_and_its_bound_is_named(steps, model):
    slow = phase(lambda _: Event().wait(0.05) or "Read", name="report")
    model.script = in_order(ECHO)
    steps.configure(agents={"zhongshu": {"timeout_s": 1}}, limits={"work_max_s": 1.5})
    outcome = converse(steps.run(task=Work(subtask="a")), slow)
    assert outcome.kind == "timeout" and "limits.work_max_s" in outcome.detail and not outcome.outage


def test_a_slow_command_does_not_time_its_ministry_out(steps, model):
    model.script, work = in_order(ECHO, DONE), {"agent": "gongbu", "task": Work(subtask="a")}
    with pytest.raises(Crash):
        converse(steps.run(**work), phase(crash, name="work"))
    steps.configure(agents={"gongbu": {"timeout_s": 3}})
    assert converse(steps.run(**work), phase(lambda _: Event().wait(3) or "Built", name="work")) == ANSWER


def test_a_lookup_must_answer_as_its_budget_runs_out(steps, model):
    steps.configure(prices={"claude-haiku-5-5": {"input": 1, "output": 0}})
    model.script = in_order(ECHO.using(100_000), ECHO.using(100_000), ECHO, say("What I have"))
    run = steps.run(agent="taizi", task=LookInto(message=user_message("Why?"), question="Why?"))
    assert converse(run, phase(name="answer", prose=True)) == Answered(Prose(text="What I have"))
    assert [loop.LAST_CALL in request.last_text for request in model.requests] == [
        False,
        False,
        True,
        True,
    ]
    assert "ping" not in model.requests[3].last_text


def test_a_triage_that_gained_a_message_starts_again_and_expires(steps, model, store):
    model.script = lambda request: say(request.text)
    for text in ("One", "One and two"):
        run = steps.run(agent="taizi", task=Triage(message=user_message(text)))
        triage = phase(name="triage", prose=True, briefing=lambda text=text: text)
        assert converse(run, triage) == Answered(Prose(text=text))
    assert store.redis.ttl(conversations.Log(run.docket.key, "talk").key) > 0


@pytest.mark.parametrize(("name", "sent"), [("claude-sonnet-5-6", 20), ("deepseek-chat", 0)])
def test_images_reach_models_that_take_them_within_the_limit(steps, model, name, sent):
    steps.configure(model={"name": name})
    model.script = in_order(ECHO, DONE)
    converse(steps.run(), phase(lambda _: ToolResult([PICTURE] * 20), briefing=lambda: ["Look", PICTURE]))
    assert json.dumps(model.requests[1].messages).count('"image"') == sent
    assert "chart.png is not shown" in model.requests[1].last_text


def test_an_image_that_the_provider_rejects_does_not_cost_the_order(steps, model):
    model.script = in_order(error(400, "Could not process image"), DONE)
    assert converse(steps.run(), phase(briefing=lambda: ["Look", PICTURE])) == ANSWER
    assert "chart.png is not shown" in model.requests[1].text


def test_tool_calls_are_listed_by_agent_until_dropped(steps, model, store):
    model.script = in_order(ECHO, DONE)
    converse(steps.run(), phase(subtask="a"))
    listed = conversations.tool_calls(store, 1)["zhongshu"]
    assert [(each.name, each.subtask, each.result) for each in listed] == [
        ("echo", "a", "ping"),
        ("submit_work", "a", None),
    ]
    store.transact(lambda tx: conversations.drop(tx, "e1"))
    assert store.redis.keys("*conversation*") == []


def test_schemas_are_flat_and_keep_only_what_the_model_needs():
    class Titled(BaseModel):
        """For programmers."""

        title: str
        plan: Plan | None = None

    schema = schema_of(Titled)
    text = json.dumps(schema)
    assert not any(noise in text for noise in ("$ref", "$defs", "anyOf", "For programmers", '"title": "'))
    assert schema["required"] == ["title"] and schema["properties"]["title"] == {"type": "string"}
    assert "exits 0" in text


def test_a_fault_says_whether_the_model_had_answered_in_this_attempt(steps, model):
    model.script = in_order(ECHO, error(529))
    assert converse(steps.run(), phase()).progressed
    assert not converse(steps.run(), phase()).progressed
