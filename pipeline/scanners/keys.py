"""Finds secrets in a change. A key in a known format is a certain hit.

Other strings that may be credentials are found by detect-secrets' plugins. They are called directly: its scan
would obey allowlist comments, and try candidates on the network.
"""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from config.masking import FORMATS, is_key
from config.words import Words
from pipeline.scanners.changes import Change, Hit, Line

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
        for match in filter(is_key, pattern.finditer(change.text)):
            line += change.text.count("\n", position, match.start())
            position = match.start()
            if change.adds(line, line + match[0].rstrip().count("\n")):
                yield Hit("R03", change.path, line, words.line("red_line.known_key", kind=kind))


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
