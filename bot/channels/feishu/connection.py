"""The WebSocket on which Feishu pushes events. The only module that uses lark-oapi's private names."""

import asyncio
import base64
import json
import time
from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import parse_qs, urlsplit

from lark_oapi import LogLevel, ws
from websockets import WebSocketException
from websockets.asyncio.client import connect

from bot.channels.feishu.api import FeishuApi
from bot.channels.protocol import Unavailable
from bot.channels.wire import Json

KEEPALIVE_S = 20


class Connection(ws.Client):  # type: ignore[misc]
    """The SDK's frames, fragments and heartbeat, on the caller's event loop.

    Its own `start` takes over a loop for good, ignores proxies, waits minutes to reconnect and can only
    call a handler that blocks. `handle` is awaited before the event is acknowledged, and what it returns
    goes back with the acknowledgement.
    """

    def __init__(self, api: FeishuApi, handle: Callable[[bytes], Awaitable[Json | None]]) -> None:
        super().__init__(api.app_id, api.app_secret, log_level=LogLevel.WARNING)
        self._api, self._handle = api, handle

    async def run(self, opened: Callable[[], Awaitable[None]]) -> None:
        """Receive until cancelled, or raise `Unavailable`."""
        tasks = [self._cache._cron]
        try:
            endpoint = await self._api.endpoint()
            self._service_id = parse_qs(urlsplit(endpoint["URL"]).query)["service_id"][0]
            self._ping_interval = (endpoint.get("ClientConfig") or {}).get("PingInterval") or 120
            keepalive = min(KEEPALIVE_S, self._ping_interval)
            async with connect(
                endpoint["URL"],
                proxy=self._api.proxy,
                ping_interval=keepalive,
                ping_timeout=keepalive,
                close_timeout=1,
                max_size=None,
            ) as self._conn:
                tasks.append(asyncio.create_task(self._ping_loop()))
                await opened()
                async for frame in self._conn:
                    await self._handle_message(frame)
        except (OSError, WebSocketException) as error:
            raise Unavailable(f"The long connection to Feishu failed: {str(error) or 'no answer'}") from error
        finally:
            for task in tasks:
                task.cancel()
        raise Unavailable("Feishu closed the long connection.")

    def _configure(self, conf: Any) -> None:
        """A pong may carry settings. The SDK would take a missing interval, and stop its heartbeat."""
        self._ping_interval = conf.PingInterval or self._ping_interval

    async def _handle_data_frame(self, frame: Any) -> None:
        # Unlike the SDK's, this takes `card` frames as well as `event` frames: reports differ on which a
        # button's press comes in.
        headers = {header.key: header.value for header in frame.headers}
        payload = frame.payload
        if int(headers["sum"]) > 1:
            payload = self._combine(headers["message_id"], int(headers["sum"]), int(headers["seq"]), payload)
            if payload is None:
                return
        ack: Json = {"code": 200}
        began = time.monotonic()
        if answer := await self._handle(payload):
            ack["data"] = base64.b64encode(json.dumps(answer).encode()).decode()
        frame.headers.add(key="biz_rt", value=str(round(1000 * (time.monotonic() - began))))
        frame.payload = json.dumps(ack).encode()
        await self._write_message(frame.SerializeToString())
