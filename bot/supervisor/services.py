"""The processes that should always be there: one for each channel, and the board."""

import logging
import time
from functools import partial
from multiprocessing.process import BaseProcess

from bot.gateway.serve import serve
from bot.supervisor.children import ChildMain, Spawner
from config.loading import MISCONFIGURED
from config.settings import Settings
from storage.records.chat import ChannelName

FIRST_DELAY_S = 0.2
LONGEST_DELAY_S = 30
STEADY_S = 30

log = logging.getLogger(__name__)


class ChildService:
    def __init__(self, spawner: Spawner, name: str, target: ChildMain) -> None:
        self._start = partial(spawner.start, name, target)
        self._delay_s = FIRST_DELAY_S
        self._started_at = time.monotonic()
        self._restart_at: float | None = None
        self.process: BaseProcess = self._start()

    @property
    def given_up(self) -> bool:
        """Its settings are wrong, and it has said so. Starting it again would mend nothing."""
        return self.process.exitcode == MISCONFIGURED

    def restart_if_dead(self) -> None:
        code, now = self.process.exitcode, time.monotonic()
        if code in (None, MISCONFIGURED):
            return
        if self._restart_at is None:
            # Only a process that keeps failing by itself is made to wait longer each time.
            if (code or 0) < 0 or now - self._started_at > STEADY_S:
                self._delay_s = FIRST_DELAY_S
            log.warning("%s ended (%s); starting it again in %.1f s", self.process.name, code, self._delay_s)
            self._restart_at = now + self._delay_s
            self._delay_s = min(2 * self._delay_s, LONGEST_DELAY_S)
        elif now >= self._restart_at:
            self.process, self._started_at, self._restart_at = self._start(), now, None


def channel(spawner: Spawner, name: ChannelName) -> ChildService:
    return ChildService(spawner, name, partial(serve, spawner.settings, name))


def board(spawner: Spawner) -> ChildService:
    return ChildService(spawner, "board", partial(_serve_board, spawner.settings))


def _serve_board(settings: Settings) -> int:
    from bot.board.server import serve as serve_board

    return serve_board(settings)
