"""The lines of a backup file: a header, then entries for each Redis key and each stored file."""

import re
from typing import Literal, Self

from pydantic import ConfigDict, model_validator

from storage.records.base import PREFIX, Record

FILE_NAME = re.compile(r"[0-9a-f]{64}-[0-9a-f]+")


class BackupHeader(Record):
    backup_of: Literal["sansheng"]
    format: int
    keys: int
    """The number of entries."""


class BackupEntry(Record):
    """A key or a file, or a piece of one. A hash's values alternate field and value; a sorted set's, member
    and score."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    key: str
    kind: Literal["string", "list", "set", "hash", "zset", "file"]
    expires_at_ms: int
    values: list[bytes]

    @model_validator(mode="after")
    def _can_be_written(self) -> Self:
        # Redis would commit the rest of a transaction around a command that it refuses.
        odd = len(self.values) % 2 and self.kind in ("hash", "zset")
        named = FILE_NAME.fullmatch(self.key) if self.kind == "file" else self.key.startswith(PREFIX)
        if odd or not self.values or not named:
            raise ValueError(f"{self.key} is malformed")
        if self.kind == "zset":
            for score in self.values[1::2]:
                float(score)
        return self
