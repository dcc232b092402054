"""Helpers that the channels share: parsing a platform's JSON safely, and checking a proxy setting."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pydantic import SecretStr, ValidationError

from bot.channels.protocol import BadCredentials
from config.text import clean
from config.words import Translatable

Json = dict[str, Any]


class Malformed(Exception):
    """An update is of an unknown kind, or lacks something. The message quotes none of its content."""


@contextmanager
def strictly() -> Iterator[None]:
    """Around the parsing of an update: whatever goes wrong with its shape is `Malformed`."""
    try:
        yield
    except ValidationError as error:
        field = ".".join(map(str, error.errors()[0]["loc"]))
        raise Malformed(f"malformed update ({field or 'not an object'})") from error
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise Malformed(f"malformed update ({type(error).__name__})") from error


def loads(raw: str | bytes) -> Any:
    """Parse JSON, replacing the half emoji that an app leaves when it cuts a text, which cannot be stored."""
    return json.loads(clean(json.dumps(json.loads(raw), ensure_ascii=False)))


def http_proxy(proxy: SecretStr | None, setting: str) -> str | None:
    address = proxy.get_secret_value() if proxy else None
    if address and not address.startswith("http://"):
        raise BadCredentials(Translatable("channel_error.http_proxy", setting=setting))
    return address or None
