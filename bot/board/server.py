"""Runs the web board's HTTP server, at most one for each home folder."""

import asyncio
import errno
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
from config.words import flatten
from storage import people, preferences
from storage.connection import connect
from storage.locks import open_lock, try_lock
from storage.store import Store

# A page that says the store is away is better than one that hangs.
PATIENCE_S = 1

log = logging.getLogger(__name__)


def serve(settings: Settings, announce: bool = False, demo: bool = False) -> int:
    """Serve until a signal to stop, and return the exit code. The store must be running.

    With `announce`, print a login link. If this home's board is already up, that is all there is to do.
    The `demo` has no chat to ask for a link in, so it prints another whenever a visitor is locked out.
    """
    store = connect(settings, PATIENCE_S)
    with store.redis, open_lock(login.lock_path(settings)) as lock:
        if try_lock(lock, patience_s=0.2):
            lock.truncate()
            store.transact(lambda tx: people.end_revoked_board_logins(tx, settings))
            return asyncio.run(_serve(store, settings, lock, announce, demo))
        if not announce:
            log.warning("The board is already served by `sansheng board`, at %s", login.current_url(settings))
            return MISCONFIGURED
        Announcer(store, settings).announce("board.already_up")
        return 0


async def _serve(store: Store, settings: Settings, lock: BinaryIO, announce: bool, demo: bool) -> int:
    board = settings.board or BoardSettings()
    stopping = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:
            asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    announcer = Announcer(store, settings)
    app = application(store, settings, announcer.renew if demo else None)
    # No access log: it would hold the login links.
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.5)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, board.host, board.port).start()
        except OSError as error:
            fault = flatten(login.port_fault(board, error, preferences.words(store, settings)))
            if announce:
                print(fault, file=sys.stderr)
                return MISCONFIGURED
            log.error(fault)
            # The supervisor starts it again, so that it comes up once the port is free.
            return 1 if error.errno == errno.EADDRINUSE else MISCONFIGURED
        url = login.url_for(board, runner.addresses[0][1])
        lock.write(url.encode())
        log.info("The board is at %s", url)
        if announce:
            announcer.announce("board.up")
        await stopping.wait()
        return 0
    finally:
        await runner.cleanup()


class Announcer:
    """Prints login links in the terminal."""

    def __init__(self, store: Store, settings: Settings) -> None:
        self._store, self._settings = store, settings
        self._token = ""

    def announce(self, key: str) -> None:
        link = self._store.transact(lambda tx: login_link(tx, self._settings))
        self._token = link.rpartition("/")[2]
        words = preferences.words(self._store, self._settings)
        print(words.line(key, link=link, minutes=LINK_S // 60), flush=True)

    def renew(self) -> None:
        """Print another, if the last was used or has expired."""
        if not login.is_valid_link(self._store, self._settings, self._token):
            self.announce("board.new_link")
