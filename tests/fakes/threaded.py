"""An aiohttp application on a loopback port, in a thread of its own, for the fakes that need WebSockets."""

import asyncio
import threading

from aiohttp import web


class ThreadedServer:
    """Subclasses give `routes` and `gate` (a middleware), and reach the loop from tests through `call`."""

    def __init__(self):
        self.sockets = []
        self.connections = 0
        self._frozen = set()
        self._opening = asyncio.Lock()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self):
        self._thread.start()
        self.call(self._start())
        return self

    def __exit__(self, *_):
        self.drop_sockets()
        self.call(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def call(self, coroutine):
        async def in_turn():
            async with self._opening:
                pass
            return await coroutine

        return asyncio.run_coroutine_threadsafe(in_turn(), self._loop).result(timeout=60)

    async def _start(self):
        @web.middleware
        async def gate(request, handler):
            return await self.gate(request, handler)

        app = web.Application(client_max_size=200 * 2**20, middlewares=[gate])
        app.add_routes(self.routes())
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.port = self._runner.addresses[0][1]
        self.url = f"http://127.0.0.1:{self.port}"

    @property
    def connected(self):
        return bool(self.sockets)

    async def serve_socket(self, request, on_open=None, on_frame=None):
        socket = web.WebSocketResponse(autoping=False, timeout=0.1)
        # `call` waits for this lock, so a test never finds its client connected before the server is.
        async with self._opening:
            await socket.prepare(request)
            self.connections += 1
            self.sockets.append(socket)
        try:
            if on_open:
                await on_open(socket)
            async for frame in socket:
                if socket in self._frozen:
                    continue
                if frame.type is web.WSMsgType.PING:
                    await socket.pong(frame.data)
                elif on_frame and frame.type is web.WSMsgType.BINARY:
                    await on_frame(socket, frame.data)
        except ConnectionError:
            pass  # The client was killed in the middle of a write.
        finally:
            if socket in self.sockets:
                self.sockets.remove(socket)
        return socket

    def drop_sockets(self, code=1000):
        """Close every WebSocket cleanly, as a restarting server or a proxy would."""
        for socket in self.call(self._take_sockets()):
            self.call(socket.close(code=code))

    def freeze_sockets(self):
        """Leave every WebSocket open but dead: nothing is sent on it again, not even a pong."""
        self._frozen.update(self.call(self._take_sockets()))

    async def _take_sockets(self):
        sockets, self.sockets = self.sockets, []
        return sockets
