"""The agents' long-term notes (rule H3), in books: one for each agent, one for each edict, one shared."""

from storage.records.owner import MemoryBook, MemoryEntry
from storage.store import Reader, Table, Tx, key

CAPACITY = 200
SHARED = "shared"
"""The book that every agent reads. An agent's own book is named by its id, an edict's by `memo_of`."""

BOOKS = Table("memory", MemoryBook)


def memo_of(edict_id: int) -> str:
    return f"edict-{edict_id}"


def entries(reader: Reader, book: str) -> list[MemoryEntry]:
    """Pinned entries first, then the newest first."""
    return _by_priority(_load(reader, book).entries)


def add(tx: Tx, book: str, text: str) -> int | None:
    """Write an entry and return its id. A full book forgets its oldest entry that is not pinned.

    Text that the book already holds is not written twice. None means that every entry is pinned.
    """
    held = _load(tx, book).entries
    if same := next((entry for entry in held if entry.text == text), None):
        return same.id
    if len(held) >= CAPACITY:
        least = _by_priority(held)[-1]
        if least.pinned:
            return None
        delete(tx, least.id)
        held.remove(least)
    id = tx.next_id("memory")
    tx.put(BOOKS, book, MemoryBook(entries=[*held, MemoryEntry(id=id, text=text)]))
    tx.set(_book_of(id), book.encode())
    return id


def pin(tx: Tx, id: int, pinned: bool = True) -> bool:
    """False if there is no such entry."""
    if not (found := _find(tx, id)):
        return False
    name, book, entry = found
    entry.pinned = pinned
    tx.put(BOOKS, name, book)
    return True


def delete(tx: Tx, id: int) -> bool:
    """False if there is no such entry."""
    if not (found := _find(tx, id)):
        return False
    name, book, entry = found
    book.entries.remove(entry)
    tx.put(BOOKS, name, book)
    tx.unset(_book_of(id))
    return True


def _book_of(id: int) -> str:
    return key("memory-entry", id)


def _load(reader: Reader, book: str) -> MemoryBook:
    return reader.get(BOOKS, book) or MemoryBook()


def _by_priority(held: list[MemoryEntry]) -> list[MemoryEntry]:
    return sorted(held, key=lambda entry: (entry.pinned, entry.id), reverse=True)


def _find(tx: Tx, id: int) -> tuple[str, MemoryBook, MemoryEntry] | None:
    if (raw := tx.read(_book_of(id))) is None:
        return None
    name = raw.decode()
    book = _load(tx, name)
    return next(((name, book, entry) for entry in book.entries if entry.id == id), None)
