"""What every wire format must do, against each one's strict fake."""

import os
import socket
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple, replace
from email.utils import formatdate
from threading import Event, active_count

import pytest

from bot.cli.doctor import model_findings
from config.settings import Settings
from config.words import words_for
from pipeline.model import client
from pipeline.model.client import ping
from pipeline.model.protocol import InlineImage, Message, TextPart, ToolSpec, Usage
from tests.fakes import anthropic as fake
from tests.fakes.anthropic import FakeAnthropic, call, calls, error, in_order, page, say
from tests.fakes.openai import FAKES
from tests.support.calls import HELLO, answered, calls_of, send
from tests.support.model_steps import changed
from tests.support.waiting import until

READ = ToolSpec("read", "Read a file.", {"type": "object", "properties": {"path": {"type": "string"}}})


@pytest.fixture(params=FAKES)
def model(request):
    with FAKES[request.param]() as fake:
        yield fake
    assert fake.refused == []


@pytest.fixture
def settings(tmp_path, model):
    return Settings(home=tmp_path, model=model.settings)


def test_a_request_names_its_agent_phase_edict_and_subtask(settings, model):
    reply, _ = send(settings, edict=7, subtask="写 文档\r\nX-Evil: 1", system="Be brief.")
    [request] = model.requests
    assert (request.agent, request.phase, request.edict) == ("gongbu", "work", 7)
    assert request.subtask == "写 文档\r\nX-Evil: 1" and "x-evil" not in request.headers
    assert (request.system, request.text, reply.text, reply.stop) == (
        "Be brief.",
        "Hello",
        "Hello.",
        "finished",
    )


def test_effort_is_sent_only_if_the_owner_set_one(settings, model):
    send(settings)
    send(changed(settings, agents={"gongbu": {"effort": "xhigh"}}))
    assert ["effort" in str(each.body) for each in model.requests] == [False, True]
    assert "xhigh" in str(model.requests[1].body)


def test_parallel_calls_go_back_with_their_reasoning_and_results(settings, model):
    both = calls(("read", {"path": "甲"}), ("read", {"path": "b"}))
    model.script = in_order(fake.Reply((*say("Looking.").content, *both.content), "tool_use"), say("Read."))
    reply, _ = send(settings, tools=[READ])
    assert (reply.stop, reply.text) == ("called", "Looking.")
    assert [(each.name, each.arguments["path"]) for each in calls_of(reply)] == [
        ("read", "甲"),
        ("read", "b"),
    ]
    assert send(settings, messages=answered(HELLO, reply), tools=[READ])[0].text == "Read."
    last = model.requests[-1]
    assert (last.tools, last.results, last.turn) == (["read"], ["Done", "Done"], 1)


def test_pictures_reach_the_model_from_the_user_and_from_a_tool(settings, model):
    model.script = in_order(call("read"), say("Seen."))
    shown = [Message("user", [TextPart("Look"), InlineImage("image/png", "Zmlyc3Q=")])]
    reply, _ = send(settings, messages=shown)
    assert send(settings, messages=answered(shown, reply, InlineImage("image/jpeg", "c2Vjb25k")))[0].text
    first, _, last = map(str, model.requests[1].messages)
    assert "image/png" in first and "Zmlyc3Q=" in first and "image/jpeg" in last and "c2Vjb25k" in last
    assert model.requests[1].turn == 1


def test_cached_tokens_are_counted_apart(settings, model):
    model.script = in_order(
        say("OK").using(7, 5, cache_read_input_tokens=900, cache_creation_input_tokens=60)
    )
    assert send(settings)[1] == Usage(input=7, output=5, cache_read=900, cache_write=60)


def test_a_reply_at_the_output_limit_is_cut_off(settings, model):
    model.script = in_order(calls(("read", '{"path": "x')).stopping("max_tokens"))
    assert send(settings)[0].stop == "cut_off"


def test_a_server_that_gives_every_call_one_id_is_sent_unique_ones(settings, model):
    model.call_id, model.script, messages = "call_0", in_order(calls(("read", {}), ("read", {}))), HELLO
    for _ in range(3):
        messages = answered(messages, send(settings, messages=messages)[0])
    assert len({result.call_id for message in messages[2::2] for result in message.parts}) == 6


def test_inherited_sdk_variables_reach_no_request(settings, model, monkeypatch):
    for prefix in "ANTHROPIC", "OPENAI":
        monkeypatch.setenv(f"{prefix}_CUSTOM_HEADERS", "X-Leak: inherited")
        for name in "AUTH_TOKEN", "PROFILE", "API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID":
            monkeypatch.setenv(f"{prefix}_{name}", "inherited")
    model.key = None
    assert ping(changed(settings, model={"api_key": None}), "taizi") is None
    assert "inherited" not in str(model.requests[0].headers)


def test_the_owners_headers_are_sent_and_never_quoted(settings, model):
    headers = {
        "x-gateway-token": "open-sesame",
        "user-agent": "Mine/1",
        "authorization": f"Bearer {model.key}",
    }
    model.script = in_order(error(400, "Bad token open-sesame"))
    failure = ping(changed(settings, model={"headers": headers, "api_key": "replaced"}), "taizi")
    assert headers.items() <= model.requests[0].headers.items()
    assert "Bad token" in failure.detail and "sesame" not in failure.detail


@pytest.mark.parametrize("tail", ["/v1", "/v1/", "{path}"])
def test_an_address_may_be_pasted_with_its_tail(settings, model, tail):
    address = model.url.removesuffix("/v1") + tail.format(path=model.path)
    assert ping(changed(settings, model={"base_url": address}), "taizi") is None


def test_the_key_goes_in_the_chosen_header_only(settings, model):
    assert ping(changed(settings, model={"key_header": "x-api-key"}), "taizi") is None
    assert model.requests[0].headers["x-api-key"] == model.key
    assert "authorization" not in model.requests[0].headers


def test_a_redirect_is_not_followed_with_the_key(settings, model):
    with FakeAnthropic() as other:
        model.script = in_order(
            fake.Reply(status=307, body={}, headers={"location": f"{other.url}/v1/messages"})
        )
        assert "model.base_url" in ping(settings, "taizi").detail
    assert other.requests == []


@pytest.mark.parametrize(
    ("reply", "kind", "said"),
    [
        (error(429), "transient", "429"),
        (error(529), "transient", "529"),
        (error(500), "transient", "500"),
        (say("Half").breaking("error"), "transient", "Overloaded"),
        (say("Half").breaking("cut"), "transient", "connection"),
        (say("Half").breaking("early"), "transient", "ended early"),
        (fake.Reply(body={"hello": "world"}), "transient", "model.base_url"),
        (error(401, f"Bad key {fake.KEY}"), "credentials", "model.api_key"),
        (error(402), "credentials", "out of credit"),
        (error(400, "Your credit balance is too low"), "credentials", "out of credit"),
        (error(400, "You have reached your specified API usage limits."), "credentials", "spend limit"),
        (error(429, code="enforced_spend_limit_reached"), "credentials", "spend limit"),
        (error(404, "model: claude-haiku-5-5"), "credentials", "agents.taizi.model"),
        (error(400, "Model Not Exist"), "credentials", "claude-haiku-5-5"),
        (error(500, "insufficient balance (1008)"), "credentials", "Top it up"),
        (
            fake.Reply(body={"base_resp": {"status_code": 1008, "status_msg": "余额不足"}}),
            "credentials",
            "Top it",
        ),
        (error(429, code="insufficient_quota"), "credentials", "Top it up"),
        (error(429, code="insufficient_quota", retry_after=1), "transient", "top up"),
        (error(400, "anthropic-workspace-id is required"), "credentials", "model.headers"),
        (page(403), "credentials", "blocked"),
        (page(502), "transient", "502"),
        (page(200, "Welcome"), "credentials", "model.base_url and model.api"),
        (error(404, "Not found"), "credentials", "model.base_url and model.api"),
        (error(400, "prompt is too long: 9000 tokens > 4096 maximum"), "broken", "model.context_tokens"),
        (error(400, "Bad field"), "broken", "Bad field"),
        (say("No").stopping("refusal"), "invalid", "declined"),
    ],
)
def test_each_fault_has_its_kind_after_one_try(settings, model, reply, kind, said):
    model.script = in_order(reply)
    failure = ping(settings, "taizi")
    assert (failure.kind, len(model.requests)) == (kind, 1)
    assert said in failure.detail and model.key not in failure.detail and "<" not in failure.detail


def test_a_missing_or_mangled_key_is_named_in_the_bots_language(settings, model):
    unset = ping(changed(settings, language="zh", model={"api_key": None}), "taizi")
    assert unset.kind == "credentials" and "还没有设置" in unset.detail and "model.api_key" in unset.detail
    mangled = ping(changed(settings, agents={"taizi": {"api_key": "sk-“abc”"}}), "taizi")
    assert mangled.kind == "credentials" and "agents.taizi.api_key" in mangled.detail


def test_a_server_that_is_down_is_a_transient_fault(settings):
    with FakeAnthropic() as gone:
        settings = changed(settings, model={"base_url": gone.url})
    assert ping(settings, "taizi").kind == "transient"


@pytest.mark.parametrize(("header", "wait"), [(2, 2), ("soon", None), (formatdate(0), 0)])
def test_retry_after_is_passed_on(settings, model, header, wait):
    model.script = in_order(error(429, retry_after=header))
    assert ping(settings, "taizi").retry_after == wait


@pytest.mark.parametrize("midway", [False, True])
def test_stopping_closes_a_silent_connection(settings, model, midway):
    model.script, stop = in_order(say("Never").held(Event(), midway)), Event()
    with ThreadPoolExecutor() as pool:
        sending = pool.submit(send, settings, 600, stop)
        until(lambda: model.requests)
        stop.set()
        assert sending.result(60)[0].kind == "timeout"
    assert model.requests[0].abandoned.wait(60)


def test_a_broken_stream_is_billed_as_far_as_known(settings, model):
    model.script = in_order(say("x" * 3000).breaking("cut"))
    failure, usage = send(settings)
    assert failure.billed and usage.input > 0 and usage.output == 1000


def test_a_whole_reply_is_used_although_the_connection_stays_open(settings, model):
    model.script = in_order(say("Whole").using(7, 5).lingering())
    reply, usage = send(settings, 600)
    assert (reply.text, usage.tokens) == ("Whole", 12) and model.requests[0].abandoned.wait(60)


def test_a_model_that_keeps_streaming_outlasts_its_deadline_up_to_the_bound(settings, model):
    send(settings)
    model.script = in_order(calls(*[("read", {})] * 6).dripping(0.07))
    assert len(calls_of(send(settings, 1.2)[0])) == 6
    model.script = in_order(calls(*[("read", {})] * 99).dripping(0.05))
    failure, _ = send(changed(settings, limits={"reply_max_s": 0.7}), 0.7)
    assert failure.kind == "timeout" and "limits.reply_max_s" in failure.detail


def test_silence_names_its_limit_and_a_local_model_gets_time_to_read(settings, model):
    model.script = in_order(replace(say("Read"), delay=0.4))
    failure, _ = send(settings, 0.1)
    assert failure.kind == "timeout" and "agents.gongbu.timeout_s" in failure.detail
    assert send(changed(settings, model={"name": "my-local:7b"}), 0.1)[0].text == "Read"


@pytest.mark.parametrize(
    ("reply", "cure"),
    [
        (error(401), "model.api_key"),
        (error(404, "The model `x` does not exist"), "/model"),
        (error(404, "Not found"), "model.base_url and model.api"),
        (error(500, "insufficient balance (1008)"), "Top it up"),
        (page(403), "firewall"),
        (error(400, "the request exceeds the available context size"), "model.context_tokens"),
    ],
)
def test_doctor_names_each_cure(settings, model, reply, cure):
    model.script = in_order(reply)
    faults = [each for each in model_findings(settings, words_for("en")) if "fault" in astuple(each)]
    assert faults and all(cure in str(each) for each in faults)


def test_odd_replies_are_made_fit_to_store_and_send_back(settings, model):
    odd = calls(("a", '{"path": "x'), ("b", '{"text": "\\ud83d!"}'), ("c", ""))
    model.script = in_order(fake.Reply((*say(" ").content, *odd.content), "tool_use"))
    reply, _ = send(settings)
    uses = calls_of(reply)
    assert reply.text == "" and [use.arguments for use in uses] == [{}, {"text": "\ufffd!"}, {}]
    assert [use.garbled for use in uses] == [True, False, False]
    assert calls_of(send(settings, messages=answered(HELLO, reply))[0])


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_client_works_on_both_sides_of_a_fork(settings, model):
    threads = active_count()
    client.warm(settings)
    assert active_count() <= threads and ping(settings, "taizi") is None
    if (child := os.fork()) == 0:
        try:
            os._exit(0 if ping(settings, "taizi") is None else 1)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    assert ping(settings, "taizi") is None


def test_a_call_that_is_cut_off_before_its_first_byte_is_billed_at_an_estimate(settings, model):
    model.script, stop = in_order(say("Never").held(Event())), Event()
    with ThreadPoolExecutor() as pool:
        sending = pool.submit(send, settings, 600, stop, system="x" * 3000)
        until(lambda: model.requests)
        stop.set()
        failure, usage = sending.result(60)
    assert failure.billed and usage.input == usage.tokens == 1001


def test_a_request_that_was_dropped_is_billed_and_one_that_was_refused_is_not(settings, model):
    model.script = in_order(error(529))
    assert send(settings, tokens=500)[1].tokens == 0
    with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor() as pool:
        settings = changed(settings, model={"base_url": f"http://127.0.0.1:{server.getsockname()[1]}"})
        sending = pool.submit(send, settings, tokens=500)
        with server.accept()[0] as connection:
            connection.recv(65536)
        assert sending.result(60)[1].input == 500
    assert send(settings, tokens=500)[1].tokens == 0
