"""Finds and masks secrets. A key in a known format is a certain hit, so each format must be distinctive.

Other strings that may be credentials are found by detect-secrets' plugins. They are called directly: its scan
would obey allowlist comments, and try candidates on the network.
"""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from config.words import Words
from pipeline.scanners.changes import Change, Hit, Line

PEM_START = r"-----BEGIN (?:[A-Z0-9]+ ){0,2}PRIVATE KEY(?: BLOCK)?-----"
# A header alone is no key: code that parses keys has one. The body may follow quotes, escapes or PEM headers.
PEM_GAP = r"""(?:\\[rn]|[\s"'+,\\]|(?:Proc-Type|DEK-Info|Version|Comment):[^\n]{0,100}+){0,200}+"""
# Each begins with fixed text, which a search skips to quickly.
FORMATS = [
    (kind, re.compile(pattern, re.ASCII))
    for kind, pattern in (
        ("PEM", PEM_START + PEM_GAP + r"[A-Za-z0-9+/]{16}[A-Za-z0-9+/=\s\\]*"),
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
# Lines with nothing like this are not worth the plugins' time, nor the library's import.
WORTH_A_LOOK = re.compile(r"key|pass|pwd|secret|token|://\S+@|[\w+/=-]{20}", re.IGNORECASE)
DIGEST = re.compile(
    r"sha\d*\b|sha\d+|md5|hash|digest|checksum|integrity|commit|\brev\b|revision|etag", re.IGNORECASE
)
PLACEHOLDER = re.compile(
    r"your|example|placeholder|change.?me|xxx|\*\*\*|\.\.\.|\$\{|\{\{|^true$|^false$", re.IGNORECASE
)
# Its private key plugin fires on a header alone, and a public address is no secret.
UNUSED = ("Private Key", "Public IP (ipv4)")


def known_keys(change: Change, words: Words) -> Iterator[Hit]:
    for kind, pattern in FORMATS:
        line, position = 1, 0
        for match in filter(_is_key, pattern.finditer(change.text)):
            line += change.text.count("\n", position, match.start())
            position = match.start()
            if change.adds(line, line + match[0].rstrip().count("\n")):
                yield Hit("R03", change.path, line, words.line("red_line.known_key", kind=kind))


def mask(text: str) -> str:
    """The text with each key in a known format cut to its first characters."""
    for _, pattern in FORMATS:
        text = pattern.sub(
            lambda match: match[0][:SHOWN_CHARS] + "…[masked]" if _is_key(match) else match[0], text
        )
    return text


def _is_key(match: re.Match[str]) -> bool:
    return not MID_WORD.match(match.string, match.start())


def credentials(change: Change, lines: list[Line], words: Words) -> Iterator[Hit]:
    candidates = [(number, line) for number, line in lines if WORTH_A_LOOK.search(line)]
    if not candidates:
        return
    from detect_secrets.filters import heuristic

    if heuristic.is_lock_file(change.name):
        return
    for number, line in candidates:
        for plugin in _plugins():
            if any(_is_credible(secret, line, plugin) for secret in _candidates(plugin, change, line)):
                rule = "R03" if hasattr(plugin, "entropy_limit") else "R02"
                yield Hit(
                    rule, change.path, number, words.line("red_line.credential", kind=plugin.secret_type)
                )
                break


@cache
def _plugins() -> list[Any]:
    from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class

    plugins = get_mapping_from_secret_type_to_class()
    return [plugin() for kind, plugin in sorted(plugins.items()) if kind not in UNUSED]


def _candidates(plugin: Any, change: Change, line: str) -> Iterator[str]:
    from detect_secrets.plugins import keyword
    from detect_secrets.util.filetype import determine_file_type

    if isinstance(plugin, keyword.KeywordDetector):
        yield from plugin.analyze_string(
            line, keyword.REGEX_BY_FILETYPE.get(determine_file_type(change.name))
        )
    else:
        yield from plugin.analyze_string(line)


def _is_credible(secret: str, line: str, plugin: Any) -> bool:
    from detect_secrets.filters import heuristic

    if not secret or PLACEHOLDER.search(secret):
        return False
    if hasattr(plugin, "entropy_limit") and (
        DIGEST.search(line) or plugin.calculate_shannon_entropy(secret) <= plugin.entropy_limit
    ):
        return False
    return not (
        heuristic.is_sequential_string(secret)
        or heuristic.is_templated_secret(secret)
        or heuristic.is_prefixed_with_dollar_sign(secret)
        or heuristic.is_not_alphanumeric_string(secret)
        or heuristic.is_likely_id_string(secret, line, plugin)
        or (plugin.secret_type == "Secret Keyword" and heuristic.is_indirect_reference(line))
    )
