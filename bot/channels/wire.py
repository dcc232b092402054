"""What the channels that read a WebSocket have in common."""

import json
from typing import Any

from pydantic import SecretStr

from bot.channels.protocol import BadCredentials


def loads(raw: str | bytes) -> Any:
    """Parse JSON, replacing the half emoji that an app leaves when it cuts a text, which cannot be stored."""
    return json.loads(json.dumps(json.loads(raw), ensure_ascii=False).encode(errors="replace"))


def http_proxy(proxy: SecretStr | None, setting: str) -> str | None:
    address = proxy.get_secret_value() if proxy else None
    if address and not address.startswith("http://"):
        raise BadCredentials(f"{setting} must be an HTTP proxy, such as http://127.0.0.1:7890.")
    return address or None
