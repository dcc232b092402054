"""The web board's URL, one-time login links and sessions. The store keeps only a hash of each token."""

import secrets
import socket
from hashlib import sha256
from pathlib import Path

from config.settings import BoardSettings, Settings
from config.words import Text, Words
from storage import people
from storage.locks import is_locked
from storage.people import BOARD_LINKS, BOARD_SESSIONS
from storage.records.chat import Person
from storage.records.owner import BoardLogin
from storage.store import Reader, Table, Tx

LINK_S = 15 * 60
SESSION_S = 30 * 24 * 3600
TOKEN_BYTES = 20

LOOPBACK_OF = {"0.0.0.0": "127.0.0.1", "": "127.0.0.1", "::": "::1"}


def login_link(tx: Tx, settings: Settings, asker: Person | None = None) -> str:
    token = new_token()
    _issue(tx, BOARD_LINKS, token, BoardLogin(holder=asker), LINK_S)
    return f"{current_url(settings)}/login/{token}"


def is_valid_link(reader: Reader, settings: Settings, token: str) -> bool:
    """Looking does not use the link up, so a chat's preview of it is harmless."""
    return _valid(reader, settings, BOARD_LINKS, token) is not None


def new_token() -> str:
    # Hex, as chats mangle a link that holds underscores or ends in a hyphen.
    return secrets.token_hex(TOKEN_BYTES)


def redeem(tx: Tx, settings: Settings, token: str, nonce: str = "") -> str | None:
    """Trade a link's token for a session's, once.

    `nonce` is a token that the login page was served with. A second tap on that page cancels the first one's
    reply, cookie and all, so it gets the same session again. No other page can.
    """
    session = _hashed(token + (nonce if len(nonce) == 2 * TOKEN_BYTES else new_token()))
    if (link := _valid(tx, settings, BOARD_LINKS, token)) is None:
        return session if is_session(tx, settings, session) else None
    tx.unset(BOARD_LINKS.key(_hashed(token)))
    _issue(tx, BOARD_SESSIONS, session, link, SESSION_S)
    return session


def is_session(reader: Reader, settings: Settings, token: str) -> bool:
    return _valid(reader, settings, BOARD_SESSIONS, token) is not None


def log_out(tx: Tx, token: str) -> None:
    tx.unset(BOARD_SESSIONS.key(_hashed(token)))


def _issue(tx: Tx, table: Table[BoardLogin], token: str, issued: BoardLogin, life_s: float) -> None:
    tx.set(table.key(_hashed(token)), issued.model_dump_json().encode(), life_s)


def _valid(reader: Reader, settings: Settings, table: Table[BoardLogin], token: str) -> BoardLogin | None:
    found = reader.get(table, _hashed(token))
    return (
        found
        if found and (not found.holder or people.is_still_emperor(reader, settings, found.holder))
        else None
    )


def _hashed(token: str) -> str:
    return sha256(token.encode(errors="replace")).hexdigest()


def lock_path(settings: Settings) -> Path:
    """A running board keeps this file locked, and writes its URL in it."""
    return settings.home / "board.lock"


def url_for(board: BoardSettings, port: int) -> str:
    host = LOOPBACK_OF.get(board.host, board.host)
    return (board.url or f"http://{f'[{host}]' if ':' in host else host}:{port}").rstrip("/")


def current_url(settings: Settings) -> str:
    """The running board's address, or else the one that the settings would give it."""
    board = settings.board or BoardSettings()
    return _running_url(settings) or url_for(board, board.port)


def _running_url(settings: Settings) -> str:
    return lock_path(settings).read_text(encoding="utf-8") if is_locked(lock_path(settings)) else ""


def why_no_link(settings: Settings, words: Words) -> Text:
    """Empty if the board is up, or free to come up. A link would give its token to whatever has the port."""
    board = settings.board or BoardSettings()
    if _running_url(settings):
        return []
    try:
        found = socket.getaddrinfo(
            board.host or None, board.port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE
        )
        family, kind, _, _, address = found[0]
        with socket.socket(family, kind) as trial:
            # With this option, and without listening, it is not in the way of a board that is starting.
            trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            trial.bind(address)
    except OSError as error:
        return [] if _running_url(settings) else port_fault(board, error, words)
    return [] if board.port else words("board.not_up")


def port_fault(board: BoardSettings, error: OSError, words: Words) -> Text:
    return words("board.no_port", host=board.host, port=board.port, why=error.strerror or str(error))
