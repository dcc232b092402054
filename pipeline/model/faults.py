"""Says what a provider's error means for the court, and what the emperor can do about it."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime

from config.roles import AgentId
from config.settings import Settings
from config.text import clean, cut
from config.words import words_for
from pipeline.model.endpoint import Endpoint, endpoint_of
from pipeline.rules.events import Failed

# An error inside a stream comes with status 200, so its type has to stand for the status.
STATUSES = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
}
# Empty credit and a limit that the owner set arrive as a plain 400 or 429, told apart only by their words.
NO_CREDIT = re.compile(r"credit balance|insufficient[ _](balance|quota|credit|funds)|billing_|余额不足", re.I)
SPEND_LIMIT = re.compile(r"spend[ _]limit|usage limits?\b", re.I)
NO_MODEL = re.compile(
    r"\bmodel\b.{0,80}(not found|not exist)|(unknown|invalid|unsupported) model|data retention|模型不存在",
    re.I,
)


@dataclass(frozen=True)
class Rejected:
    """The provider will not take this request, though it may take a new conversation."""

    failure: Failed


def from_error(
    settings: Settings, agent: AgentId, status: int, body: object, headers: Mapping[str, str]
) -> Failed | Rejected:
    words, endpoint = words_for(settings.language), endpoint_of(settings, agent)
    kind, code, message = _parts(body)
    status = STATUSES.get(kind, 500) if status == 200 else status
    said, clues = quote(endpoint, message or kind), f"{code} {message}"
    if status >= 500 or status in (408, 409, 499):
        return Failed("transient", words.line("model_call.busy", status=status, said=said), _wait(headers))
    if status == 402 or NO_CREDIT.search(clues):
        cure = words.line("model_call.no_credit", setting=endpoint.key_setting)
    elif SPEND_LIMIT.search(clues):
        cure = words.line("model_call.spend_limit", setting=endpoint.key_setting, said=said)
    elif status == 429:
        return Failed("transient", words.line("model_call.busy", status=status, said=said), _wait(headers))
    elif status in (401, 403):
        key = "model_call.bad_key" if endpoint.key else "model_call.no_key"
        cure = words.line(key, setting=endpoint.key_setting, said=said)
    elif status in (404, 405) or status < 400 or NO_MODEL.search(message):
        own = settings.agent(agent).model or not settings.model.name
        cure = words.line(
            "model_call.no_model",
            model=settings.model_of(agent),
            setting=f"agents.{agent}.model" if own else "model.name",
            url_setting=endpoint.url_setting,
            said=said or str(status),
        )
    else:
        return Rejected(Failed("broken", words.line("model_call.rejected", status=status, said=said)))
    return Failed("credentials", cure)


def quote(endpoint: Endpoint, message: str) -> str:
    """A provider's words, made fit for the chat. Some repeat the key in their errors."""
    message = message.replace(endpoint.key, "***") if endpoint.key else message
    return " ".join(cut(clean(message), 300).split())


def _parts(body: object) -> tuple[str, str, str]:
    """An error's type, code and message."""
    error = body.get("error", body) if isinstance(body, dict) else body
    if not isinstance(error, dict):
        return "", "", str(error or "")
    details = error.get("details")
    code = details.get("error_code") if isinstance(details, dict) else error.get("code")
    return str(error.get("type") or ""), str(code or ""), str(error.get("message") or "")


def _wait(headers: Mapping[str, str]) -> float | None:
    """`retry-after` is a number of seconds or a date."""
    value = headers.get("retry-after", "")
    with suppress(ValueError):
        is_number = re.fullmatch(r"[\d.]+", value)
        seconds = float(value) if is_number else parsedate_to_datetime(value).timestamp() - time.time()
        return max(seconds, 0)
    return None
