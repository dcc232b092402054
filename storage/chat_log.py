"""The earlier chat: numbered exchanges, which move to the archive's pages. Only the newest are kept."""

from collections.abc import Iterator

from storage import archive
from storage.pages import RECORDS_PER_PAGE
from storage.records.chat import Exchange
from storage.store import Reader, Table, Tx, key

EXCHANGES = Table("exchange", Exchange)
"""Written without the table's index, which would grow in Redis. The numbers have no gaps."""
COUNTER = "exchange"
FIRST_PAGE = key("exchanges", "first-page")


def append(tx: Tx, exchange: Exchange, keep: int) -> None:
    """Also deletes each page that holds none of the newest `keep`. With 0, that is every page."""
    tx.read_ahead(key("counter", COUNTER), FIRST_PAGE)
    if keep:
        id = tx.next_id(COUNTER)
        tx.set(EXCHANGES.key(id), exchange.model_copy(update={"id": id}).model_dump_json().encode())
    last, first_page = _last(tx), int(tx.read(FIRST_PAGE) or 0)
    kept_page = (last - keep + 1) // RECORDS_PER_PAGE
    # The page that is being filled stays the first, even when it is emptied.
    for page in range(first_page, kept_page + (not keep)):
        archive.drop(tx, f"exchanges-{page}")
        for id in range(page * RECORDS_PER_PAGE, min(last + 1, (page + 1) * RECORDS_PER_PAGE)):
            tx.unset(EXCHANGES.key(id))
    if kept_page > first_page:
        tx.set(FIRST_PAGE, b"%d" % kept_page)


def newest_first(reader: Reader, keep: int) -> Iterator[Exchange]:
    ids = _kept(reader, keep)[::-1]
    for start in range(0, len(ids), RECORDS_PER_PAGE):
        yield from reader.many(EXCHANGES, ids[start : start + RECORDS_PER_PAGE])


def around(reader: Reader, id: int, reach: int, keep: int) -> list[Exchange]:
    """Those within `reach` of the number, oldest first, from every chat."""
    kept = _kept(reader, keep)
    return reader.many(EXCHANGES, [each for each in range(id - reach, id + reach + 1) if each in kept])


def has_begun(reader: Reader) -> bool:
    return _last(reader) > 0


def _kept(reader: Reader, keep: int) -> range:
    last = _last(reader)
    return range(max(1, last - keep + 1), last + 1)


def _last(reader: Reader) -> int:
    return int(reader.read(key("counter", COUNTER)) or 0)
