"""Git bundles, as the store holds them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Bundle:
    tip: str
    pack: bytes

    @classmethod
    def parse(cls, data: bytes) -> "Bundle":
        """A bundle of ours has one ref, on the last line of its header."""
        header, _, pack = data.partition(b"\n\n")
        return cls(header.rpartition(b"\n")[2].split()[0].decode(), pack)
