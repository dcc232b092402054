"""Saves a clone's commits to the store as snapshots, and restores them. Each is a chain of git bundles."""

from collections.abc import Iterable
from dataclasses import dataclass

from pipeline.sandbox.process import MB
from pipeline.workspace import WorkspaceError
from pipeline.workspace.clone import Clone
from pipeline.workspace.scope import Scope
from storage import blobs
from storage.dockets import EDICTS
from storage.records.work import Snapshot
from storage.store import Tx

SMALL = 256 * 1024
"""A bundle under this size is folded into the next one. A larger one is stored once, and stays."""
LONG_CHAIN = 6
"""From this length on, the small bundles of other workspaces are folded in too."""


@dataclass(frozen=True)
class ChainLink:
    blob: str
    tip: str
    size: int


class History:
    def __init__(self, scope: Scope, clone: Clone, start: Snapshot | None) -> None:
        self._scope = scope
        self._clone = clone
        self._base = start.base if start else None
        self._saved = start
        self._known: dict[str, ChainLink] = {}
        self._made: set[str] = set()
        """Stored by this workspace, and so ours to delete."""
        self._inherited: list[ChainLink] = []
        self._anchor: str | None = None
        """The last commit that others may have built on, and that is never squashed."""
        self._chain: list[ChainLink] = []
        if start:
            self.fetch([start])
            clone.check_out(start.commit)
            self._settle(start.bundles)

    def fetch(self, snapshots: Iterable[Snapshot]) -> None:
        for blob in (blob for snapshot in snapshots for blob in snapshot.bundles):
            if blob not in self._known:
                data = blobs.get(self._scope.store, blob)
                bundle = Bundle.parse(data)
                self._clone.receive(bundle.pack)
                self._known[blob] = ChainLink(blob, bundle.tip, len(data))

    def merge(self, other: Snapshot, message: str) -> list[str]:
        ours = self.save("Checkpoint")
        self.fetch([other])
        conflicts = self._clone.merge(other.commit, message)
        self._made.clear()
        if self._clone.head == other.commit:
            self._saved = other
            self._settle(other.bundles)
        elif self._clone.head != ours.commit:
            self._settle([*ours.bundles, *other.bundles])
        return conflicts

    def save(self, message: str) -> Snapshot:
        self._clone.commit(message)
        if self._saved and self._saved.commit == self._clone.head:
            return self._saved
        return self._store(*self._bundle(message))

    def _settle(self, bundles: list[str]) -> None:
        self._inherited = self._chain = [self._known[blob] for blob in dict.fromkeys(bundles)]
        self._anchor = self._clone.head

    def _bundle(self, message: str) -> tuple[list[ChainLink], bytes | None]:
        """The links to keep, and the bundle that leads from them to the clone's head."""
        kept, folded = list(self._chain), 0
        long = len(kept) >= LONG_CHAIN
        while kept and (long or kept[-1] not in self._inherited) and folded + kept[-1].size < SMALL:
            folded += kept.pop().size
        data = self._after(kept)
        limit = self._scope.settings.limits.bundle_mb
        if len(data or b"") + sum(link.size for link in kept if link not in self._inherited) > limit * MB:
            # Files that were since deleted or replaced may be all that is too large.
            self._clone.squash(self._anchor, message)
            kept = self._chain = [link for link in self._chain if link in self._inherited]
            data = self._after(kept)
        if len(data or b"") > limit * MB:
            raise WorkspaceError(
                f"The work cannot be saved: its changes are over the limit of {limit:g} MB. The largest "
                f"files are {', '.join(self._clone.largest(5))}. Delete some, or list them in .gitignore."
            )
        return kept, data

    def _after(self, links: list[ChainLink]) -> bytes | None:
        held = [*(link.tip for link in links), *([self._base] if self._base else [])]
        return None if self._clone.head in held else self._clone.bundle(held)

    def _store(self, kept: list[ChainLink], data: bytes | None) -> Snapshot:
        head, edict = self._clone.head, self._scope.edict
        assert head and edict
        scope = blobs.work_scope(edict)
        needed = {link.blob for link in kept} | set(self._saved.bundles if self._saved else [])

        def write(tx: Tx) -> tuple[list[ChainLink], set[str]]:
            record = tx.read(EDICTS.key(edict)) or b""
            stale = {blob for blob in self._made - needed if blob.encode() not in record}
            for blob in stale:
                blobs.drop(tx, scope, blob)
            new = [ChainLink(blobs.put(tx, data, scope), head, len(data))] if data else []
            return new, stale

        new, stale = self._scope.store.transact(write)
        self._inherited = [link for link in kept if link in self._inherited]
        self._chain = kept + new
        self._known = {blob: link for blob, link in self._known.items() if blob not in stale}
        self._known |= {link.blob: link for link in self._chain}
        self._made = (self._made - stale) | {link.blob for link in new}
        self._saved = Snapshot(commit=head, base=self._base, bundles=[link.blob for link in self._chain])
        return self._saved


@dataclass(frozen=True)
class Bundle:
    tip: str
    pack: bytes

    @classmethod
    def parse(cls, data: bytes) -> "Bundle":
        """A bundle of ours has one ref, on the last line of its header."""
        header, _, pack = data.partition(b"\n\n")
        return cls(header.rpartition(b"\n")[2].split()[0].decode(), pack)
