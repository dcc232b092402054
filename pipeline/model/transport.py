"""What every wire format shares: the HTTP client, and turning an HTTP failure into a `ModelError`."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from functools import cache
from urllib.parse import urlsplit

import httpx2

from config.text import clean, cut
from pipeline.model.endpoint import Endpoint
from pipeline.model.protocol import ModelError

TIMEOUT = httpx2.Timeout(300, connect=10)
AFTER_SENDING = (httpx2.ReadError, httpx2.ReadTimeout, httpx2.RemoteProtocolError)
# Empty credit and a limit that the owner set arrive as a plain 400 or 429, told apart only by their words.
NO_CREDIT = re.compile(r"credit balance|insufficient[ _](balance|quota|credit|funds)|billing_|余额不足", re.I)
SPEND_LIMIT = re.compile(r"spend[ _]limit|usage limits?\b", re.I)
NO_MODEL = re.compile(
    r"\bmodel\b.{0,80}(not found|not exist)|(unknown|invalid|unsupported) model|data retention|模型不存在",
    re.I,
)
# Reading them is slow, so workers inherit them.
_certificates = cache(httpx2.create_ssl_context)


def http_client(url: str) -> httpx2.AsyncClient:
    """For a format to hand to its SDK. It follows no redirect, which could carry the key to another host."""
    local = urlsplit(url).hostname in ("localhost", "127.0.0.1", "::1")
    return httpx2.AsyncClient(trust_env=not local, verify=_certificates())


def from_status(
    endpoint: Endpoint, status: int, code: str, message: str, headers: Mapping[str, str]
) -> ModelError:
    """For an HTTP error, whose body gave this code and message."""
    words, said, clues = endpoint.words, quote(endpoint, message), f"{code} {message}"
    busy = ModelError(
        "transient", words.line("model_call.busy", status=status, said=said), _retry_after(headers)
    )
    if status >= 500 or status in (408, 409, 499):
        return busy
    if status == 402 or NO_CREDIT.search(clues):
        cure = words.line("model_call.no_credit", setting=endpoint.key_setting)
    elif SPEND_LIMIT.search(clues):
        cure = words.line("model_call.spend_limit", setting=endpoint.key_setting, said=said)
    elif status == 429:
        return busy
    elif status in (401, 403):
        key = "model_call.bad_key" if endpoint.key else "model_call.no_key"
        cure = words.line(key, setting=endpoint.key_setting, said=said)
    elif status in (404, 405) or status < 400 or NO_MODEL.search(message):
        cure = words.line(
            "model_call.no_model",
            model=endpoint.model,
            setting=endpoint.model_setting,
            url_setting=endpoint.url_setting,
            said=said or str(status),
        )
    else:
        return ModelError("broken", words.line("model_call.rejected", status=status, said=said))
    return ModelError("credentials", cure)


def unreachable(endpoint: Endpoint, error: Exception) -> ModelError:
    cause = error.__cause__ or error
    said = quote(endpoint, str(cause) or type(cause).__name__)
    detail = endpoint.words.line("model_call.unreachable", said=said, setting=endpoint.url_setting)
    sent = any(isinstance(each, AFTER_SENDING) for each in (error, cause))
    return ModelError("transient", detail, billed=sent)


def quote(endpoint: Endpoint, message: str) -> str:
    """A provider's words, made fit for the chat. Some repeat the key in their errors."""
    message = message.replace(endpoint.key, "***") if endpoint.key else message
    return " ".join(cut(clean(message), 300).split())


def _retry_after(headers: Mapping[str, str]) -> float | None:
    """`retry-after` is a number of seconds or a date."""
    value = headers.get("retry-after", "")
    with suppress(ValueError):
        is_number = re.fullmatch(r"[\d.]+", value)
        seconds = float(value) if is_number else parsedate_to_datetime(value).timestamp() - time.time()
        return max(seconds, 0)
    return None
