"""Finds, by trying, the wire format and the key header that a server at an unknown address takes."""

import re
from dataclasses import asdict, dataclass, replace
from urllib.parse import urlsplit

from config.roles import AgentId
from config.settings import Api, KeyHeader, Settings
from pipeline.model.client import ping
from pipeline.model.endpoint import base_url, preset_at, server_of
from pipeline.model.protocol import Cause, ModelError

TAILS: dict[str, Api] = {
    "/messages": "anthropic",
    "/chat/completions": "openai-chat",
    "/responses": "openai-responses",
}
# OpenAI's models answer a ping on Chat Completions, but refuse tools there.
NEEDS_RESPONSES = re.compile(r"\bgpt-\d", re.I)
# A gateway may give any of these for a path that it does not serve. The first says the least.
VAGUE: list[Cause] = ["wrong_address", "incomplete", "blocked", "bad_key"]


@dataclass(frozen=True)
class Access:
    """One way to call a server, as settings of `[model]`."""

    api: Api
    base_url: str
    key_header: KeyHeader = "authorization"


def candidates(address: str, model: str, likely: Api | None = None) -> list[Access]:
    """The ways in which this address may be meant, the likeliest first."""
    address = address.rstrip("/")
    server, preset = server_of(address), preset_at(address)
    pasted = next((api for tail, api in TAILS.items() if address.endswith(tail)), None)
    first = pasted or likely or (preset.api if preset else None)
    openai: list[Api] = ["openai-chat", "openai-responses"]
    if NEEDS_RESPONSES.search(model):
        openai.reverse()
    given = base_url("openai-chat", base_url("anthropic", address) if pasted == "anthropic" else address)
    urls = dict.fromkeys([given, f"{server}/v1"] if urlsplit(given).path else [f"{server}/v1", server])
    found = [Access("anthropic", server), *(Access(api, url) for url in urls for api in openai)]
    return sorted(found, key=lambda each: each.api != first)


def find(settings: Settings, agent: AgentId, ways: list[Access]) -> tuple[Access, ModelError | None]:
    """The first way in which the agent's model answers; or else the one whose failure says the most."""

    def attempt(way: Access) -> ModelError | None:
        model = settings.model.model_copy(update=asdict(way))
        return ping(settings.model_copy(update={"model": model}), agent)

    failures: dict[Access, ModelError] = {}
    for way in ways:
        if (failure := attempt(way)) is None:
            return way, None
        failures[way] = failure
        if failure.cause == "unreachable" or failure.kind == "timeout":
            break
        if failure.cause == "bad_key":
            other = replace(way, key_header="x-api-key")
            if (failure := attempt(other)) is None:
                return other, None
            failures[other] = failure
    return max(failures.items(), key=lambda each: _weight(each[1]))


def _weight(failure: ModelError) -> int:
    if failure.cause in VAGUE:
        return VAGUE.index(failure.cause)
    return len(VAGUE) + bool(failure.cause)
