"""The backend for a bucket of any S3 service."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import IO, Any, cast

from config.settings import S3Settings
from config.words import Translatable
from storage.errors import FilesUnavailable

MISSING = ("NoSuchKey", "404", "InvalidRange")


class Bucket:
    def __init__(self, settings: S3Settings) -> None:
        self._settings = settings
        self._prefix = f"{settings.prefix.strip('/')}/".lstrip("/")
        # Without the address: hosts may reach one service by different ones.
        self.place = f"s3://{settings.bucket}/{self._prefix}"

    def write(self, name: str, content: IO[bytes]) -> None:
        with self._client(absent=()) as client:
            client.put_object(**self._object(name), Body=content)

    def read(self, name: str, offset: int, length: int) -> bytes:
        with self._client() as client:
            found = client.get_object(**self._object(name), Range=f"bytes={offset}-{offset + length - 1}")
            return cast(bytes, found["Body"].read())
        return b""

    def size(self, name: str) -> int | None:
        with self._client() as client:
            return int(client.head_object(**self._object(name))["ContentLength"])
        return None

    def delete(self, name: str) -> None:
        with self._client() as client:
            client.delete_object(**self._object(name))

    def _object(self, name: str) -> dict[str, str]:
        return {"Bucket": self._settings.bucket, "Key": self._prefix + name}

    @contextmanager
    def _client(self, absent: tuple[str, ...] = MISSING) -> Iterator[Any]:
        """An error with one of the `absent` codes just ends the block."""
        from botocore.exceptions import BotoCoreError, ClientError

        try:
            yield _connect(self._settings, os.getpid())
        except (BotoCoreError, ClientError, ValueError) as error:
            if not (isinstance(error, ClientError) and error.response["Error"].get("Code") in absent):
                raise FilesUnavailable(
                    Translatable(
                        "store.bucket_unusable", bucket=self._settings.bucket, cause=str(error).rstrip(".")
                    )
                ) from error


@cache
def _connect(settings: S3Settings, pid: int) -> Any:
    """One client for each process, since a forked one must not share its parent's connections."""
    import boto3
    from botocore.config import Config

    return boto3.Session().client(
        "s3",
        endpoint_url=settings.url,
        region_name=settings.region,
        aws_access_key_id=settings.access_key.get_secret_value(),
        aws_secret_access_key=settings.secret_key.get_secret_value(),
        config=Config(
            connect_timeout=10,
            read_timeout=15,
            retries={"mode": "standard", "total_max_attempts": 2},
            s3={"addressing_style": settings.addressing},
            # Many services other than Amazon's refuse the newer checksums. Every read checks its digest.
            request_checksum_calculation="when_required",
            response_checksum_validation="when_required",
        ),
    )
