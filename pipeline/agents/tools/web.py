"""Searching and fetching, which run on the host."""

from pydantic import Field

from pipeline.agents.context import AgentContext, AnyTool
from pipeline.agents.tools.protocol import PhaseName, Tool
from pipeline.research.fetch import fetch_url
from pipeline.research.search import web_search
from storage.records.base import Record


class WebSearch(Record):
    query: str


class FetchUrl(Record):
    url: str
    offset: int = Field(default=0, ge=0, description="Where to go on in a long page, as its last part said")


def tools(context: AgentContext, phase: PhaseName) -> list[AnyTool]:
    attempt = context.attempt
    search = Tool(
        "web_search",
        "Search the web. Put nothing private in the query, and fetch a page before you cite it.",
        WebSearch,
        lambda call: web_search(attempt, call.query, phase),
    )
    fetch = Tool(
        "fetch_url",
        "Read the main text of a public web page. An address that came from neither the emperor nor a "
        "search may have to wait for the emperor's approval.",
        FetchUrl,
        lambda call: fetch_url(attempt, call.url, call.offset),
    )
    return [search, fetch] if context.searching else [fetch]
