"""OAuth with no web server: the owner opens a link, and pastes back the address that the browser ends on."""

from mcp.client.oauth import OAuthApp, StoreKey, UserAuth

from pipeline.mcp import REDIRECT
from storage.store import Store, Tx, key

USER = "owner"
"""Emperors share one sign-in to each server."""


def app(store: Store) -> OAuthApp:
    return OAuthApp("Sansheng", store=_Tokens(store), redirect_uri=REDIRECT + "{issuer_hash}")


def auth(store: Store, url: str) -> UserAuth:
    """It sends no token until the owner has signed in, so it also suits a server that wants none."""
    return app(store).auth(url, user_id=USER)


class _Tokens:
    """The SDK's `OAuthStore`, in Redis, so that every host is signed in."""

    def __init__(self, store: Store) -> None:
        self._store = store

    async def get(self, name: StoreKey, /) -> str | None:
        value = self._store.read(key("mcp-oauth", str(name)))
        return None if value is None else value.decode()

    async def compare_and_set(
        self, name: StoreKey, expected: str | None, value: str | None, ttl: int | None, /
    ) -> bool:
        stored = key("mcp-oauth", str(name))

        def swap(tx: Tx) -> bool:
            if tx.read(stored) != (None if expected is None else expected.encode()):
                return False
            if value is None:
                tx.unset(stored)
            else:
                tx.set(stored, value.encode(), ttl)
            return True

        return self._store.transact(swap)
