"""The base classes of every stored type, and the prefix of their keys."""

from pydantic import BaseModel, ConfigDict

PREFIX = "sansheng:"
"""The start of every key that Sansheng owns."""


class Record(BaseModel):
    # Each process uses a few of the records, so building them all on import would slow every start.
    # An alias is a field's name in the store, where it differs from its name in the code.
    model_config = ConfigDict(defer_build=True, validate_by_name=True, serialize_by_alias=True)


class Stored(Record):
    """A record with a key of its own."""

    version: int = 1


def build_validators() -> None:
    """Build now those of every record imported so far, so that forked processes share them."""
    records: list[type[Record]] = [Record]
    for record in records:
        record.model_rebuild()
        records += record.__subclasses__()
