"""Git bundles in the store."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

from pipeline.workshop.errors import WorkshopError
from storage import blobs
from storage.records.work import Snapshot
from storage.store import Reader


@dataclass(frozen=True)
class Bundle:
    tip: str
    pack: bytes

    @classmethod
    def parse(cls, data: bytes) -> "Bundle":
        """A bundle of ours has one ref, on the last line of its header."""
        header, _, pack = data.partition(b"\n\n")
        return cls(header.rpartition(b"\n")[2].split()[0].decode(), pack)


def fetch_into(reader: Reader, snapshot: Snapshot, git_dir: Path) -> None:
    """On the host, add a snapshot's objects to a trusted repository that has its base. Sets no ref."""
    for blob in snapshot.bundles:
        done = subprocess.run(
            ["git", f"--git-dir={git_dir}", "index-pack", "--stdin", "--fix-thin", "--strict"],
            input=Bundle.parse(blobs.get(reader, blob)).pack,
            capture_output=True,
        )
        if done.returncode:
            raise WorkshopError(f"git refused the work: {done.stderr.decode(errors='replace').strip()}")
