from storage import memory
from storage.records.owner import MemoryBook, MemoryEntry


def fill(store, book, count):
    return [store.transact(lambda tx, n=n: memory.add(tx, book, f"note {n}")) for n in range(count)]


def texts(store, book):
    return [entry.text for entry in memory.entries(store, book)]


def test_pinned_entries_come_first_and_then_the_newest(store):
    first, *_ = fill(store, "gongbu", 3)
    assert store.transact(lambda tx: memory.pin(tx, first))
    assert texts(store, "gongbu") == ["note 0", "note 2", "note 1"]


def test_a_full_memory_forgets_its_oldest_entry_that_is_not_pinned(store):
    first, second, *_ = fill(store, "gongbu", memory.CAPACITY)
    store.transact(lambda tx: memory.pin(tx, first))
    store.transact(lambda tx: memory.add(tx, "gongbu", "one more"))
    kept = texts(store, "gongbu")
    assert (len(kept), kept[:2]) == (memory.CAPACITY, ["note 0", "one more"])
    assert "note 1" not in kept
    assert not store.transact(lambda tx: memory.delete(tx, second))


def test_a_memory_full_of_pinned_entries_takes_no_more(store):
    pinned = [MemoryEntry(id=n, text=str(n), pinned=True) for n in range(memory.CAPACITY)]
    store.transact(lambda tx: tx.put(memory.BOOKS, "hubu", MemoryBook(entries=pinned)))
    assert store.transact(lambda tx: memory.add(tx, "hubu", "one more")) is None
    assert "one more" not in texts(store, "hubu")


def test_the_same_note_is_kept_once(store):
    assert fill(store, memory.SHARED, 2) == fill(store, memory.SHARED, 2)
    assert len(texts(store, memory.SHARED)) == 2


def test_an_entry_is_deleted_by_its_id_whatever_its_book(store):
    fill(store, "gongbu", 1)
    store.transact(lambda tx: memory.add(tx, memory.memo_of(7), "keep the old table"))
    [entry] = memory.entries(store, memory.memo_of(7))
    assert store.transact(lambda tx: memory.delete(tx, entry.id))
    assert (texts(store, memory.memo_of(7)), texts(store, "gongbu")) == ([], ["note 0"])
    assert not store.transact(lambda tx: memory.pin(tx, entry.id))
