"""Calls to the Telegram Bot API, with each failure translated to a `ChannelError`."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any
from urllib.parse import quote

import httpx
from telegram import Bot, error
from telegram.request import HTTPXRequest
from telegram.warnings import PTBDeprecationWarning, PTBUserWarning

from bot.channels.protocol import (
    BadCredentials,
    MarkupRefused,
    Moved,
    Refused,
    TooLarge,
    Unanswered,
    Unavailable,
)
from config.settings import TelegramSettings
from config.text import shorten
from config.words import Translatable

ANSWER_S = 15
SEND_S = 40
"""Longer than for other calls, since a message whose answer is given up on may be sent twice."""
TRANSFER_S = 120
VITAL = ("getMe", "getUpdates")
POSTING = ("sendMessage", "sendPhoto", "sendDocument")

# Untyped replies are wanted: one odd update must not spoil the parsing of its whole batch.
warnings.filterwarnings("ignore", "Please use 'Bot", PTBUserWarning)
warnings.filterwarnings("ignore", ".*retry_after", PTBDeprecationWarning)


class TelegramApi:
    def __init__(self, settings: TelegramSettings) -> None:
        self._token = settings.token.get_secret_value().strip() if settings.token else ""
        if not (self._token and self._token.isascii() and self._token.isprintable()):
            raise BadCredentials(Translatable("channel_error.telegram.no_token"))
        self._url = settings.base_url.rstrip("/")
        try:
            self._request = HTTPXRequest(
                proxy=settings.proxy.get_secret_value() if settings.proxy else None,
                connect_timeout=ANSWER_S,
                media_write_timeout=TRANSFER_S,
            )
        except ValueError:
            raise BadCredentials(Translatable("channel_error.telegram.bad_proxy")) from None
        self._bot = Bot(
            self._token, base_url=f"{self._url}/bot", request=self._request, get_updates_request=self._request
        )

    async def call(self, method: str, wait_s: float = ANSWER_S, /, **parameters: Any) -> Any:
        given = {name: value for name, value in parameters.items() if value is not None}
        with self._translated_errors(method):
            try:
                return await self._bot.do_api_request(method, given, read_timeout=wait_s)
            except KeyError:
                raise Refused(Translatable("channel_error.telegram.no_result", method=method)) from None
            except (AttributeError, TypeError):
                # How the SDK fails on JSON that is no object, as from a proxy.
                raise Unavailable(Translatable("channel_error.telegram.other_server")) from None

    async def fetch(self, path: str) -> bytes:
        with self._translated_errors("the file"):
            return await self._request.retrieve(
                f"{self._url}/file/bot{self._token}/{quote(path)}", read_timeout=TRANSFER_S
            )

    async def close(self) -> None:
        await self._request.shutdown()

    @contextmanager
    def _translated_errors(self, wanted: str) -> Iterator[None]:
        try:
            yield
        except error.TelegramError as failure:
            # The SDK takes every 404 for a bad token. It may be a missing file or method.
            unauthorised = "unauthorized" in str(failure.__cause__ or failure).lower()
            if isinstance(failure, error.InvalidToken) and not (unauthorised or wanted in VITAL):
                raise Refused(f"Telegram does not have {wanted}.") from None
            # The cause is left off: it may hold the request's address, and so the token.
            raise _channel_error(
                failure, wanted, shorten(failure.message.replace(self._token, "[token]"), 300)
            ) from None


def _channel_error(failure: error.TelegramError, wanted: str, said: str) -> Exception:
    lowered = said.lower()
    match failure:
        case error.InvalidToken():
            return BadCredentials(Translatable("channel_error.telegram.bad_token"))
        case error.RetryAfter(retry_after=wait):
            seconds = wait.total_seconds() if isinstance(wait, timedelta) else wait
            return Unavailable(Translatable("channel_error.telegram.slow_down"), seconds)
        case error.ChatMigrated():
            return Moved(str(failure.new_chat_id))
        case error.Conflict() if "webhook" in lowered:
            return Unavailable(Translatable("channel_error.telegram.webhook"), 5)
        case error.Conflict():
            return Unavailable(Translatable("channel_error.telegram.polled"), 3)
        case _ if "too big" in lowered or "too large" in lowered:
            return TooLarge(said)
        case error.BadRequest() if "entit" in lowered or "url" in lowered:
            return MarkupRefused(said)
        case error.BadRequest() | error.Forbidden():
            return Refused(said)
        case error.TimedOut() if wanted in POSTING and isinstance(failure.__cause__, httpx.ReadTimeout):
            return Unanswered("Telegram did not answer.")
        case error.TimedOut():
            return Unavailable(Translatable("channel_error.telegram.silent"))
        case _:
            return Unavailable(Translatable("channel_error.telegram.unreachable", cause=said))
