"""Turns what a provider says when it refuses a call into a `ModelError` that names the cure.

Providers agree on neither statuses nor codes, so the words count too.
"""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime

from config.text import clean, cut
from pipeline.model.endpoint import Endpoint
from pipeline.model.protocol import Cause, ModelError

WORKSPACE_HEADER = "anthropic-workspace-id"
SHORT_WAIT_S = 300
# An error inside a stream comes with status 200, so its type or code has to stand for the status.
STATUSES = {
    "invalid_request_error": 400,
    "invalid_prompt": 400,
    "context_length_exceeded": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
}


def _any_of(*phrases: str) -> re.Pattern[str]:
    return re.compile("|".join(phrases), re.I)


PAGE = re.compile(r"\s*<(!doctype|html|head|body|\?xml|meta|title|h1|script|!--)", re.I)
NO_CREDIT = _any_of(
    r"credit balance|insufficient[ _](account )?(balance|quota|credit|funds)",
    r"balance is (insufficient|not enough)",
    r"billing_|arrearage|overdue|credits? (are|is) (depleted|exhausted)|out of credit|余额不足|额度不足|欠费",
)
SPEND_LIMIT = _any_of(r"spend(ing)?[ _](limit|cap)|usage limits?\b|key limit exceeded")
REGION = _any_of(
    r"unsupported_country|(location|region|country|territory) (is )?not supported|request not allowed"
)
BAD_KEY = _any_of(r"api[ _]key[ _](not valid|invalid|expired)|(invalid|incorrect|a valid)[ _]api[ _]?key")
NO_MODEL = _any_of(
    r"\bmodel\b.{0,80}(not found|not exist)|(unknown|invalid|unsupported|not a valid|no such) model",
    r"model_?not_?(found|open)|access to (the )?model|data retention|模型不存在",
)
NO_TOOLS = _any_of(r"not support (tool|function)|support tool use|--jinja|--enable-auto-tool-choice")
NO_IMAGES = _any_of(r"(support|accept)s? image|image input|multimodal")
OTHER_FORMAT = _any_of(r"(use|only supported in) (the )?/?v1/responses|use the responses api")
WINDOW = _any_of(
    r"context[ _](length|size|window)|(prompt|input) is too long|maximum number of tokens allowed",
    r"range of input length|exceeded model token limit",
)
OUTPUT_LIMIT = _any_of(r"max_\w*tokens.{0,60}(too large|at most|range|maximum|less than)|range of max_tokens")
# Tried in order, on a request that was refused for what it was or who sent it.
CAUSES: list[tuple[re.Pattern[str], Cause]] = [
    (_any_of(WORKSPACE_HEADER), "workspace"),
    (REGION, "blocked"),
    (BAD_KEY, "bad_key"),
    (OTHER_FORMAT, "needs_responses"),
    (NO_TOOLS, "no_tools"),
    (WINDOW, "small_window"),
    (OUTPUT_LIMIT, "output_limit"),
    (NO_MODEL, "no_model"),
]


def from_body(endpoint: Endpoint, status: int, body: object, headers: Mapping[str, str]) -> ModelError:
    """For an error with this body, parsed if it was JSON. The status is 200 if it came inside a reply."""
    if isinstance(body, str) and (PAGE.match(body) or "html" in headers.get("content-type", "")):
        return _from_page(endpoint, status, headers)
    code, message, stands_for = _read(body)
    status = stands_for or 500 if status == 200 else status
    clues, said, wait = f"{code} {message}", quote(endpoint, message or code), _retry_after(headers)
    money: Cause | None = None
    if status == 402 or NO_CREDIT.search(clues):
        money = "no_credit"
    elif SPEND_LIMIT.search(clues) and status < 500:
        money = "spend_limit"
    if money and status == 429 and wait is not None and wait <= SHORT_WAIT_S:
        # Some providers use the same code for a limit that lifts within seconds.
        return ModelError("transient", endpoint.words.line("model_call.quota", said=said), wait)
    if cause := money or _cause(endpoint, status, clues):
        return cure(endpoint, cause, said or str(status))
    return _plain(endpoint, status, said, wait)


def cure(endpoint: Endpoint, cause: Cause, said: str = "") -> ModelError:
    cause = "no_key" if cause == "bad_key" and not endpoint.key else cause
    detail = endpoint.words.line(
        f"model_call.{cause}",
        said=said,
        model=endpoint.model,
        api=endpoint.api,
        section=endpoint.section,
        setting=endpoint.model_setting if cause in ("no_model", "no_tools") else endpoint.key_setting,
        url_setting=endpoint.url_setting,
    )
    # A conversation that has outgrown the window may fit when it is begun anew.
    return ModelError("broken" if cause == "small_window" else "credentials", detail, cause=cause)


def declined(endpoint: Endpoint, category: str) -> ModelError:
    return ModelError(
        "invalid", endpoint.words.line("model_call.refused", category=quote(endpoint, category))
    )


def quote(endpoint: Endpoint, message: str) -> str:
    """A provider's words, made fit for the chat."""
    return " ".join(cut(clean(without_secrets(endpoint, message)), 300).split())


def without_secrets(endpoint: Endpoint, message: str) -> str:
    """Some providers repeat the key in their errors."""
    for secret in (endpoint.key or "", *endpoint.headers.values()):
        message = message.replace(secret, "***") if len(secret) > len("none") else message
    return message


def _cause(endpoint: Endpoint, status: int, clues: str) -> Cause | None:
    if status >= 500:
        return "no_tools" if NO_TOOLS.search(clues) else None
    if status in (408, 409, 429, 499) or NO_IMAGES.search(clues):
        return None
    if status == 401:
        return "workspace" if WORKSPACE_HEADER in clues else "bad_key"
    if named := next((cause for pattern, cause in CAUSES if pattern.search(clues)), None):
        return named
    if status == 403:
        return "bad_key"
    if status in (407, 451):
        return "blocked"
    if status == 404 and (endpoint.model in clues or "model" in clues.lower()):
        return "no_model"
    return "wrong_address" if status in (404, 405) or status < 400 else None


def _plain(endpoint: Endpoint, status: int, said: str, wait: float | None) -> ModelError:
    if status >= 500 or status in (408, 409, 429, 499):
        return ModelError("transient", endpoint.words.line("model_call.busy", status=status, said=said), wait)
    return ModelError("broken", endpoint.words.line("model_call.rejected", status=status, said=said))


def _from_page(endpoint: Endpoint, status: int, headers: Mapping[str, str]) -> ModelError:
    """A web page comes from something that stands before the API, or in its place. None of it is quoted."""
    if status >= 500 or status in (408, 413, 429):
        return _plain(endpoint, status, endpoint.words.line("model_call.a_page"), _retry_after(headers))
    return cure(endpoint, "wrong_address" if status in (404, 405) or status < 400 else "blocked", str(status))


def _read(body: object) -> tuple[str, str, int | None]:
    """An error's codes, its message, and the status that the codes stand for."""
    match body:
        case [dict(first), *_] | {"error": dict(first)} | {"base_resp": dict(first)}:
            return _read(first)
        case dict(error):
            details = error.get("details")
            inner = details.get("error_code") if isinstance(details, dict) else None
            codes = [str(each) for each in (inner, error.get("code"), error.get("type")) if each]
            texts = (error.get(name) for name in ("message", "error", "detail", "msg", "status_msg"))
            statuses = (
                int(code) if re.fullmatch(r"[45]\d\d", code) else STATUSES.get(code) for code in codes
            )
            return " ".join(codes), str(next(filter(None, texts), "")), next(filter(None, statuses), None)
    return "", str(body or ""), None


def _retry_after(headers: Mapping[str, str]) -> float | None:
    """`retry-after` is a number of seconds or a date."""
    value = headers.get("retry-after", "")
    with suppress(ValueError):
        is_number = re.fullmatch(r"[\d.]+", value)
        seconds = float(value) if is_number else parsedate_to_datetime(value).timestamp() - time.time()
        return max(seconds, 0)
    return None
