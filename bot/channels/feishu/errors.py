"""Feishu's error codes, by remedy."""

from collections.abc import Mapping

from bot.channels.protocol import BadCredentials, ChannelError, MarkupRefused, Refused, TooLarge, Unavailable

STALE_TOKEN = {99991661, 99991663, 99991664, 99991665, 99991668}
RATE_LIMITED = {99991400, 230020}
QUOTA_USED = 99991403
PASSING = {1, 2200, 55001, 230049, 1000040343}
NO_SCOPE = {99991672, 230027}
NO_BOT = {11205, 230006}
BAD_CONTENT = {230001, 230099}
TOO_LARGE = {234006, 234037}
WITHDRAWN = {230011, 231003}
# Its code is also that of a bad card, but this passes once the click has been answered.
CARD_LOCKED = "card action is lock"

WRONG_CREDENTIALS = (
    "Check feishu.app_id and feishu.app_secret against the console's Credentials page. "
    'A Lark app also needs feishu.base_url = "https://open.larksuite.com".'
)


class StaleToken(Unavailable):
    """A new token may help."""


class Withdrawn(Refused):
    """The message that was to be answered or changed is gone."""


class NoScope(Refused):
    """The app lacks a permission."""


class NotFromFeishu(Refused):
    """Something in between, such as a proxy, has refused the request."""


def error_for(status: int, code: int, text: str, headers: Mapping[str, str]) -> ChannelError:
    said = f"Feishu answered {code}: {text.rstrip('.')}."
    if status == 429 or code in RATE_LIMITED or CARD_LOCKED in text:
        reset = {name.lower(): value for name, value in headers.items()}.get("x-ogw-ratelimit-reset", "")
        return Unavailable(said, float(reset) if reset.isdecimal() else None)
    if code == QUOTA_USED:
        return Unavailable(f"{said} The tenant's monthly quota of API calls is used up.")
    if code in NO_SCOPE:
        return NoScope(f"{said} Add the scope under Permissions & Scopes, and publish a new version.")
    if code in NO_BOT:
        return BadCredentials(
            f"{said} Add the Bot feature to the app of feishu.app_id, and publish a version."
        )
    remedies: list[tuple[set[int], type[ChannelError]]] = [
        (STALE_TOKEN, StaleToken),
        (PASSING, Unavailable),
        (BAD_CONTENT, MarkupRefused),
        (TOO_LARGE, TooLarge),
        (WITHDRAWN, Withdrawn),
    ]
    otherwise = Unavailable if status >= 500 else Refused
    return next((error for codes, error in remedies if code in codes), otherwise)(said)
