"""The web board's URL, one-time login links and sessions. The store keeps only a hash of each token."""

import secrets
from hashlib import sha256
from pathlib import Path

from config.settings import BoardSettings, Settings
from storage import people
from storage.locks import is_locked
from storage.records.chat import Person
from storage.records.owner import BoardLogin
from storage.store import Reader, Table, Tx

LINK_S = 15 * 60
SESSION_S = 30 * 24 * 3600

LOOPBACK_OF = {"0.0.0.0": "127.0.0.1", "": "127.0.0.1", "::": "::1"}

LINKS = Table("board-link", BoardLogin)
SESSIONS = Table("board-session", BoardLogin)


def login_link(tx: Tx, settings: Settings, asker: Person | None = None) -> str:
    # Someone whom the settings name only by an alias cannot be looked up again without their message.
    holder = asker if asker and people.is_still_emperor(tx, settings, asker) else None
    return f"{current_url(settings)}/login/{_issue(tx, LINKS, BoardLogin(holder=holder), LINK_S)}"


def is_valid_link(reader: Reader, settings: Settings, token: str) -> bool:
    """Looking does not use the link up, so a chat's preview of it is harmless."""
    return _valid(reader, settings, LINKS, token) is not None


def redeem(tx: Tx, settings: Settings, token: str) -> str | None:
    """Trade a link's token for a session's, once."""
    if (link := _valid(tx, settings, LINKS, token)) is None:
        return None
    tx.unset(LINKS.key(_hashed(token)))
    return _issue(tx, SESSIONS, link, SESSION_S)


def is_session(reader: Reader, settings: Settings, token: str) -> bool:
    return _valid(reader, settings, SESSIONS, token) is not None


def log_out(tx: Tx, token: str) -> None:
    tx.unset(SESSIONS.key(_hashed(token)))


def _issue(tx: Tx, table: Table[BoardLogin], issued: BoardLogin, life_s: float) -> str:
    # Hex, as chats mangle a link that holds underscores or ends in a hyphen.
    token = secrets.token_hex(20)
    tx.set(table.key(_hashed(token)), issued.model_dump_json().encode(), life_s)
    return token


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
    if is_locked(lock_path(settings)) and (noted := lock_path(settings).read_text(encoding="utf-8")):
        return noted
    board = settings.board or BoardSettings()
    return url_for(board, board.port)
