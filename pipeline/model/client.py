"""Makes one call to an agent's model, in whichever wire format its endpoint speaks."""

import time
from dataclasses import replace
from functools import cache
from pkgutil import resolve_name
from threading import Event

from config.roles import AGENTS, AgentId
from config.settings import Settings
from pipeline import abort
from pipeline.model import prices
from pipeline.model.endpoint import ANTHROPIC_URL, endpoint_of, is_claude
from pipeline.model.protocol import (
    CHARS_PER_TOKEN,
    Message,
    Model,
    ModelError,
    ModelRequest,
    Reply,
    TextPart,
    Usage,
)

# By name, so that a format's SDK is imported only if an agent uses it.
FORMATS = {
    "anthropic": "pipeline.model.anthropic:AnthropicModel",
}
PING_S = 30
CLAUDE_MAX_TOKENS = 32_000
OTHER_MAX_TOKENS = 8_192


def warm(settings: Settings) -> None:
    """Before workers are forked, load the formats and the prices that these settings need."""
    for agent in AGENTS:
        _model(endpoint_of(settings, agent).api).warm()
        prices.is_priced(settings, settings.model_of(agent))


def send(
    settings: Settings, request: ModelRequest, deadline: float, stop: Event
) -> tuple[Reply | ModelError, Usage]:
    """Make one try, until `deadline` (by `time.monotonic`) or `stop`; either gives a timeout.

    The usage is what was billed, whatever the result: an estimate, if the call was cut off before any count.
    """
    endpoint, billed = endpoint_of(settings, request.agent), [Usage()]
    line = endpoint.words.line
    if endpoint.key is None and endpoint.url.rstrip("/") == ANTHROPIC_URL:
        return ModelError("credentials", line("model_call.no_key", setting=endpoint.key_setting)), Usage()
    if endpoint.key and not (endpoint.key.isascii() and endpoint.key.isprintable()):
        return ModelError("credentials", line("model_call.odd_key", setting=endpoint.key_setting)), Usage()
    most = CLAUDE_MAX_TOKENS if is_claude(endpoint.model) else OTHER_MAX_TOKENS
    usual = settings.model.max_tokens or min(most, prices.window(settings, endpoint.model) // 4)
    request = replace(request, max_tokens=request.max_tokens or usual)
    result = abort.complete(_model(endpoint.api).send(endpoint, request, billed.append), deadline, stop)
    result, usage = result or ModelError("timeout", line("model_call.timeout"), billed=True), billed[-1]
    if isinstance(result, ModelError) and (result.billed or usage.tokens):
        return replace(result, billed=True), usage if usage.tokens else Usage(input=_input_tokens(request))
    return result, usage


def _input_tokens(request: ModelRequest) -> int:
    """`request.tokens` leaves out the system prompt and the tools until a provider has counted them."""
    said = [part.text for message in request.messages for part in message.parts if isinstance(part, TextPart)]
    texts = [request.system, *map(str, request.tools), *said]
    return max(request.tokens, sum(len(text.encode()) for text in texts) // CHARS_PER_TOKEN)


def ping(settings: Settings, agent: AgentId) -> ModelError | None:
    """None if the model answers. It needs no store, so its few tokens are not in the ledger."""
    result, _ = send(settings, *ping_call(settings, agent), Event())
    return result if isinstance(result, ModelError) else None


def ping_call(settings: Settings, agent: AgentId, edict: int | None = None) -> tuple[ModelRequest, float]:
    """The smallest request that shows whether an agent's model answers, and its deadline."""
    messages = [Message("user", [TextPart("Reply with the word OK.")])]
    deadline = time.monotonic() + min(PING_S, settings.timeout_of(agent))
    return ModelRequest(agent, "probe", messages, edict=edict, max_tokens=64), deadline


@cache
def _model(api: str) -> Model:
    model: Model = resolve_name(FORMATS[api])()
    return model
