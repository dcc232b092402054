"""Chooses where files are kept, holds all hosts to one place, and moves the files when `[s3]` is added."""

import logging
import secrets
from contextlib import suppress
from io import BytesIO

from redis import Redis

from config.settings import Settings
from config.words import Translatable
from storage.errors import FileGone, FilesUnavailable
from storage.files import index
from storage.files.backends import Backend, Folder, InRedis
from storage.files.s3 import Bucket
from storage.store import Store, StoreError, key

LEFT_BEHIND = key("files", "left-behind")
"""Set while the place that the files have moved from may still have copies."""

log = logging.getLogger(__name__)


def backend_for(settings: Settings, redis: Redis) -> Backend:
    return Bucket(settings.s3) if settings.s3 else _without_s3(settings, redis)


def is_due(store: Store) -> bool:
    """Whether `relocate` has something to do or to refuse."""
    return store.read(index.PLACE) != store.files.backend.place.encode() or bool(store.read(LEFT_BEHIND))


def relocate(store: Store, settings: Settings, in_use: bool) -> None:
    """Have the files where the settings say. It may be cut off at any point, and run again."""
    new, old = store.files.backend, _without_s3(settings, store.redis)
    if store.read(index.PLACE) is None:
        probe(new)
        store.redis.set(index.PLACE, new.place, nx=True)
    if (place := (store.read(index.PLACE) or b"").decode()) != new.place:
        if place != old.place:
            raise StoreError(
                Translatable("store.files_elsewhere", place=_described(place), wanted=_described(new.place))
            )
        if in_use:
            raise StoreError(Translatable("store.files_in_use", place=_described(place), wanted=new.place))
        log.warning("Moving the stored files from %s to %s", _described(place), new.place)
        probe(new)
        _copy(store, old, new)
        store.redis.mset({index.PLACE: new.place, LEFT_BEHIND: 1})
    if store.read(LEFT_BEHIND):
        for name in [*(file.name for file in store.files.written()), *store.members(index.TRASH)]:
            old.delete(name)
        store.redis.delete(LEFT_BEHIND)


def probe(backend: Backend) -> None:
    """Write, read and delete a small file. Raises `FilesUnavailable` if any of that fails."""
    name = f"00-probe-{secrets.token_hex(8)}"
    backend.write(name, BytesIO(name.encode()))
    found = backend.read(name, 0, len(name))
    backend.delete(name)
    if found != name.encode():
        raise FilesUnavailable(Translatable("store.not_read_back", place=_described(backend.place)))


def _without_s3(settings: Settings, redis: Redis) -> Backend:
    # With a Redis of the owner's there may be other hosts, which cannot see this one's home.
    return InRedis(redis) if settings.redis.url else Folder(settings.home / "store" / "files")


def _copy(store: Store, old: Backend, new: Backend) -> None:
    for file in store.files.written():
        # A file that is already lost must not keep the others from moving.
        with suppress(FileGone):
            if new.size(file.name) != file.size:
                index.copy_in(new, file.name, index.chunks(old, file))


def _described(place: str) -> str:
    return {Folder.place: Translatable("store.home_folder"), InRedis.place: "Redis"}.get(place, place)
