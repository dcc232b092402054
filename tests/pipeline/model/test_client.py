import os
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate
from threading import Event, active_count

import pytest

from config.settings import Settings
from pipeline.model import client
from pipeline.model.client import ping
from pipeline.model.endpoint import endpoint_of
from pipeline.model.protocol import Message, ModelRequest, Reply, TextPart, ToolOutput
from tests.fakes import anthropic as fake
from tests.fakes.anthropic import FakeAnthropic, calls, error, in_order, say
from tests.support.model_steps import changed
from tests.support.waiting import until

HELLO = [Message("user", [TextPart("Hello")])]


@pytest.fixture
def settings(tmp_path, model):
    return Settings(home=tmp_path, model={"base_url": model.url, "api_key": model.key})


def send(settings, seconds=60, stop=None, messages=HELLO, **fields):
    request = ModelRequest("gongbu", "work", messages, **fields)
    return client.send(settings, request, time.monotonic() + seconds, stop or Event())


def test_a_request_names_its_agent_phase_edict_and_subtask(settings, model):
    settings = changed(settings, agents={"gongbu": {"model": "claude-opus-5-6", "effort": "low"}})
    send(settings, edict=7, subtask="写 文档\r\nX-Evil: 1", system="Be brief.", continues=True)
    [request] = model.requests
    assert (request.agent, request.phase, request.edict) == ("gongbu", "work", 7)
    assert request.subtask == "写 文档\r\nX-Evil: 1" and "x-evil" not in request.headers
    assert (request.body["model"], request.body["output_config"]) == ("claude-opus-5-6", {"effort": "low"})
    assert (
        request.body["cache_control"] == request.body["system"][0]["cache_control"] == {"type": "ephemeral"}
    )


def test_inherited_sdk_variables_reach_no_request(settings, model, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "X-Leak: secret")
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "inherited")
    monkeypatch.setenv("ANTHROPIC_PROFILE", "inherited")
    model.key = None
    assert ping(changed(settings, model={"api_key": None}), "taizi") is None
    assert "x-leak" not in model.requests[0].headers
    assert "inherited" not in str(model.requests[0].headers)


def test_the_key_goes_in_the_chosen_header_only(settings, model):
    assert ping(changed(settings, model={"key_header": "x-api-key"}), "taizi") is None
    assert model.requests[0].headers["x-api-key"] == model.key
    assert "authorization" not in model.requests[0].headers


@pytest.mark.parametrize(
    ("own", "key"),
    [
        ({}, "main"),
        ({"base_url": "https://main.example/other"}, "main"),
        ({"base_url": "https://other.example"}, None),
        ({"base_url": "http://main.example"}, None),
        ({"base_url": "https://other.example", "api_key": "own"}, "own"),
    ],
)
def test_the_main_key_stays_on_its_host(settings, own, key):
    main = {"base_url": "https://main.example", "api_key": "main"}
    assert endpoint_of(changed(settings, model=main, agents={"hubu": own}), "hubu").key == key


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
        (error(400, "Bad field"), "broken", "Bad field"),
        (say("No").stopping("refusal"), "invalid", "declined"),
    ],
)
def test_each_fault_has_its_kind_after_one_try(settings, model, reply, kind, said):
    model.script = in_order(reply)
    failure = ping(settings, "taizi")
    assert (failure.kind, len(model.requests)) == (kind, 1)
    assert said in failure.detail and model.key not in failure.detail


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
    model.script = in_order(say("x" * 3000).using(500, cache_read_input_tokens=40).breaking("cut"))
    _, usage = send(settings)
    assert (usage.input, usage.cache_read, usage.output) == (500, 40, 1000)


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


def test_odd_replies_are_made_fit_to_store_and_send_back(settings, model):
    odd = calls(("a", '{"path": "x'), ("b", '{"text": "\\ud83d!"}'), ("c", ""))
    model.script = in_order(fake.Reply((*say(" ").content, *odd.content), "tool_use"))
    reply, _ = send(settings)
    thinking, *uses = reply.parts
    assert thinking.data["signature"] and [use.arguments for use in uses] == [{}, {"text": "\ufffd!"}, {}]
    assert [use.garbled for use in uses] == [True, False, False]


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
