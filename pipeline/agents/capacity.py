"""What a server really has room for: a longer reply than was allowed, or less of a prompt than was sent."""

from collections.abc import Callable
from secrets import token_hex

from config.roles import AgentId
from pipeline.model import client, prices
from pipeline.model.endpoint import Endpoint
from pipeline.model.protocol import Message, ModelError, ModelRequest, Reply, TextPart

MOST_OUTPUT_TOKENS = 64_000
OUTPUT_GROWTH = 4
SPARE_TOKENS = 500
# Real text has fewer, so this gives a count that a prompt is almost sure to reach.
MOST_BYTES_PER_TOKEN = 5
SMALLEST_WINDOW = 512
WINDOWS = [2**power for power in range(10, 18)]
EDGE_TOKENS = 8
RETEST_AT = 1.25

Send = Callable[[ModelRequest], object]
_longest_read: dict[tuple[str, str], int] = {}
"""By address and model: the longest test prompt that the server has not been seen to cut."""


def more_output(endpoint: Endpoint, cut_offs: int, used: int, most: int) -> int | None:
    """The output limit for a conversation whose replies were cut off. None keeps the usual one."""
    if endpoint.max_tokens or not cut_offs:
        return None
    usual = client.output_limit(endpoint)
    tokens: int = min(usual * OUTPUT_GROWTH**cut_offs, most, prices.window(endpoint) - used - SPARE_TOKENS)
    return tokens if tokens > usual else None


def suspect_size(endpoint: Endpoint, request: ModelRequest, reply: Reply) -> int | None:
    """The size of prompt to test the server with, if its count suggests that it dropped part of this one.

    Ollama does so, with no error, to whatever does not fit the window that it was started with.
    """
    counted = _counted(reply)
    if not endpoint.self_hosted or counted < SMALLEST_WINDOW:
        return None
    size = request.size // MOST_BYTES_PER_TOKEN
    if _at_edge(counted):
        return max(size, counted + 2 * EDGE_TOKENS)
    tested = _longest_read.get((endpoint.url, endpoint.model), 0) * RETEST_AT
    return size if size > max(counted, tested) else None


def try_window(endpoint: Endpoint, agent: AgentId, tokens: int, send: Send) -> ModelError | None:
    """Send a prompt of at least this many tokens. Returns the cure if the server cuts it or refuses it.

    A low count alone shows nothing, as some servers leave out what they had cached, and some make it up.
    """
    long = send(_filler(agent, tokens))
    if not isinstance(long, Reply):
        return long if isinstance(long, ModelError) and long.cause == "small_window" else None
    if SMALLEST_WINDOW <= (counted := _counted(long)) < tokens:
        short = None if _at_edge(counted) else send(_filler(agent, 1))
        if short is None or (isinstance(short, Reply) and 2 * _counted(short) < counted):
            words, section = endpoint.words, endpoint.section
            cure = words.line("model_call.truncated", model=endpoint.model, tokens=counted, section=section)
            return ModelError("credentials", cure, cause="small_window")
    _longest_read[endpoint.url, endpoint.model] = tokens
    return None


def _filler(agent: AgentId, words: int) -> ModelRequest:
    """No tokenizer takes a word for less than a token, and no cache holds a prompt that opens like this."""
    text = f"{token_hex(4)} {'word ' * words}\nReply with the word OK."
    return ModelRequest(agent, "probe", [Message("user", [TextPart(text)])], max_tokens=16)


def _counted(reply: Reply) -> int:
    return reply.usage.tokens - reply.usage.output


def _at_edge(tokens: int) -> bool:
    return any(abs(tokens - window) <= EDGE_TOKENS for window in WINDOWS)
