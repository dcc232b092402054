"""Opens the store: connects to the embedded Redis or to `[redis] url`, and migrates the stored format."""

import fcntl
import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import cast

import redis
from redis.backoff import ConstantBackoff
from redis.retry import Retry

from config.settings import Settings
from config.words import Translatable
from storage import queues, relocation
from storage.backup import backup
from storage.files.backends import make_folder
from storage.locks import open_lock
from storage.migrations import CURRENT, UNFINISHED, migrate, stored_format
from storage.repair import backup_folder
from storage.server import Server
from storage.store import Store, StoreError

RETRY_S = 0.1
SOCKET_TIMEOUT_S = 30
OLDEST_SERVER = (6, 2)

OUTAGES = (redis.ConnectionError, redis.TimeoutError, redis.ReadOnlyError, redis.OutOfMemoryError)

BACKUP_BEFORE_MIGRATION = "before-format-{}.gz"

log = logging.getLogger(__name__)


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
        raise StoreError(Translatable("store.bad_url")) from None
    return Store(client, relocation.backend_for(settings, client))


@contextmanager
def opened(settings: Settings, server: Server | None = None) -> Iterator[Store]:
    """A store that answers and is in today's format, whether or not the bot is running."""
    with reached(settings, server) as store:
        if stored_format(store) < CURRENT or store.read(UNFINISHED) or relocation.is_due(store):
            _bring_up_to_date(settings, store)
        yield store


@contextmanager
def reached(settings: Settings, server: Server | None = None) -> Iterator[Store]:
    """A store that answers, whatever it holds."""
    with ExitStack() as stack:
        if settings.redis.url:
            _check_server(connect(settings, patience_s=0))
        else:
            stack.enter_context((server or Server(settings.home)).in_use())
        store = connect(settings)
        stack.callback(store.redis.close)
        yield store


def _bring_up_to_date(settings: Settings, store: Store) -> None:
    make_folder(settings.home)
    with open_lock(settings.home / "upgrade.lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if relocation.is_due(store):
            relocation.relocate(store, settings, _is_in_use(store))
        if (found := stored_format(store)) < CURRENT:
            if _is_in_use(store):
                raise StoreError(Translatable("store.older_running"))
            path = backup_folder(settings.home) / BACKUP_BEFORE_MIGRATION.format(CURRENT)
            make_folder(path.parent)
            log.warning("Upgrading the store from format %d. It is first backed up to %s", found, path)
            backup(store, path)
            if stored_format(store) != found:
                path.unlink()  # Another host has made the backup, and changed the data under this one.
        migrate(store)


def _is_in_use(store: Store) -> bool:
    """Whether a supervisor is running, on any host and of any version."""
    return cast(list[tuple[bytes, int]], store.redis.pubsub_numsub(queues.WAKE_TOPIC))[0][1] > 0


def is_outage(error: BaseException) -> bool:
    """Whether the store was away, full or busy. The work that met this error is not at fault."""
    unclassed = isinstance(error, redis.ResponseError) and any(
        sign in str(error) for sign in ("MISCONF", "BUSY ", "OOM ")
    )
    return unclassed or isinstance(error, OUTAGES) or bool(error.__cause__ and is_outage(error.__cause__))


def risks(store: Store) -> list[str]:
    """How this server's settings could lose orders, each with its cure."""
    info = store.redis.info()
    found: list[str] = []
    if info.get("maxmemory") and (policy := info.get("maxmemory_policy")) != "noeviction":
        found.append(Translatable("store.evicts", policy=str(policy)))
    if not info.get("aof_enabled"):
        found.append(Translatable("store.no_log"))
    return found


def _check_server(store: Store) -> None:
    try:
        with store.redis:
            version = str(store.redis.info("server")["redis_version"])
    except redis.AuthenticationError:
        raise StoreError(Translatable("store.bad_password")) from None
    except (redis.RedisError, TypeError) as error:
        raise StoreError(Translatable("store.unreachable", cause=str(error).rstrip("."))) from error
    if tuple(map(int, version.split(".")[:2])) < OLDEST_SERVER:
        raise StoreError(Translatable("store.old_redis", version=version))
