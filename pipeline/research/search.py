"""The `web_search` tool, over the service that `[search]` names."""

import time
from dataclasses import dataclass
from typing import Any

import httpx2

from config.prompting import material
from config.settings import SearchSettings
from config.text import clean
from pipeline import abort
from pipeline.agents import meter
from pipeline.agents.tools.protocol import PhaseName, ToolError, ToolResult
from pipeline.engine.attempt import Attempt
from pipeline.model.client import Request
from pipeline.model.faults import Rejected
from pipeline.model.stream import Reply
from pipeline.research import trail
from pipeline.rules.events import Failed, OverBudget

BRAVE_URL = "https://api.search.brave.com"
SERVER_TOOL = {"type": "web_search_20250305", "name": "web_search", "max_uses": 1}
SEARCH_S = 25
RESULTS = 8
SNIPPET_CHARS = 400
QUERY_CHARS = 400


@dataclass(frozen=True)
class SearchResult:
    url: str
    title: str
    snippet: str


def web_search(attempt: Attempt, query: str, phase: PhaseName) -> ToolResult | OverBudget:
    """Raises `ToolError`."""
    query = query.strip()
    if not 0 < len(query) <= QUERY_CHARS:
        raise ToolError(f"A query has from 1 to {QUERY_CHARS} characters.")
    search, deadline = attempt.settings.search, time.monotonic() + SEARCH_S
    if search.provider == "none":
        raise ToolError("No search is set up. The owner can set search.provider in config.toml.")
    if search.provider == "model":
        hits = _by_model(attempt, query, phase, deadline)
    else:
        hits = abort.complete(_by_service(search, query), deadline, attempt.stop)
    meter.check_stop(attempt)
    if hits is None:
        raise ToolError(f"The search gave no answer in {SEARCH_S} seconds.")
    if isinstance(hits, OverBudget):
        return hits
    if not hits:
        return ToolResult("Nothing was found. Try other words.")
    listing = "\n\n".join(f"{hit.title}\n{hit.url}\n{hit.snippet}".strip() for hit in hits)
    urls = [hit.url for hit in hits]
    return ToolResult(
        f"{material(listing, 'web search')}\nFetch a page before you rely on it or cite it.",
        effects=lambda tx: trail.note(tx, attempt.docket.key, "found", urls),
    )


def _by_model(
    attempt: Attempt, query: str, phase: PhaseName, deadline: float
) -> list[SearchResult] | OverBudget | None:
    """A call of its own, so that the provider's bulky results stay out of the agent's conversation."""
    ask = f"Search the web once for the following, then reply with only the word Done.\n\n{query}"
    request = Request(
        meter.agent_of(attempt),
        phase,
        [{"role": "user", "content": ask}],
        tools=[SERVER_TOOL],
        edict=meter.edict_of(attempt),
        subtask=getattr(attempt.step.task, "subtask", None),
    )
    match meter.ask(attempt, request, deadline):
        case Failed(detail=detail) | Rejected(Failed(detail=detail)):
            raise ToolError(f"The search failed: {detail}")
        case Reply(content=content):
            found = [block.get("content") for block in content if block["type"] == "web_search_tool_result"]
        case over:
            return over
    match found:
        case [list(results), *_]:
            return _hits(results, "page_age")
        case [{"error_code": code}, *_]:
            raise ToolError(f"The provider's search failed: {code}.")
    raise ToolError("The model's provider ran no search. The owner may need another search.provider.")


async def _by_service(search: SearchSettings, query: str) -> list[SearchResult]:
    if search.provider == "brave":
        if search.api_key is None:
            raise ToolError("Brave search needs a key. The owner must set search.api_key.")
        url = f"{(search.base_url or BRAVE_URL).rstrip('/')}/res/v1/web/search"
        headers = {"X-Subscription-Token": search.api_key.get_secret_value().strip()}
        answer = await _get(url, {"q": query, "count": str(RESULTS)}, headers, "search.api_key")
        return _hits((answer.get("web") or {}).get("results"), "description")
    if search.base_url is None:
        raise ToolError("SearXNG needs an address. The owner must set search.base_url.")
    url = f"{search.base_url.rstrip('/').removesuffix('/search')}/search"
    cure = "search.base_url, and that json is among the formats that SearXNG allows"
    return _hits((await _get(url, {"q": query, "format": "json"}, {}, cure)).get("results"), "content")


async def _get(url: str, params: dict[str, str], headers: dict[str, str], cure: str) -> dict[str, Any]:
    try:
        async with httpx2.AsyncClient(timeout=None) as client:
            response = await client.get(url, params=params, headers=headers)
        if response.status_code == 429:
            raise ToolError("The search service is limiting requests. Search less often.")
        if response.is_success and isinstance(answer := response.json(), dict):
            return answer
        fault = f"status {response.status_code}"
    except (httpx2.HTTPError, ValueError) as error:
        fault = type(error).__name__
    raise ToolError(f"The search failed ({fault}). The owner should check {cure}.")


def _hits(results: object, snippet: str) -> list[SearchResult]:
    return [
        SearchResult(
            clean(str(each["url"])),
            str(each.get("title") or ""),
            str(each.get(snippet) or "")[:SNIPPET_CHARS],
        )
        for each in (results if isinstance(results, list) else [])
        if isinstance(each, dict) and each.get("url")
    ][:RESULTS]
