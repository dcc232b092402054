"""The tools that search the web and fetch a page. They run on the host, outside the sandbox."""

from pydantic import Field

from pipeline.agents.context import AgentContext
from pipeline.agents.tools import web_access
from pipeline.agents.tools.function import tool
from pipeline.agents.tools.protocol import ToolResult
from pipeline.rules.events import Outcome
from storage.records.base import Record


class WebSearch(Record):
    query: str


class FetchUrl(Record):
    url: str
    offset: int = Field(default=0, ge=0, description="Where to go on in a long page, as its last part said")


@tool(
    "read",
    "Search the web. Put nothing private in the query, and fetch a page before you cite it.",
    when=lambda context: context.searching,
)
def web_search(context: AgentContext, call: WebSearch) -> str | ToolResult | Outcome:
    context.note_material(private=False)
    return web_access.web_search(context.attempt, call.query, context.phase)


@tool(
    "read",
    "Read the main text of a public web page. An address that came from neither the emperor nor a "
    "search may have to wait for the emperor's approval.",
)
def fetch_url(context: AgentContext, call: FetchUrl) -> str | ToolResult | Outcome:
    context.note_material(private=False)
    return web_access.fetch_url(context.attempt, call.url, call.offset)
