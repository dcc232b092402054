"""/memorials and /memory: search the write-ups of closed edicts (rule H4), and edit agents' notes (H3)."""

from bot.commands.call import Call, Refusal
from bot.commands.overview import LISTED, moment, paragraphs, section
from bot.commands.registry import command
from bot.commands.targets import agent_named, edict_buttons, last_number, visible_edict
from config.roles import AGENTS
from config.text import one_line
from config.words import Text
from storage import blobs, outbox
from storage import memory as books
from storage.dockets import MEMORIALS
from storage.memorials import search
from storage.records.chat import Button, Send
from storage.records.report import Memorial

PAGE = 20


@command(guests=True)
def memorials(call: Call) -> None:
    owner = None if call.by_emperor else call.message.sender.key
    query = call.arguments.rest
    number = call.arguments.number()
    named = call.tx.get(MEMORIALS, number) if number is not None and not call.arguments else None
    if named and owner in (None, named.owner):
        _resend(call, named)
        return
    found = search(call.tx, query, count=LISTED + 1, owner=owner)
    if not found:
        raise Refusal(call.words("memorials.no_match" if query else "memorials.none", query=one_line(query)))
    call.say(
        call.words("memorials.heading"),
        *(memorial_line(call, each) for each in found[:LISTED]),
        call.words("memorials.narrow" if len(found) > LISTED else "memorials.how"),
        buttons=edict_buttons("/memorials", found),
    )


def memorial_line(call: Call, memorial: Memorial) -> Text:
    status = call.words("state.Cancelled" if memorial.status == "cancelled" else f"status.{memorial.status}")
    when = moment(call, memorial.closed_at)
    return call.words(
        "memorials.line", id=memorial.id, title=one_line(memorial.title), status=status, when=when
    )


def _resend(call: Call, memorial: Memorial) -> None:
    files = call.button("overview.files", f"/files {memorial.id}")
    call.say(memorial_line(call, memorial), buttons=[files], edict=memorial.id)
    file = blobs.put_file(call.tx, f"memorial-{memorial.id}.md", memorial.text.encode())
    outbox.post(call.tx, call.message.chat, Send(file=file), memorial.id)


@command()
def memory(call: Call) -> None:
    verb = call.arguments.keyword("list", "pin", "unpin", "delete", "remove", "forget")
    if verb in (None, "list"):
        (_read if call.arguments else _all_books)(call)
        return
    if not call.arguments:
        raise Refusal(call.words("memory.which"), call.usage, buttons=_book_buttons(call))
    number = last_number(call)
    pinning = verb in ("pin", "unpin")
    if not (books.pin(call.tx, number, verb == "pin") if pinning else books.delete(call.tx, number)):
        raise Refusal(call.words("memory.no_such", id=number))
    call.log()
    call.say(call.words(f"memory.done.{verb if pinning else 'delete'}", id=number))


def _all_books(call: Call) -> None:
    """The first few entries of every book."""
    sections = [_entries(call, book, 0, 3) for book in (books.SHARED, *AGENTS)]
    listing = paragraphs(*sections) or call.words("memory.empty")
    call.say(paragraphs(listing, call.usage), buttons=_book_buttons(call))


def _read(call: Call) -> None:
    if (number := call.arguments.number()) is not None:
        name, book = str(number), books.memo_of(visible_edict(call, number).id)
    elif call.arguments.keyword(books.SHARED, "共享"):
        name = book = books.SHARED
    else:
        name = book = agent_named(call)
    page = max(1, last_number(call)) if call.arguments else 1
    more = len(books.entries(call.tx, book)) > page * PAGE
    onward = call.button("overview.next_page", f"/memory {name} {page + 1}")
    entries = _entries(call, book, (page - 1) * PAGE, PAGE) or call.words("memory.empty")
    call.say(paragraphs(entries, call.usage), buttons=[onward] if more else [])


def _entries(call: Call, book: str, skip: int, count: int) -> Text:
    held = books.entries(call.tx, book)[skip:]
    lines = [
        call.words(
            "memory.pinned" if each.pinned else "memory.entry", id=each.id, text=one_line(each.text, 500)
        )
        for each in held[:count]
    ]
    return section(call, call.words("memory.book", name=_book_name(call, book)), lines, len(held))


def _book_buttons(call: Call) -> list[Button]:
    return [
        Button(label=_book_name(call, book), command=f"/memory {book}")
        for book in (books.SHARED, *AGENTS)
        if books.entries(call.tx, book)
    ]


def _book_name(call: Call, book: str) -> str:
    if book in AGENTS:
        return call.words.line(f"agent.{book}")
    return call.words.line("memory.shared" if book == books.SHARED else "memory.memo")
