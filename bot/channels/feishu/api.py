"""Feishu's HTTP API through lark-oapi, which blocks and so runs in threads: tokens, calls and errors."""

import asyncio
import io
import json
import logging
import os
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any
from urllib.parse import quote

import lark_oapi as lark
from lark_oapi.api.im import v1 as im
from requests_toolbelt import MultipartEncoder

from bot.channels.protocol import (
    BadCredentials,
    ChannelError,
    ContentRefused,
    MarkupRefused,
    Refused,
    TooLarge,
    Unavailable,
)
from bot.channels.wire import Json, http_proxy
from config.settings import FeishuSettings
from config.words import Translatable, message_of

TIMEOUT_S = 30
CALLS_AT_ONCE = 32
TOKEN_MARGIN_S = 600
PROXY_VARIABLES = ("http_proxy", "https_proxy")
JSON_TYPE = "application/json; charset=utf-8"
PERMANENT_STATUSES = (404, 405, 413, 501)

# The SDK prints to standard output, past the log that removes secrets.
logging.getLogger("Lark").handlers.clear()

# Feishu's error codes, grouped by what to do about them.
STALE_TOKEN = {99991661, 99991663, 99991664, 99991665, 99991668}
RATE_LIMITED = {99991400, 230020}
QUOTA_USED = 99991403
TRANSIENT = {1, 2200, 55001, 230049, 1000040343}
NO_SCOPE = {99991672, 230027}
NO_BOT = {11205, 230006}
BAD_CONTENT = {230001, 230099}
FILTERED = {11312, 230022, 230028}
TOO_LARGE = {234006, 234037}
WITHDRAWN = {230011, 231003}
# Its code is also that of a bad card, but this passes once the click has been answered.
CARD_LOCKED = "card action is lock"


class StaleToken(Unavailable):
    """A new token may help."""


class Withdrawn(Refused):
    """The message that was to be answered or changed is gone."""


class NoScope(Refused):
    """The app lacks a permission."""


class NotFromFeishu(Refused):
    """Something in between, such as a proxy, has refused the request."""


class FeishuApi:
    """Holds the token itself, since the SDK would go on using one that Feishu has revoked."""

    def __init__(self, settings: FeishuSettings) -> None:
        self._settings = settings
        self.app_id = settings.app_id or ""
        self.app_secret = settings.app_secret.get_secret_value() if settings.app_secret else ""
        self._token, self._token_until = "", 0.0
        self._renewing = asyncio.Lock()
        # Not asyncio's own few threads: calls that hang would take them all, and the store needs them too.
        self._threads = ThreadPoolExecutor(CALLS_AT_ONCE)
        self._environment: dict[str, str | None] = {}

    @property
    def proxy(self) -> str | None:
        return http_proxy(self._settings.proxy, "feishu.proxy")

    async def call(self, method: str, path: str, body: Json | None = None, **query: str) -> Json:
        """The whole answer to an authorised request. `path` follows `/open-apis/`."""
        return await self._ask(lambda: _request(method, f"/open-apis/{quote(path)}", body, query))

    async def upload(self, kind: str, name: str, data: bytes, **fields: str) -> str:
        """Returns the key of the `file` or `image`."""

        def request() -> Any:
            form = MultipartEncoder({**fields, kind: (name, io.BytesIO(data))})
            return _request("POST", f"/open-apis/im/v1/{kind}s", form, {}, form.content_type)

        return str((await self._ask(request))["data"][f"{kind}_key"])

    async def download(self, message: str, kind: str, key: str) -> bytes:
        # Not by `request`, which would read a JSON file as the API's answer.
        request = im.GetMessageResourceRequest.builder().message_id(message).file_key(key).type(kind).build()
        raw = await self._authorised(lambda option: self._client.im.v1.message_resource.get(request, option))
        return bytes(raw.content)

    async def endpoint(self) -> Json:
        """Where to open the long connection. The SDK's own request for this has no timeout."""
        answer = await self._sign_in(
            "/callback/ws/endpoint", {"AppID": self.app_id, "AppSecret": self.app_secret}
        )
        return dict(answer["data"])

    def close(self) -> None:
        for name, value in self._environment.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value

    @cached_property
    def _client(self) -> Any:
        builder = lark.Client.builder().app_id(self.app_id).app_secret(self.app_secret)
        try:
            builder.domain(self._settings.base_url.rstrip("/"))
        except ValueError as error:
            raise BadCredentials(Translatable("channel_error.feishu.bad_url", cause=str(error))) from error
        if proxy := self.proxy:
            # The environment is the only place where the SDK looks for a proxy.
            self._environment = {name: os.environ.get(name) for name in PROXY_VARIABLES}
            os.environ.update(dict.fromkeys(PROXY_VARIABLES, proxy))
        return builder.enable_set_token(True).timeout(TIMEOUT_S).build()

    async def _ask(self, build: Callable[[], Any]) -> Json:
        """A request is built for each try, since sending uses up an upload's body."""

        def send(option: Any) -> Any:
            request = build()
            request.token_types = {lark.AccessTokenType.TENANT}
            return self._client.request(request, option)

        return _answer(await self._authorised(send))

    async def _authorised(self, send: Callable[[Any], Any]) -> Any:
        token = await self._valid_token()
        try:
            return await self._exchange(send, token)
        except StaleToken:
            return await self._exchange(send, await self._valid_token(refused=token))

    async def _valid_token(self, refused: str | None = None) -> str:
        async with self._renewing:
            if self._token == refused or time.time() >= self._token_until:
                credentials = {"app_id": self.app_id, "app_secret": self.app_secret}
                answer = await self._sign_in("/open-apis/auth/v3/tenant_access_token/internal", credentials)
                self._token = answer["tenant_access_token"]
                self._token_until = time.time() + answer["expire"] - TOKEN_MARGIN_S
            return self._token

    async def _sign_in(self, path: str, credentials: Json) -> Json:
        request = _request("POST", path, credentials, {})
        try:
            return _answer(await self._exchange(lambda option: self._client.request(request, option), None))
        except NotFromFeishu as error:
            raise Unavailable(message_of(error)) from error
        except Refused as error:
            raise BadCredentials(
                Translatable("channel_error.feishu.bad_credentials", said=message_of(error))
            ) from error

    async def _exchange(self, send: Callable[[Any], Any], token: str | None) -> Any:
        """The raw response to a request that succeeded."""
        option = lark.RequestOption.builder().tenant_access_token(token).build()
        try:
            response = await asyncio.get_running_loop().run_in_executor(self._threads, send, option)
        # The last two are how the SDK fails on an answer that is no JSON object, as from a proxy.
        except (OSError, ValueError, AttributeError) as error:
            route = (
                Translatable("channel_error.through", setting="feishu.proxy") if self._settings.proxy else ""
            )
            url, cause = self._settings.base_url, type(error).__name__
            raise Unavailable(
                Translatable("channel_error.feishu.no_answer", url=url, route=route, cause=cause)
            ) from error
        raw = response.raw
        if response.code != 0:
            _answer(raw)  # Raises Feishu's own error, if it holds one.
            raise _not_from_feishu(raw)
        return raw


def _request(method: str, path: str, body: object, query: dict[str, str], kind: str = JSON_TYPE) -> Any:
    builder = lark.BaseRequest.builder().http_method(lark.HttpMethod[method]).uri(path)
    return builder.headers({"Content-Type": kind}).queries(list(query.items())).body(body).build()


def _answer(raw: Any) -> Json:
    """Read here, since the SDK reads only an answer whose Content-Type header is spelt as it expects."""
    try:
        answer: Json = json.loads(raw.content)
        code = answer.get("code")
    except (ValueError, AttributeError) as error:
        raise _not_from_feishu(raw) from error
    if code:
        raise error_for(raw.status_code, code, answer.get("msg", ""), raw.headers)
    return answer


def _not_from_feishu(raw: Any) -> ChannelError:
    remedy = NotFromFeishu if raw.status_code in PERMANENT_STATUSES else Unavailable
    return remedy(Translatable("channel_error.feishu.other_server", status=raw.status_code))


def error_for(status: int, code: int, text: str, headers: Mapping[str, str]) -> ChannelError:
    said = Translatable("channel_error.feishu.answered", code=code, text=text.rstrip("."))
    if status == 429 or code in RATE_LIMITED or CARD_LOCKED in text:
        reset = {name.lower(): value for name, value in headers.items()}.get("x-ogw-ratelimit-reset", "")
        return Unavailable(said, float(reset) if reset.isdecimal() else None)
    if code == QUOTA_USED:
        return Unavailable(Translatable("channel_error.feishu.quota", said=said))
    if code in NO_SCOPE:
        return NoScope(Translatable("channel_error.feishu.no_scope", said=said))
    if code in NO_BOT:
        return BadCredentials(Translatable("channel_error.feishu.no_bot", said=said))
    remedies: list[tuple[set[int], type[ChannelError]]] = [
        (STALE_TOKEN, StaleToken),
        (TRANSIENT, Unavailable),
        (BAD_CONTENT, MarkupRefused),
        (FILTERED, ContentRefused),
        (TOO_LARGE, TooLarge),
        (WITHDRAWN, Withdrawn),
    ]
    otherwise = Unavailable if status >= 500 else Refused
    return next((error for codes, error in remedies if code in codes), otherwise)(said)
