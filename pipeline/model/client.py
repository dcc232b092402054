"""Makes one call to an agent's model, in whichever wire format its endpoint speaks."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pkgutil import resolve_name
from secrets import token_hex
from threading import Event

from config.roles import AGENTS, AgentId
from config.settings import Settings
from pipeline import abort
from pipeline.model import prices
from pipeline.model.endpoint import Endpoint, endpoint_of, is_claude
from pipeline.model.errors import cure
from pipeline.model.protocol import (
    CHARS_PER_TOKEN,
    LINGER_S,
    Message,
    Model,
    ModelError,
    ModelRequest,
    Part,
    Reply,
    TextPart,
    ToolCall,
    Usage,
)

# By name, so that a format's SDK is imported only if an agent uses it.
FORMATS = {
    "anthropic": "pipeline.model.anthropic:AnthropicModel",
    "openai-chat": "pipeline.model.openai_chat:ChatModel",
    "openai-responses": "pipeline.model.openai_responses:ResponsesModel",
}
PING_S = 30
CLAUDE_MAX_TOKENS = 32_000
OTHER_MAX_TOKENS = 8_192
# The owner's own server says nothing while it loads the model and reads the prompt, perhaps on a CPU.
LOADING_S = 60
READ_TOKENS_PER_S = 20


def warm(settings: Settings) -> None:
    """Before workers are forked, load the formats and the prices that these settings need."""
    for agent in AGENTS:
        endpoint = endpoint_of(settings, agent)
        _model(endpoint.api).warm()
        prices.is_priced(endpoint)


def send(
    settings: Settings, request: ModelRequest, deadline: float, stop: Event
) -> tuple[Reply | ModelError, Usage]:
    """Make one try. It times out on `stop`, or if the model is silent at `deadline` (by `time.monotonic`).

    A model that is at work may pass the deadline, until it has been silent for its agent's `timeout_s`, or
    the call has lasted `limits.reply_max_s`.
    The usage is what was billed, whatever the result: an estimate, if the call was cut off before any count.
    """
    endpoint, billed = endpoint_of(settings, request.agent), [Usage()]
    if endpoint.key is None and endpoint.preset:
        return cure(endpoint, "no_key"), Usage()
    if endpoint.key and not (endpoint.key.isascii() and endpoint.key.isprintable()):
        return cure(endpoint, "odd_key"), Usage()
    request = replace(
        request, max_tokens=request.max_tokens or output_limit(endpoint), tokens=_input_tokens(request)
    )
    slow = endpoint.self_hosted and not settings.agent(request.agent).timeout_s
    reading_s = (LOADING_S + request.tokens / READ_TOKENS_PER_S) * request.time_factor if slow else 0
    silence_s = settings.timeout_of(request.agent) * request.time_factor + reading_s
    call = _until_silent(endpoint, request, billed.append, deadline + reading_s, silence_s)
    reply_s = settings.limits.reply_max_s * request.time_factor
    longest = endpoint.words.duration(reply_s)
    result = abort.complete(call, max(deadline, time.monotonic() + reply_s), stop)
    result = result or ModelError(
        "timeout", endpoint.words.line("model_call.endless", limit=longest), billed=True
    )
    usage = billed[-1]
    if isinstance(result, Reply):
        return _with_unique_ids(request, result), usage
    if result.billed or usage.tokens:
        return replace(result, billed=True), usage if usage.tokens else Usage(input=request.tokens)
    return result, usage


def output_limit(endpoint: Endpoint) -> int:
    """The most tokens in a reply, thinking included."""
    if endpoint.max_tokens:
        return endpoint.max_tokens
    usual = CLAUDE_MAX_TOKENS if is_claude(endpoint.model) else OTHER_MAX_TOKENS
    return min((endpoint.preset and endpoint.preset.max_tokens) or usual, prices.window(endpoint) // 4)


async def _until_silent(
    endpoint: Endpoint,
    request: ModelRequest,
    bill: Callable[[Usage], None],
    deadline: float,
    silence_s: float,
) -> Reply | ModelError:
    heard = time.monotonic()

    def progress() -> None:
        nonlocal heard
        heard = time.monotonic()
        if not timer.expired():
            timer.reschedule(max(deadline, heard + max(silence_s, 2 * LINGER_S)))

    try:
        async with asyncio.timeout_at(deadline) as timer:
            return await _model(endpoint.api).send(endpoint, request, bill, progress)
    except TimeoutError:
        silent = endpoint.words.duration(time.monotonic() - heard)
        detail = endpoint.words.line("model_call.silent", time=silent, agent=request.agent)
        return ModelError("timeout", detail, billed=True, cause="silent")


def _with_unique_ids(request: ModelRequest, reply: Reply) -> Reply:
    """Some servers give no id, or `call_0` in every reply, and then refuse a repeated one."""
    used = {"", *(p.id for message in request.messages for p in message.parts if isinstance(p, ToolCall))}
    parts: list[Part] = []
    for part in reply.parts:
        if isinstance(part, ToolCall):
            while part.id in used:
                # Nine letters and digits is the one shape that every server takes.
                part = replace(part, id=f"c{token_hex(4)}")
            used.add(part.id)
        parts.append(part)
    return replace(reply, parts=parts)


def _input_tokens(request: ModelRequest) -> int:
    """`request.tokens` leaves out the system prompt and the tools until a provider has counted them."""
    return max(request.tokens, request.size // CHARS_PER_TOKEN)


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
