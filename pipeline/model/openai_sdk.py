"""What OpenAI's two formats share: the SDK, which only carries the request, and the way of counting tokens.

The SDK's own accumulators glue parallel calls together when a server numbers them oddly, and raise on others.
"""

import asyncio
from collections.abc import Callable
from functools import cache

import httpx2
import openai

from pipeline.model import errors, transport
from pipeline.model.endpoint import OPENAI_URL, Endpoint
from pipeline.model.protocol import CHARS_PER_TOKEN, InlineImage, ModelError, ModelRequest, Reply, Usage
from pipeline.model.transport import Payload, StreamedReply

# The SDK obeys these whatever it is passed, and would send the first four to any host.
INHERITED = ("OPENAI_CUSTOM_HEADERS", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "OPENAI_ADMIN_KEY", "OPENAI_LOG")
FAILED = "Error: "
"""Begins the result of a tool call that failed, since these formats have no flag for it."""


def warm() -> None:
    _sdk(OPENAI_URL, None, None)


async def post(
    endpoint: Endpoint,
    request: ModelRequest,
    path: str,
    body: Payload,
    reply: StreamedReply,
    progress: Callable[[], None],
) -> Reply | ModelError:
    try:
        async with await _sdk(endpoint.url, endpoint.key, asyncio.get_running_loop()).post(
            path,
            body=body,
            cast_to=object,
            options={"headers": transport.headers(endpoint, request, openai.omit)},
            stream=True,
            stream_cls=openai.AsyncStream[object],
        ) as stream:
            return await transport.read(endpoint, stream.response, stream, reply, progress)
    except openai.APIStatusError as error:
        return errors.from_body(endpoint, error.status_code, error.body, error.response.headers)
    except (openai.APIConnectionError, httpx2.HTTPError, OSError, ValueError) as error:
        return transport.unreachable(endpoint, error)
    except openai.APIError as error:
        return errors.from_body(endpoint, 200, error.body, {})


def data_url(image: InlineImage) -> str:
    return f"data:{image.media_type};base64,{image.base64}"


def usage_from(counts: Payload, sent: int, chars: int) -> Usage:
    """From either format's counts. Without any, from estimates: `sent` tokens, and `chars` that came back."""
    prompt = counts.get("prompt_tokens") or counts.get("input_tokens")
    if not prompt:
        return Usage(input=sent if chars else 0, output=chars // CHARS_PER_TOKEN)
    details = counts.get("prompt_tokens_details") or counts.get("input_tokens_details") or {}
    read = (
        details.get("cached_tokens") or counts.get("prompt_cache_hit_tokens") or counts.get("cached_tokens")
    )
    written = details.get("cache_write_tokens") or 0
    output = counts.get("completion_tokens") or counts.get("output_tokens") or 0
    return Usage(
        input=max(prompt - (read or 0) - written, 0),
        # Gemini counts its thinking in the total alone.
        output=max(output, (counts.get("total_tokens") or 0) - prompt),
        cache_read=read or 0,
        cache_write=written,
        usd=transport.reported_cost(counts),
    )


@cache
def _sdk(url: str, key: str | None, loop: asyncio.AbstractEventLoop | None) -> openai.AsyncOpenAI:
    """One for each event loop: its connections belong to that loop, and so are never shared across a fork."""
    return openai.AsyncOpenAI(**transport.sdk_options(url, key, INHERITED))
