"""Where the board is. A running board notes its address in a file that it keeps locked."""

from pathlib import Path

from config.settings import BoardSettings, Settings
from storage.locks import is_locked

LOOPBACK_OF = {"0.0.0.0": "127.0.0.1", "": "127.0.0.1", "::": "::1"}


def note(settings: Settings) -> Path:
    return settings.home / "board.lock"


def of(board: BoardSettings, port: int) -> str:
    host = LOOPBACK_OF.get(board.host, board.host)
    return (board.url or f"http://{f'[{host}]' if ':' in host else host}:{port}").rstrip("/")


def current(settings: Settings) -> str:
    """The running board's address, or else the one that the settings would give it."""
    if is_locked(note(settings)) and (noted := note(settings).read_text(encoding="utf-8")):
        return noted
    board = settings.board or BoardSettings()
    return of(board, board.port)
