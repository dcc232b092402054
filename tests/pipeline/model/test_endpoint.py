"""Which settings, prices and libraries an agent's endpoint gets."""

import os
import subprocess
import sys

import httpx2
import pytest

from config.loading import normalise_proxy_variables
from config.settings import Settings
from pipeline.model import prices, transport
from pipeline.model.client import output_limit
from pipeline.model.endpoint import endpoint_of
from pipeline.model.protocol import Usage
from tests.support.process import ROOT

LOCAL = {"base_url": "http://localhost:11434", "api_key": "none", "name": "gpt-oss-20b"}


def endpoint(main, **own):
    return endpoint_of(Settings(home="/nowhere", model=main, agents={"menxia": own}), "menxia")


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
def test_the_main_key_and_headers_stay_on_their_host(own, key):
    found = endpoint({"base_url": "https://main.example", "api_key": "main", "headers": {"x": "y"}}, **own)
    assert (found.key, bool(found.headers)) == (key, key == "main")


def test_an_agent_on_another_provider_shares_nothing_with_a_local_main_model():
    small = {"context_tokens": 8192, "max_tokens": 512, "images": False, "key_header": "x-api-key"}
    main = LOCAL | small | {"api": "openai-chat"}
    opus = endpoint(main, base_url="https://api.anthropic.com", api_key="own", model="claude-opus-5-6")
    assert (opus.api, opus.key_header, opus.images) == ("anthropic", "authorization", True)
    assert (prices.window(opus), output_limit(opus)) == (1_000_000, 32_000)
    assert (prices.window(endpoint(main)), output_limit(endpoint(main))) == (8192, 512)


def test_an_address_brings_its_presets_format_limits_and_pictures():
    doubao = endpoint(LOCAL, base_url="https://ark.cn-beijing.volces.com/api/v3/", model="ep-2026")
    assert (doubao.api, doubao.images) == ("openai-chat", True)
    assert (prices.window(doubao), output_limit(doubao)) == (256_000, 32_000)


def test_an_open_model_is_priced_only_where_somebody_charges_for_it():
    assert not prices.is_priced(endpoint(LOCAL))
    assert not prices.is_priced(endpoint(LOCAL, base_url="http://192.168.1.20:8080"))
    assert prices.is_priced(endpoint(LOCAL, base_url="https://openrouter.ai/api", model="openai/gpt-oss-20b"))
    assert prices.is_priced(endpoint(LOCAL, model="claude-opus-5-6"))


@pytest.mark.parametrize("name", prices.SHIPPED)
def test_a_shipped_price_agrees_with_the_library(name):
    usage, there = (
        Usage(input=1000, output=100, cache_read=90_000, cache_write=4000),
        endpoint({"name": name}),
    )
    assert prices.cost(there, usage) == pytest.approx(
        float(prices._listing(name, there.url, usage).total_price)
    )


@pytest.mark.parametrize("name", ["ALL_PROXY", "https_proxy"])
def test_a_socks_proxy_is_read_as_socks5(monkeypatch, name):
    monkeypatch.setenv(name, "socks://127.0.0.1:7890/")
    normalise_proxy_variables()
    assert os.environ[name] == "socks5://127.0.0.1:7890/"
    assert isinstance(transport.http_client("https://models.example"), httpx2.AsyncClient)


@pytest.mark.parametrize(("api", "sdk"), [("anthropic", "anthropic"), ("openai-chat", "openai")])
def test_only_the_sdk_in_use_is_loaded(tmp_path, api, sdk):
    program = (
        "import sys, bot.supervisor.main; from config.settings import Settings;"
        "from pipeline.runtime.worker import warm;"
        f"warm(Settings(home={str(tmp_path)!r}, model={{'api': {api!r}}}));"
        "print(*{'anthropic', 'openai'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True).split() == [sdk]
