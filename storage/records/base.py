from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    # Each process uses a few of the records, so building them all on import would slow every start.
    model_config = ConfigDict(defer_build=True)


class Stored(Record):
    """A record with a key of its own."""

    version: int = 1
