"""Finds keys in known formats, and masks them wherever text is shown: chats, reports, memorials, the board.

A match is a certain hit for the red lines too, so each format must be distinctive.
"""

import re
from typing import Annotated

from pydantic import AfterValidator

PEM_START = r"-----BEGIN (?:[A-Z0-9]+ ){0,2}PRIVATE KEY(?: BLOCK)?-----"
# A header alone is no key: code that parses keys has one. The body may follow quotes, escapes or PEM headers.
PEM_GAP = r"""(?:\\[rn]|[\s"'+,\\]|(?:Proc-Type|DEK-Info|Version|Comment):[^\n]{0,100}+){0,200}+"""
# Its lines are long, but for the last. So the words after a key that was cut short are not taken for it.
PEM_BREAK = r"""(?:\\[rn]|[\s"'+,\\]){1,200}+"""
PEM_LINE = r"[A-Za-z0-9+/]{16}[A-Za-z0-9+/=]*+"
PEM_LAST = rf"[A-Za-z0-9+/=]{{1,20}}+(?:(?<==)|(?={PEM_BREAK}(?:-----END|=\w)))"
# Each begins with fixed text, which a search skips to quickly.
FORMATS = [
    (kind, re.compile(pattern, re.ASCII))
    for kind, pattern in (
        ("PEM", f"{PEM_START}{PEM_GAP}{PEM_LINE}(?:{PEM_BREAK}(?:{PEM_LINE}|{PEM_LAST}))*+"),
        ("AWS", r"A[KS]IA[A-Z0-9]{16}\b"),
        ("Alibaba Cloud", r"LTAI[A-Za-z0-9]{12,20}\b"),
        ("Tencent Cloud", r"AKID[A-Za-z0-9]{32}\b"),
        ("Azure", r"AccountKey=[A-Za-z0-9+/]{86}=="),
        ("Google", r"AIza[\w-]{35}(?![\w-])"),
        ("Google", r"GOCSPX-[\w-]{28}"),
        ("GitHub", r"gh[pousr]_[A-Za-z0-9]{36,}"),
        ("GitHub", r"github_pat_\w{60,}"),
        ("GitLab", r"glpat-[\w-]{20,}"),
        ("Anthropic", r"sk-ant-[\w-]{24,}"),
        ("OpenAI", r"sk-(?:(?:proj|svcacct|admin)-[\w-]{40,}|[A-Za-z0-9]{32,}\b)"),
        ("Hugging Face", r"hf_[A-Za-z0-9]{34}\b"),
        ("Stripe", r"sk_live_[A-Za-z0-9]{20,}"),
        ("Stripe", r"rk_live_[A-Za-z0-9]{20,}"),
        ("Slack", r"xox[abeprs]-\d{6,}-[A-Za-z0-9-]{10,}"),
        ("Slack", r"hooks\.slack\.com/services/T\w{8,}/B\w{8,}/\w{20,}"),
        ("Telegram", r":AA(?<=\d{8}:AA)[\w-]{33}(?![\w-])"),
        ("SendGrid", r"SG\.[\w-]{22}\.[\w-]{43}"),
        ("npm", r"npm_[A-Za-z0-9]{36}\b"),
        ("PyPI", r"pypi-AgE[\w-]{50,}"),
    )
]
# A key starts a word, or long base64 would hold one by chance. An escaped newline ends a word too.
MID_WORD = re.compile(r"(?<=[A-Za-z0-9])(?<!\\n)\w")
SHOWN_CHARS = 6
# Every format holds such a run, and most text does not.
LONG_RUN = re.compile(r"[\w+/-]{16}", re.ASCII)


def mask(text: str) -> str:
    """The text with each key cut to its first characters. Mask before shortening: half a key is not found."""
    if not LONG_RUN.search(text):
        return text
    for _, pattern in FORMATS:
        text = pattern.sub(
            lambda match: match[0][:SHOWN_CHARS] + "…[masked]" if is_key(match) else match[0], text
        )
    return text


def is_key(match: re.Match[str]) -> bool:
    return not MID_WORD.match(match.string, match.start())


Masked = Annotated[str, AfterValidator(mask)]
"""A field that is only ever shown. It is masked when its record is made, and when an older one is read."""
