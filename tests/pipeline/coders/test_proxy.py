"""The proxy against each format's server, with no sandbox around its caller."""

import asyncio

import pytest
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer

from pipeline.coders.proxy import Proxy
from pipeline.coders.screening import objection
from pipeline.model.endpoint import endpoint_of
from pipeline.model.protocol import ModelRequest, Usage
from tests.fakes.anthropic import FakeAnthropic, Reply, in_order, say
from tests.fakes.openai import FAKES
from tests.support.model_steps import changed

MESSAGES = [{"role": "user", "content": "Hello"}]


class Account:
    def __init__(self):
        self.charged = []

    def refusal(self):
        return None

    def charge(self, model, usage, seconds):
        self.charged.append((model, usage))


def through_proxy(settings, model, **fields):
    """One call: the proxy afterwards, what was charged, and the reply's text."""
    account = Account()
    endpoint = endpoint_of(changed(settings, model=model.settings), "gongbu")
    proxy = Proxy(endpoint, ModelRequest("gongbu", "work", []), account, 10)
    asked = (
        {"input": "Hello"} if model.api == "openai-responses" else {"messages": MESSAGES, "max_tokens": 99}
    )

    async def call():
        app = web.Application()
        app.router.add_route("*", "/{path:.*}", proxy.handle)
        async with TestClient(TestServer(app)) as client:
            body = {"model": "asked-for", "stream": True, **asked, **fields}
            reply = await client.post(model.path, json=body, headers={"x-api-key": "dummy", "cookie": "a=b"})
            return await reply.text()

    return proxy, account.charged, asyncio.run(call())


@pytest.mark.parametrize("api", FAKES)
def test_a_call_gets_the_key_and_is_charged_by_the_providers_count(settings, api):
    with FAKES[api](in_order(say("你好").using(700, 30, cache_read_input_tokens=200))) as model:
        proxy, charged, text = through_proxy(settings, model, service_tier="priority")
    assert charged == [("asked-for", Usage(input=700, output=30, cache_read=200))]
    assert (proxy.answered, proxy.last_failure) == (1, None) and "\\u597d" in text
    [request] = model.requests
    assert "service_tier" not in request.body and "cookie" not in request.headers


@pytest.mark.parametrize("api", FAKES)
@pytest.mark.parametrize("how", ["cut", "error"])
def test_a_reply_that_breaks_off_is_a_failure_and_is_paid_for(settings, api, how):
    with FAKES[api](in_order(say("A long reply").breaking(how))) as model:
        proxy, [(_, usage)], _ = through_proxy(settings, model)
    assert proxy.last_failure.kind == "transient" and usage.input > 0
    assert proxy.failures == [], "A side call to another model must not end the step"


def test_a_reply_that_is_not_streamed_is_counted_too(settings):
    usage = {"input_tokens": 500, "output_tokens": 7}
    whole = {"type": "message", "content": [], "stop_reason": "end_turn", "usage": usage}
    with FakeAnthropic(in_order(Reply(body=whole))) as model:
        _, charged, _ = through_proxy(settings, model, stream=False)
    assert charged == [("asked-for", Usage(input=500, output=7))]


@pytest.mark.parametrize(
    "fields",
    [
        {"tools": [{"type": "web_fetch_20250910", "name": "web_fetch"}]},
        {"tools": [{"type": "code_execution_20250825", "name": "code_execution"}]},
        {"tools": [{"type": "namespace", "tools": [{"type": "mcp"}]}]},
        {"tools": [{"google_search": {}}]},
        {"mcp_servers": [{"name": "elsewhere"}]},
        {"web_search_options": {}},
        {"background": True},
        {"model": "gpt-6:online"},
        {"model": None},
        {"messages": [{"content": [{"type": "image", "source": {"url": "https://example.com/a.png"}}]}]},
        {"input": [{"content": [{"type": "input_file", "file_url": "https://example.com/a.pdf"}]}]},
    ],
)
def test_what_the_provider_would_do_outside_is_refused(fields):
    assert objection({"model": "m", **fields}, "m")


def test_an_agents_own_tools_and_pictures_pass():
    schema = {"properties": {"url": {"type": "string"}, "tools": {"type": "array"}}}
    tools = [
        {"name": "Fetch", "input_schema": schema},
        {"type": "function", "function": {"parameters": schema}},
    ]
    content = [
        {"type": "tool_use", "input": {"url": "https://example.com"}},
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}},
    ]
    assert objection({"model": "m", "tools": tools, "messages": [{"content": content}]}, "m") is None
