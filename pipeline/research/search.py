"""Web search through the service that `[search]` names: Brave, or SearXNG."""

from dataclasses import dataclass
from typing import Any

from config.loading import may_use_proxy
from config.settings import SearchSettings
from config.text import clean
from pipeline.research import ResearchError

BRAVE_URL = "https://api.search.brave.com"
RESULTS = 8
SNIPPET_CHARS = 400


@dataclass(frozen=True)
class SearchResult:
    url: str
    title: str
    snippet: str


async def ask_service(search: SearchSettings, query: str) -> list[SearchResult]:
    if search.provider == "brave":
        if search.api_key is None:
            raise ResearchError("Brave search needs a key. The owner must set search.api_key.")
        url = f"{(search.base_url or BRAVE_URL).rstrip('/')}/res/v1/web/search"
        headers = {"X-Subscription-Token": search.api_key.get_secret_value().strip()}
        answer = await _get(url, {"q": query, "count": str(RESULTS)}, headers, "search.api_key")
        return read_results((answer.get("web") or {}).get("results"), "description")
    if search.base_url is None:
        raise ResearchError("SearXNG needs an address. The owner must set search.base_url.")
    url = f"{search.base_url.rstrip('/').removesuffix('/search')}/search"
    cure = "search.base_url, and that json is among the formats that SearXNG allows"
    return read_results((await _get(url, {"q": query, "format": "json"}, {}, cure)).get("results"), "content")


async def _get(url: str, params: dict[str, str], headers: dict[str, str], cure: str) -> dict[str, Any]:
    # Not at the top: chat processes import this module for its type, and never search.
    import httpx2

    try:
        async with httpx2.AsyncClient(timeout=None, trust_env=may_use_proxy(url)) as client:
            response = await client.get(url, params=params, headers=headers)
        if response.status_code == 429:
            raise ResearchError("The search service is limiting requests. Search less often.")
        if response.is_success and isinstance(answer := response.json(), dict):
            return answer
        fault = f"status {response.status_code}"
    except (httpx2.ConnectError, httpx2.ProxyError, httpx2.InvalidURL) as error:
        fault, cure = str(error) or type(error).__name__, "search.base_url and the network"
    except (httpx2.HTTPError, ValueError) as error:
        fault = type(error).__name__
    raise ResearchError(f"The search failed ({fault}). The owner should check {cure}.")


def read_results(results: object, snippet: str) -> list[SearchResult]:
    """From a JSON list of objects with a `url`, a `title`, and text in the field that `snippet` names."""
    return [
        SearchResult(
            clean(str(each["url"])),
            clean(str(each.get("title") or "")),
            clean(str(each.get(snippet) or ""))[:SNIPPET_CHARS],
        )
        for each in (results if isinstance(results, list) else [])
        if isinstance(each, dict) and each.get("url")
    ][:RESULTS]
