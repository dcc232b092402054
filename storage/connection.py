"""Opens the store: connects to the embedded Redis or to `[redis] url`, and migrates the stored format."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

import redis
from redis.backoff import ConstantBackoff
from redis.retry import Retry

from config.settings import Settings
from storage.server import Server
from storage.store import Store, StoreError, Tx, key

RETRY_S = 0.1
SOCKET_TIMEOUT_S = 30
OLDEST_SERVER = (6, 2)

OUTAGES = (redis.ConnectionError, redis.TimeoutError, redis.ReadOnlyError, redis.OutOfMemoryError)

Migration = Callable[[Tx], None]

FORMAT = key("format")
MIGRATIONS: Sequence[Migration] = ()
"""The first takes format 1 to 2, and so on. Append only."""


def connect(settings: Settings, patience_s: float = 30) -> Store:
    """A client of a store that is already running. Each command waits out an outage of `patience_s`.

    A blocking read must ask for less than `SOCKET_TIMEOUT_S`.
    """
    url = settings.redis.url.get_secret_value() if settings.redis.url else Server(settings.home).url
    try:
        client = redis.Redis.from_url(
            url,
            retry=Retry(ConstantBackoff(RETRY_S), round(patience_s / RETRY_S), (redis.ConnectionError,)),
            socket_timeout=SOCKET_TIMEOUT_S,
            socket_connect_timeout=5,
        )
    except ValueError:
        raise StoreError("[redis] url is not a Redis address. Write redis://:PASSWORD@HOST:6379/0.") from None
    return Store(client)


@contextmanager
def opened(settings: Settings, server: Server | None = None) -> Iterator[Store]:
    """A store that answers and is in today's format, whether or not the bot is running."""
    with ExitStack() as stack:
        if settings.redis.url:
            _check_server(connect(settings, patience_s=0))
        else:
            stack.enter_context((server or Server(settings.home)).in_use())
        store = connect(settings)
        stack.callback(store.redis.close)
        migrate(store)
        yield store


def is_outage(error: BaseException) -> bool:
    """Whether the store was away, full or busy. The work that met this error is not at fault."""
    unclassed = isinstance(error, redis.ResponseError) and any(
        sign in str(error) for sign in ("MISCONF", "BUSY ", "OOM ")
    )
    return unclassed or isinstance(error, OUTAGES) or bool(error.__cause__ and is_outage(error.__cause__))


def risks(store: Store) -> list[str]:
    """How this server's settings could lose orders, each with its cure."""
    info = store.redis.info()
    found = []
    if info.get("maxmemory") and (policy := info.get("maxmemory_policy")) != "noeviction":
        found.append(f"Redis may evict keys when full ({policy}). Set maxmemory-policy to noeviction.")
    if not info.get("aof_enabled"):
        found.append(
            "Redis keeps no append-only file on disk, so a restart of it loses recent orders or all of them. "
            "Set appendonly to yes and appendfsync to always."
        )
    return found


def _check_server(store: Store) -> None:
    try:
        with store.redis:
            version = str(store.redis.info("server")["redis_version"])
    except redis.AuthenticationError:
        raise StoreError("Redis refused the password. Correct it in [redis] url.") from None
    except (redis.RedisError, TypeError) as error:
        raise StoreError(
            f"Redis cannot be reached: {str(error).rstrip('.')}. "
            "Check [redis] url and that the server is running, or remove the setting to use the embedded one."
        ) from error
    if tuple(map(int, version.split(".")[:2])) < OLDEST_SERVER:
        raise StoreError(f"The server at [redis] url is Redis {version}. Sansheng needs 6.2 or later.")


def current_format(migrations: Sequence[Migration] = MIGRATIONS) -> int:
    return len(migrations) + 1


def refuse_newer(found: int, migrations: Sequence[Migration] = MIGRATIONS) -> None:
    if found > current_format(migrations):
        raise StoreError(
            f"This data was written by a newer Sansheng (format {found}; this one reads up to "
            f"{current_format(migrations)}). Nothing was changed. Upgrade Sansheng."
        )


def migrate(store: Store, migrations: Sequence[Migration] = MIGRATIONS) -> None:
    """Bring the store to today's format. Each migration commits together with its version number."""

    def advance(tx: Tx) -> bool:
        raw = tx.read(FORMAT)
        if raw is None:
            tx.set(FORMAT, b"%d" % current_format(migrations))
            return False
        if not raw.isdigit():
            raise StoreError(f"The record {FORMAT} is damaged. Restore a backup.")
        found = int(raw)
        refuse_newer(found, migrations)
        if found == current_format(migrations):
            return False
        migrations[found - 1](tx)
        tx.set(FORMAT, b"%d" % (found + 1))
        return True

    while store.transact(advance):
        pass
