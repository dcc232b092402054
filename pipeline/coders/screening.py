"""Finds the model requests that would have the provider reach the network, or bill unseen.

Any command in the sandbox can call the proxy, so a kind of tool that is not listed here is refused.
"""

import re
from collections.abc import Iterator

from pipeline.model.transport import Payload

CLIENT_TOOLS = re.compile(
    r"custom|function|namespace|local_shell|apply_patch|tool_search"
    r"|(bash|text_editor|memory|tool_search_tool_\w+)_\d+"
)
"""The kinds of tool that the agent runs itself, or that only search its own list of tools."""
PROVIDER_FIELDS = (
    *("mcp_servers", "container", "web_search_options", "search_parameters", "enable_search", "plugins"),
    # Run later, or with tools and models that the request does not show.
    *("background", "prompt", "models", "preset", "extra_body"),
)
SURCHARGES = ("service_tier", "speed")
"""Fields that raise the price above the listed one. They are dropped."""
SEARCHING_MODEL = re.compile(r"search|:online|sonar|compound|@preset", re.IGNORECASE)
ADDRESSES = ("url", "image_url", "file_url", "video_url", "file_data")
OWN_DATA = ("input_schema", "parameters", "schema", "format")


def objection(body: Payload, usual_model: str) -> str | None:
    """Why this request may not go to the provider, if it may not."""
    model = body.get("model")
    if not (isinstance(model, str) and model):
        return "The request names no model."
    if model != usual_model and SEARCHING_MODEL.search(model):
        return f"The model {model[:80]} searches the web, and this sandbox has no network."
    asked = [name for name in PROVIDER_FIELDS if body.get(name) not in (None, False, [], "")]
    if refused := next(iter(asked), None) or next(_remote(body), None):
        return f"`{refused[:80]}` would run at the provider, and this sandbox has no network."
    return None


def _remote(body: Payload) -> Iterator[str]:
    """The provider's own tools, and the addresses that it would fetch, at any depth."""
    pending: list[object] = [body]
    while pending:
        match pending.pop():
            case list(items):
                pending += items
            case {"type": "tool_use"}:
                pass  # Its arguments are the agent's own, whatever they are called.
            case dict(fields):
                yield from _provider_tools(fields.get("tools") or [])
                for name in ADDRESSES:
                    if isinstance(value := fields.get(name), str) and _is_address(name, value):
                        yield name
                pending += [value for name, value in fields.items() if name not in OWN_DATA]


def _is_address(name: str, value: str) -> bool:
    # A file's data may be bare base64, which has no colon.
    return not value.startswith("data:") and (name != "file_data" or ":" in value)


def _provider_tools(tools: object) -> Iterator[str]:
    for tool in tools if isinstance(tools, list) else [tools]:
        match tool:
            case {"type": str(kind)}:
                yield from [] if CLIENT_TOOLS.fullmatch(kind) else [kind or "tools"]
            case {"name": str(), "input_schema": dict()}:
                pass
            case _:
                yield "tools"
