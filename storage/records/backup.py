"""The lines of a backup file: a header, then one entry for each Redis key."""

from typing import Literal, Self

from pydantic import ConfigDict, model_validator

from storage.records.base import PREFIX, Record


class BackupHeader(Record):
    backup_of: Literal["sansheng"]
    format: int
    keys: int


class BackupEntry(Record):
    """A hash's values alternate field and value; a sorted set's, member and score."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    key: str
    kind: Literal["string", "list", "set", "hash", "zset"]
    expires_at_ms: int
    values: list[bytes]

    @model_validator(mode="after")
    def _can_be_written(self) -> Self:
        # Redis would commit the rest of a transaction around a command that it refuses.
        odd = len(self.values) % 2 and self.kind in ("hash", "zset")
        if odd or not self.values or not self.key.startswith(PREFIX):
            raise ValueError(f"{self.key} is malformed")
        if self.kind == "zset":
            for score in self.values[1::2]:
                float(score)
        return self
