"""Stores each conversation with a model as an append-only log, and reads its tool calls back."""

from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, cast

from pydantic import Field, TypeAdapter, ValidationError
from redis.client import Pipeline

from config.words import Translatable
from storage import archive
from storage.dockets import edict_key
from storage.pages import page_of
from storage.records.conversation import CALL, Begun, Block, LogEntry, Opened, Replied, Resulted
from storage.store import Reader, StoreError, Tx, key


@dataclass(frozen=True)
class Log:
    docket: str
    conversation: str
    expire_s: float | None = None
    """How long it outlives its last entry. None keeps it until `drop`."""

    @property
    def key(self) -> str:
        return key("conversation", self.docket, self.conversation)

    def read(self, reader: Reader, skip: int = 0) -> list[LogEntry]:
        try:
            return [entry_reader().validate_json(line) for line in reader.lines(self.key, skip)]
        except ValidationError as error:
            raise StoreError(Translatable("store.damaged_record", record=self.key)) from error

    def length(self, tx: Tx) -> int:
        tx.watch(self.key)
        [(archived, newer)] = tx.pages.beside([self.key], Pipeline.llen)
        return len(archived) + int(newer)

    def append(self, tx: Tx, entries: list[LogEntry]) -> None:
        if not entries:
            return
        lines = [entry.model_dump_json() for entry in entries]
        tx.write(lambda pipe: pipe.rpush(self.key, *lines))
        if (expire_s := self.expire_s) is None:
            tx.write(lambda pipe: pipe.sadd(key("conversations", self.docket), self.conversation))
        else:
            tx.write(lambda pipe: pipe.expire(self.key, round(expire_s)))


@dataclass
class LoggedCall:
    """A tool call and its result, as read back from a log."""

    at: float
    phase: str
    subtask: str | None
    name: str
    arguments: dict[str, Any]
    result: str | None = None
    """None while it has none, as with an answer that was accepted."""
    error: bool = False


def text_of(content: list[Block]) -> str:
    return "\n".join(block["text"] for block in content if block["type"] == "text")


def calls_in(entries: list[LogEntry]) -> list[tuple[str, LoggedCall]]:
    """Each tool call in a log, with the agent that made it."""
    calls: list[tuple[str, LoggedCall]] = []
    by_id: dict[str, LoggedCall] = {}
    agent, opened = "", Opened(step="", phase="", subtask=None)
    for entry in entries:
        match entry:
            case Begun():
                agent = entry.agent
            case Opened():
                opened = entry
            case Replied():
                for block in entry.content:
                    if block["type"] == CALL:
                        call = LoggedCall(
                            entry.at, opened.phase, opened.subtask, block["name"], block["input"]
                        )
                        by_id[block["id"]] = call
                        calls.append((agent, call))
            case Resulted():
                by_id[entry.call].result, by_id[entry.call].error = text_of(entry.content), entry.error
    return calls


def tool_calls(reader: Reader, edict: int) -> dict[str, list[LoggedCall]]:
    """An edict's tool calls by agent, oldest first."""
    docket = edict_key(edict)
    logs = [Log(docket, name).read(reader) for name in reader.members(key("conversations", docket))]
    by_agent: dict[str, list[LoggedCall]] = {}
    for agent, call in sorted((pair for log in logs for pair in calls_in(log)), key=lambda pair: pair[1].at):
        by_agent.setdefault(agent, []).append(call)
    return by_agent


def drop(tx: Tx, docket: str) -> None:
    """Delete all of an edict's conversations."""
    listing = key("conversations", docket)
    archive.drop(tx, cast(str, page_of(listing)))
    for name in cast(set[bytes], tx.redis.smembers(listing)):
        tx.unset(Log(docket, name.decode()).key)
    tx.unset(listing)


@cache
def entry_reader() -> TypeAdapter[LogEntry]:
    return TypeAdapter(Annotated[LogEntry, Field(discriminator="kind")])
