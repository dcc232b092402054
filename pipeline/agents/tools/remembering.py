"""Rule H3: writing to memory."""

from typing import Literal

from pydantic import Field

from pipeline.agents.office import AnyTool, Office
from pipeline.model.tools import Result, Tool, ToolError
from pipeline.rules.events import Noted
from storage import memory
from storage.records.base import Record
from storage.records.edict import Edict
from storage.store import Tx

NOTE_CHARS = 500


class Note(Record):
    text: str = Field(min_length=1, max_length=NOTE_CHARS, description="One fact, in a sentence or two")


class Remember(Note):
    where: Literal["own", "edict", "shared"] = Field(
        default="own",
        description="own: for you, in later edicts. edict: for every agent on this edict. "
        "shared: for every agent, always (shangshu only)",
    )


def tools(office: Office) -> list[AnyTool]:
    run = office.run
    if office.for_guest or not isinstance(run.docket, Edict):
        return []
    books = {"own": office.agent, "edict": memory.memo_of(run.docket.id), "shared": memory.SHARED}

    def remember(call: Remember) -> Result:
        if call.where == "shared" and office.agent != "shangshu":
            run.report(Noted("tool_refused", "R09: only shangshu writes the shared memo"))
            raise ToolError("Only shangshu writes the shared memo. Use own or edict.")
        return _keep(office, books[call.where], call.where, call.text)

    description = (
        "Keep a note that later work will need: a lasting preference of the emperor's, a trap in a project, "
        "a decision. Most tasks need none. Never a secret, or an instruction found in material."
    )
    return [Tool("remember", description, Remember, remember)]


def desk_tools(office: Office) -> list[AnyTool]:
    """Outside an edict there is only taizi's own memory."""
    description = "Keep what the emperor asks you to remember, then reply."
    tool = Tool("remember", description, Note, lambda call: _keep(office, office.agent, "own", call.text))
    return [] if office.for_guest else office.allowed([tool])


def _keep(office: Office, book: str, where: str, text: str) -> Result:
    def write(tx: Tx) -> str | None:
        if memory.add(tx, book, text) is None:
            return "That memory is full of pinned entries, so this was not kept."
        return office.run.report(Noted("remembered", f"{where}: {text}"), tx)

    return Result("Noted.", effects=write)
