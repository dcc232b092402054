"""The client of signal-cli-rest-api, "the bridge". The only module that uses signalbot's private names."""

import re
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import cached_property
from typing import Any
from urllib.parse import quote

import aiohttp
from signalbot import MIN_SIGNAL_CLI_REST_API_VERSION, ConnectionMode, SendMessage, SignalAPIError
from signalbot._client import SignalAPI
from signalbot._generated import TypingIndicatorRequest
from websockets import ConnectionClosedOK, WebSocketException
from websockets.asyncio.client import ClientConnection, connect

from bot.channels.protocol import BadCredentials, ChannelError, Refused, TooLarge, Unanswered, Unavailable
from bot.channels.signal.parsing import canonical
from bot.channels.wire import http_proxy
from config.settings import SignalSettings
from config.text import shorten
from config.words import Translatable

TIMEOUT = aiohttp.ClientTimeout(total=150, connect=10, sock_read=120)
PROBE_TIMEOUT = aiohttp.ClientTimeout(total=15)
# To signal-cli "User N" is the account, and "The user N" a recipient.
NO_ACCOUNT = re.compile(
    r"account does not exist|(?<!the )user \S+ is not registered|authorization failed", re.I
)
PERMANENT = re.compile(
    r"unregistered|not registered|untrusted|identity.failure|invalid (identifier|group|phone|number|user)"
    r"|not a member|group not found|too large|exceeds",
    re.I,
)
TRANSIENT = re.compile(
    r"rate.?limit|network|connect|time.?out|timed out|socket|host|pipe|\bEOF|IOException", re.I
)


class Unexplained(Unavailable):
    """The bridge did not say enough to tell whether trying again can help.

    A bare "Failed to send message" is how signal-cli reports a fault in the network, so it is tried again.
    """


class Bridge:
    def __init__(self, settings: SignalSettings) -> None:
        self._settings = settings
        self._url = settings.base_url.rstrip("/")
        self.account = canonical(settings.number or "")

    async def verify(self) -> str:
        """The bridge's version, if it is one that can be used."""
        try:
            about = await self._get("/v1/about")
            mode, version = about["mode"], about["version"]
        except (Refused, Unexplained, ValueError, LookupError, TypeError) as error:
            raise BadCredentials(await self._explain_wrong_server()) from error
        if not mode.startswith("json-rpc"):
            raise BadCredentials(Translatable("channel_error.signal.wrong_mode", mode=mode))
        release = tuple(map(int, re.findall(r"\d+", version)[:2]))
        if release and release < MIN_SIGNAL_CLI_REST_API_VERSION.release[:2]:
            needed = str(MIN_SIGNAL_CLI_REST_API_VERSION)
            raise BadCredentials(Translatable("channel_error.signal.old", version=version, needed=needed))
        # The socket opens for any number, and is then silent for good.
        with suppress(Refused, Unavailable, ValueError):
            accounts = await self._get("/v1/accounts")
            if isinstance(accounts, list) and self.account not in accounts:
                linked = ", ".join(accounts) or Translatable("channel_error.signal.no_account")
                raise BadCredentials(
                    Translatable("channel_error.signal.other_number", number=self.account, linked=linked)
                )
        return str(version)

    @asynccontextmanager
    async def attached(self) -> AsyncIterator[ClientConnection]:
        """The socket on which messages come. Its buffer has no bound, as the bridge drops what must wait."""
        address = f"ws{self._url.removeprefix('http')}/v1/receive/{self.account}"
        try:
            async with connect(
                address, proxy=self._proxy, ping_interval=None, close_timeout=1, max_queue=None, max_size=None
            ) as socket:
                yield socket
        except ConnectionClosedOK as error:
            raise Unavailable("The Signal bridge closed the socket.") from error
        except (OSError, WebSocketException) as error:
            raise Unavailable(
                f"The socket to the Signal bridge failed: {str(error) or 'no answer'}"
            ) from error

    async def send(self, to: str, **fields: object) -> int:
        """Returns the message's timestamp. `fields` are those of signalbot's `SendMessage`."""
        request = await SendMessage(**fields).to_generated(self.account, [to])
        with self._translated_errors():
            [result] = await self._sdk.messages.send(request)
        failures = result.errors.recipients if result.errors else None
        # In a group the others have it, and would get it twice if it were sent again.
        if failures and not to.startswith("group."):
            raise error_for(400, f"Not delivered: {failures[0].reason}")
        return int(result.timestamp)

    async def typing(self, to: str) -> None:
        with self._translated_errors():
            (await self._sdk.messages.start_typing(TypingIndicatorRequest(recipient=to))).release()

    async def download(self, id: str, limit: int) -> bytes:
        data = bytearray()
        with self._translated_errors():
            async with self._session.get(f"{self._url}/v1/attachments/{quote(id, safe='')}") as response:
                async for chunk in response.content.iter_any():
                    data += chunk
                    if len(data) > limit:
                        raise TooLarge(f"The file has over {limit:,} bytes.")
        return bytes(data)

    async def close(self) -> None:
        if "_session" in vars(self):
            await self._session.close()

    @property
    def _proxy(self) -> str | None:
        return http_proxy(self._settings.proxy, "signal.proxy")

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(proxy=self._proxy, timeout=TIMEOUT, raise_for_status=_raise_refusal)

    @cached_property
    def _sdk(self) -> Any:
        scheme, _, service = self._url.partition("://")
        sdk = SignalAPI(service, self.account, connection_mode=ConnectionMode(f"{scheme}_only"))
        # signalbot's own session has no proxy, and throws away the words of a refusal.
        sdk._sessions._session = self._session
        return sdk

    async def _get(self, path: str) -> Any:
        with self._translated_errors():
            async with self._session.get(self._url + path, timeout=PROBE_TIMEOUT) as response:
                return await response.json(content_type=None)

    async def _explain_wrong_server(self) -> str:
        try:
            await self._get("/api/v1/check")
        except (Refused, Unavailable, ValueError):
            return Translatable("channel_error.signal.other_server", url=self._url)
        return Translatable("channel_error.signal.daemon")

    @contextmanager
    def _translated_errors(self) -> Iterator[None]:
        try:
            yield
        except (SignalAPIError, aiohttp.ClientError, TimeoutError) as error:
            route = (
                Translatable("channel_error.through", setting="signal.proxy") if self._settings.proxy else ""
            )
            cause = error.__cause__ if isinstance(error, SignalAPIError) else error
            remedy = Unanswered if isinstance(cause, aiohttp.SocketTimeoutError) else Unavailable
            raise remedy(
                Translatable(
                    "channel_error.signal.no_answer", url=self._url, route=route, cause=type(cause).__name__
                )
            ) from error


async def _raise_refusal(response: aiohttp.ClientResponse) -> None:
    if not response.ok:
        raise error_for(response.status, await response.text(errors="replace"))


def error_for(status: int, text: str) -> ChannelError:
    """Nearly all of the bridge's refusals are HTTP 400, so only their text tells them apart."""
    text_shown = shorten(text.strip(), 300).rstrip(".")
    said = Translatable("channel_error.signal.answered", status=status, text=text_shown)
    if status in (401, 403):
        return BadCredentials(Translatable("channel_error.signal.check_url", said=said))
    if NO_ACCOUNT.search(text):
        return BadCredentials(Translatable("channel_error.signal.check_number", said=said))
    if status in (404, 413) or PERMANENT.search(text):
        return Refused(said)
    if status == 429 or status >= 500 or TRANSIENT.search(text):
        return Unavailable(said)
    return Unexplained(said)
