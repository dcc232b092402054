"""The stored format's version, and the steps from each version to the next."""

from collections.abc import Callable, Sequence

from storage.store import Store, StoreError, Tx, key

Migration = Callable[[Tx], None]

FORMAT = key("format")
MIGRATIONS: Sequence[Migration] = ()
"""The first takes format 1 to 2, and so on. Append only."""


def current(migrations: Sequence[Migration] = MIGRATIONS) -> int:
    return len(migrations) + 1


def refuse_newer(found: int, migrations: Sequence[Migration] = MIGRATIONS) -> None:
    if found > current(migrations):
        raise StoreError(
            f"This data was written by a newer Sansheng (format {found}; this one reads up to "
            f"{current(migrations)}). Nothing was changed. Upgrade Sansheng."
        )


def migrate(store: Store, migrations: Sequence[Migration] = MIGRATIONS) -> None:
    """Bring the store to today's format. Each migration commits together with its version number."""

    def advance(tx: Tx) -> bool:
        raw = tx.read(FORMAT)
        if raw is None:
            tx.set(FORMAT, b"%d" % current(migrations))
            return False
        if not raw.isdigit():
            raise StoreError(f"The record {FORMAT} is damaged. Restore a backup.")
        found = int(raw)
        refuse_newer(found, migrations)
        if found == current(migrations):
            return False
        migrations[found - 1](tx)
        tx.set(FORMAT, b"%d" % (found + 1))
        return True

    while store.transact(advance):
        pass
