"""The bridge's refusals, by remedy. Nearly all are HTTP 400, so only their words tell them apart."""

import re

from bot.channels.protocol import BadCredentials, ChannelError, Refused, Unavailable

# To signal-cli "User N" is the account, and "The user N" a recipient.
NO_ACCOUNT = re.compile(
    r"account does not exist|(?<!the )user \S+ is not registered|authorization failed", re.I
)
LASTING = re.compile(
    r"unregistered|not registered|untrusted|identity.failure|invalid (identifier|group|phone|number|user)"
    r"|not a member|group not found|too large|exceeds",
    re.I,
)
PASSING = re.compile(
    r"rate.?limit|network|connect|time.?out|timed out|socket|host|pipe|\bEOF|IOException", re.I
)


class Unexplained(Unavailable):
    """The bridge did not say enough to tell whether trying again can help."""


def error_for(status: int, text: str) -> ChannelError:
    said = f"The Signal bridge answered {status}: {text.strip()[:300].rstrip('.')}."
    if status in (401, 403):
        return BadCredentials(f"{said} Check signal.base_url.")
    if NO_ACCOUNT.search(text):
        return BadCredentials(f"{said} Check signal.number, or link the account to the bridge again.")
    if status in (404, 413) or LASTING.search(text):
        return Refused(said)
    if status == 429 or status >= 500 or PASSING.search(text):
        return Unavailable(said)
    return Unexplained(said)
