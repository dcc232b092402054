"""Runs the web board's HTTP server, at most one for each home folder."""

import asyncio
import logging
import signal
import sys
from typing import BinaryIO

from aiohttp import web

from bot.board import login
from bot.board.app import application
from bot.board.login import LINK_S, login_link
from config.loading import MISCONFIGURED
from config.settings import BoardSettings, Settings
from storage import preferences
from storage.connection import connect
from storage.locks import open_lock, try_lock
from storage.store import Store

# A page that says the store is away is better than one that hangs.
PATIENCE_S = 1

log = logging.getLogger(__name__)


def serve(settings: Settings, announce: bool = False) -> int:
    """Serve until a signal to stop, and return the exit code. The store must be running.

    With `announce`, print a login link. If this home's board is already up, that is all there is to do.
    """
    store = connect(settings, PATIENCE_S)
    with store.redis, open_lock(login.lock_path(settings)) as lock:
        if try_lock(lock, patience_s=0.2):
            lock.truncate()
            return asyncio.run(_serve(store, settings, lock, announce))
        if not announce:
            log.warning("The board is already served by `sansheng board`, at %s", login.current_url(settings))
            return MISCONFIGURED
        _announce(store, settings, "board.already_up")
        return 0


async def _serve(store: Store, settings: Settings, lock: BinaryIO, announce: bool) -> int:
    board = settings.board or BoardSettings()
    stopping = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:
            asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    # No access log: it would hold the login links.
    runner = web.AppRunner(application(store, settings), access_log=None, shutdown_timeout=0.5)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, board.host, board.port).start()
        except OSError as error:
            why = error.strerror or str(error)
            fault = preferences.words(store, settings).line(
                "board.no_port", host=board.host, port=board.port, why=why
            )
            if announce:
                print(fault, file=sys.stderr)
            else:
                log.error(fault)
            return MISCONFIGURED
        url = login.url_for(board, runner.addresses[0][1])
        lock.write(url.encode())
        log.info("The board is at %s", url)
        if announce:
            _announce(store, settings, "board.up")
        await stopping.wait()
        return 0
    finally:
        await runner.cleanup()


def _announce(store: Store, settings: Settings, key: str) -> None:
    link = store.transact(lambda tx: login_link(tx, settings))
    print(preferences.words(store, settings).line(key, link=link, minutes=LINK_S // 60), flush=True)
