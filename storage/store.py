"""Typed access to Redis, and the transaction through which everything is changed."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar, cast

from pydantic import ValidationError
from redis import Redis, WatchError
from redis.client import Pipeline

from config.words import Translatable
from storage.errors import StoreError as StoreError
from storage.files.backends import Backend, InRedis
from storage.files.index import FileStore
from storage.pages import Pages, page_of
from storage.records.base import PREFIX, Stored

R = TypeVar("R", bound=Stored)
T = TypeVar("T")


def key(*parts: str | int) -> str:
    return PREFIX + ":".join(map(str, parts))


@dataclass(frozen=True)
class Table(Generic[R]):
    """Records of one type, by id."""

    name: str
    record: type[R]

    def key(self, id: str | int) -> str:
        return key(self.name, id)

    @property
    def index(self) -> str:
        return key("ids", self.name)

    def parse(self, id: str | int, raw: bytes) -> R:
        try:
            return self.record.model_validate_json(raw)
        except ValidationError as error:
            raise StoreError(Translatable("store.damaged_record", record=self.key(id))) from error


class Reader:
    """What a store and a transaction can both do.

    Its methods also find what has been archived. Reads through `redis` do not, and are never watched.
    """

    def __init__(self, redis: Redis, files: FileStore, pages: Pages) -> None:
        self.redis = redis
        self.files = files
        self.pages = pages

    def read(self, name: str) -> bytes | None:
        return self.pages.fill([name], [cast(bytes | None, self.redis.get(name))])[0]

    def read_many(self, names: list[str]) -> list[bytes | None]:
        """As last committed."""
        return self.pages.fill(names, cast(list[bytes | None], self.redis.mget(names))) if names else []

    def get(self, table: Table[R], id: str | int) -> R | None:
        raw = self.read(table.key(id))
        return None if raw is None else table.parse(id, raw)

    def many(self, table: Table[R], ids: Iterable[str | int]) -> list[R]:
        """The records that exist, in the order given, as last committed."""
        ids = list(ids)
        raws = self.read_many([table.key(id) for id in ids])
        return [table.parse(id, raw) for id, raw in zip(ids, raws, strict=True) if raw is not None]

    def members(self, name: str) -> list[str]:
        if page_of(name):
            [(archived, found)] = self.pages.beside([name], Pipeline.smembers)
        else:
            archived, found = [], self.redis.smembers(name)
        return sorted({member.decode() for member in [*archived, *found]})

    def lines(self, name: str, start: int = 0) -> list[bytes]:
        if not page_of(name):
            return cast(list[bytes], self.redis.lrange(name, start, -1))
        [(archived, found)] = self.pages.beside([name], lambda pipe, name: pipe.lrange(name, start, -1))
        if archived and start > 0:
            return self.lines(name)[start:]
        return [*archived, *found][min(start, 0) :]

    def all(self, table: Table[R]) -> list[R]:
        return self.many(table, self.members(table.index))


class Tx(Reader):
    """One attempt at a transaction. `get` and `read` watch their key, and see this attempt's own writes."""

    def __init__(self, store: Reader, pipe: Pipeline) -> None:
        super().__init__(store.redis, store.files, store.pages)
        self._pipe = pipe
        self._seen: dict[str, bytes | None] = {}
        self._writes: list[Callable[[Pipeline], object]] = []

    def watch(self, *names: str) -> None:
        """Start again if any of these keys changes before the commit. Call it before reading them."""
        cast(Any, self._pipe).watch(*names)

    def read(self, name: str) -> bytes | None:
        self.read_ahead(name)
        return self._seen[name]

    def read_ahead(self, *names: str) -> None:
        """Watch and read several keys in the two round trips that each would take alone."""
        if unread := [name for name in names if name not in self._seen]:
            self.watch(*unread)
            found = self.pages.fill(unread, cast(list[bytes | None], self._pipe.mget(unread)))
            self._seen.update(zip(unread, found, strict=True))

    def write(self, commands: Callable[[Pipeline], object]) -> None:
        """Queue Redis commands for the commit."""
        self._writes.append(commands)

    def set(self, name: str, value: bytes, expire_s: float | None = None) -> None:
        self._seen[name] = value
        self.write(lambda pipe: pipe.set(name, value, px=None if expire_s is None else int(expire_s * 1000)))

    def unset(self, name: str) -> None:
        self._seen[name] = None
        self.write(lambda pipe: pipe.delete(name))

    def put(self, table: Table[R], id: str | int, record: R) -> None:
        self.set(table.key(id), record.model_dump_json().encode())
        self.write(lambda pipe: pipe.sadd(table.index, id))

    def delete(self, table: Table[R], id: str | int) -> None:
        self.unset(table.key(id))
        self.write(lambda pipe: pipe.srem(table.index, id))

    def next_id(self, counter: str) -> int:
        """1, 2, 3… with no gaps."""
        name = key("counter", counter)
        number = int(self.read(name) or 0) + 1
        self.set(name, str(number).encode())
        return number

    def commit(self) -> None:
        if self._writes:
            self._pipe.multi()
            for commands in self._writes:
                commands(self._pipe)
            self._pipe.execute()


class Store(Reader):
    def __init__(self, redis: Redis, backend: Backend | None = None) -> None:
        """With no `backend`, files are kept in Redis too."""
        files = FileStore(redis, backend or InRedis(redis))
        super().__init__(redis, files, Pages(redis, files))

    def transact(self, change: Callable[[Tx], T]) -> T:
        """Run `change` until it commits on what it read. It may run several times, so it touches only `tx`.

        A connection lost during the commit also runs it again, perhaps after it took effect. So a change
        that must happen once first reads what it uses up: its step, or its place in the inbox.
        """
        while True:
            with self.redis.pipeline() as pipe:
                try:
                    tx = Tx(self, pipe)
                    result = change(tx)
                    tx.commit()
                except WatchError:
                    continue
                return result
