"""An agent's model settings, resolved: the wire format, address, key, model and limits that its calls use."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from ipaddress import ip_address
from urllib.parse import urlsplit

from config.loading import Provider, providers
from config.roles import AgentId
from config.settings import Api, EndpointSettings, FallbackSettings, Price, Settings
from config.words import Words, words_for

ANTHROPIC_URL = "https://api.anthropic.com"
OPENAI_URL = "https://api.openai.com/v1"
# What people paste after the base address, and the SDK would add again.
ANTHROPIC_TAIL = re.compile(r"/v1(/messages)?/*$")
OPENAI_TAIL = re.compile(r"/(chat/completions|responses)/*$")
LOCAL_NAMES = (".local", ".lan", ".internal", ".localhost", ".home.arpa", ".ts.net")
CLOSED_MODELS = re.compile(r"claude|gemini|grok|\bgpt-\d|\bo\d\b", re.I)


@dataclass(frozen=True)
class Endpoint:
    api: str
    """The wire format, as named in `client.FORMATS`."""
    url: str
    key: str | None = field(repr=False)
    key_header: str
    headers: Mapping[str, str] = field(repr=False)
    model: str
    effort: str | None
    context_tokens: int | None
    max_tokens: int | None
    """These two only if the owner set them. See `prices.window` and `client.output_limit`."""
    images: bool
    preset: Provider | None = field(repr=False)
    """That of the hosted provider at this address."""
    prices: Mapping[str, Price] = field(repr=False)
    """The owner's and the preset's, by model."""
    words: Words = field(repr=False)
    """The language in which errors are worded."""
    section: str
    url_setting: str
    key_setting: str
    model_setting: str
    """The section that describes this endpoint, and the settings to name when one of them is wrong."""

    @property
    def route(self) -> str:
        """Equal for two endpoints only if one can be sent the other's signed reasoning. It is stored."""
        return self.url if self.api == "anthropic" else f"{self.api} {self.url}"

    @property
    def self_hosted(self) -> bool:
        """The owner's own machine runs the model, as opposed to a provider, or a local proxy for one."""
        hosted = (name for each in providers().values() for name in (each.model, each.triage_model))
        return is_local(self.url) and not CLOSED_MODELS.search(self.model) and self.model not in hosted


def endpoint_of(settings: Settings, agent: AgentId) -> Endpoint:
    """An agent with an address of its own takes only the key from `[model]`, and only on the same host."""
    own, main = settings.agent(agent), settings.model
    main_api, main_url = _address(main.api, main.base_url)
    if own.base_url and not _same_server(own.base_url, main_url):
        api, url = _address(own.api, own.base_url)
        shared = EndpointSettings()
    else:
        api, shared = own.api or main_api, main
        given = own.base_url or (main.base_url and _as_for(api, main_api, main.base_url))
        api, url = _address(api, given)
        if not _same_server(url, main_url):
            shared = EndpointSettings()
    here, there = urlsplit(url), urlsplit(main_url)
    shares_key = not own.api_key and (here.scheme, here.hostname) == (there.scheme, there.hostname)
    key = main.api_key if shares_key else own.api_key
    # How the key is presented goes with it, to any path of the same server.
    sign_in = main if shares_key and here.netloc == there.netloc else shared
    preset, model = preset_at(url), settings.model_of(agent)
    images = (own.images, shared.images, preset.images if preset else None, is_claude(model))
    table = "fallback" if isinstance(main, FallbackSettings) else "model"
    return Endpoint(
        api=api,
        url=url,
        key=key.get_secret_value().strip() if key else None,
        key_header=own.key_header or sign_in.key_header or (preset.key_header if preset else "authorization"),
        headers={name: value.get_secret_value() for name, value in (sign_in.headers | own.headers).items()},
        model=model,
        effort=own.effort,
        context_tokens=own.context_tokens or shared.context_tokens,
        max_tokens=own.max_tokens or shared.max_tokens,
        images=next(each for each in images if each is not None),
        preset=preset,
        prices=(preset.prices if preset else {}) | settings.prices,
        words=words_for(settings.language),
        section=f"agents.{agent}" if own.base_url or own.api else table,
        url_setting=f"agents.{agent}.base_url" if own.base_url else f"{table}.base_url",
        key_setting=f"{table}.api_key" if shares_key else f"agents.{agent}.api_key",
        model_setting=f"agents.{agent}.model" if own.model or not main.name else f"{table}.name",
    )


def base_url(api: str, url: str) -> str:
    """The address as this format's SDK takes it."""
    return (ANTHROPIC_TAIL if api == "anthropic" else OPENAI_TAIL).sub("", url)


@cache
def server_of(url: str) -> str:
    """The address without what any format adds to it."""
    return ANTHROPIC_TAIL.sub("", OPENAI_TAIL.sub("", url)).rstrip("/")


@cache
def preset_at(url: str) -> Provider | None:
    host = urlsplit(url).hostname
    hosted = (each for each in providers().values() if not each.local)
    return next((each for each in hosted if urlsplit(each.base_url).hostname == host), None)


def is_local(url: str) -> bool:
    """On this machine, or on the owner's own network."""
    host = urlsplit(url).hostname or ""
    try:
        return not ip_address(host).is_global
    except ValueError:
        return "." not in host or host.endswith(LOCAL_NAMES)


def is_claude(model: str) -> bool:
    return "claude" in model.lower()


def takes_images(settings: Settings, agent: AgentId) -> bool:
    return endpoint_of(settings, agent).images


def _address(api: Api | None, url: str | None) -> tuple[Api, str]:
    if url is None:
        return api or "anthropic", ANTHROPIC_URL if api in (None, "anthropic") else OPENAI_URL
    preset = preset_at(url)
    api = api or (preset.api if preset and _same_server(preset.base_url, url) else "anthropic")
    return api, base_url(api, url)


def _as_for(api: Api, main_api: Api, url: str) -> str:
    """The main address, for an agent that speaks another format to the same server."""
    if (api == "anthropic") == (main_api == "anthropic"):
        return url
    return server_of(url) + ("" if api == "anthropic" else "/v1")


def _same_server(one: str, other: str) -> bool:
    return server_of(one) == server_of(other)
