"""Records the addresses that a docket has found or fetched, and what kind of data it has read.

From these it tells whether a fetch needs approval, whether a lasting note may be kept, and which cited pages
nobody read.
"""

import re
from collections.abc import Iterable
from typing import Literal

from pipeline.research.addresses import citations, links, mentioned, plain
from storage.records.edict import Edict
from storage.store import Reader, Tx, key

# A chat's desk never closes, so its trail is forgotten a day after the last use.
DESK_TRAIL_S = 86_400
PRIVATE = "private"
WRITINGS = (".md", ".markdown", ".txt")
"""The files whose links may be citations."""
MANUALS = re.compile(r"readme|changelog|changes|contributing|install|licen[cs]e|requirements", re.I)
RESEARCH = re.compile(
    r"research|compar|survey|investigat|find out|look up|summari[sz]|cite|sources"
    r"|调研|研究|比较|对比|查|总结",
    re.I,
)
SOURCES = re.compile(
    r"\b(sources?|references|bibliography)\W*(:|$)|according to|来源|参考(资料|文献)|出处", re.I | re.M
)


def note_private(tx: Tx, docket: str) -> None:
    """Record that a project or an attachment has been read, which a made-up URL could now leak."""
    _add(tx, docket, [PRIVATE])


def note_material(tx: Tx, docket: str, conversation: str) -> None:
    """Record that the conversation holds untrusted text, which may be a prompt injection."""
    _add(tx, docket, [f"material {conversation}"])


def holds_material(reader: Reader, docket: str, conversation: str) -> bool:
    return f"material {conversation}" in _read(reader, docket)


def note_sources(tx: Tx, step: str, sources: list[str]) -> None:
    """Record the sources that a step has read from the history, latest call first, for its reply to cite."""
    earlier = recalled_sources(tx, step)
    tx.set(key("sources", step), " ".join(dict.fromkeys([*sources, *earlier])).encode(), DESK_TRAIL_S)


def recalled_sources(reader: Reader, step: str) -> list[str]:
    return (reader.read(key("sources", step)) or b"").decode().split()


def note(tx: Tx, docket: str, how: Literal["found", "fetched"], urls: Iterable[str]) -> None:
    _add(tx, docket, [f"{how} {plain(url)}" for url in urls])


def needs_approval(reader: Reader, docket: str, url: str, emperors_words: str) -> bool:
    return PRIVATE in _read(reader, docket) and not is_given(reader, docket, url, emperors_words)


def is_given(reader: Reader, docket: str, url: str, text: str) -> bool:
    """Whether the address is in the text, came from a search or was fetched before. No model made it up."""
    trail, address = _read(reader, docket), plain(url)
    return f"found {address}" in trail or f"fetched {address}" in trail or address in mentioned(text)


def is_research(reader: Reader, edict: Edict, path: str, text: str) -> bool:
    """Whether the links in a file that the edict wrote are citations."""
    if MANUALS.match(path.rpartition("/")[2]):
        return False
    used_the_web = any(mark.startswith(("found ", "fetched ")) for mark in _read(reader, edict.key))
    asked = RESEARCH.search("\n".join([edict.title, edict.request, *edict.instructions]))
    return used_the_web or bool(SOURCES.search(text)) or (bool(asked) and not edict.project)


def unfetched(reader: Reader, docket: str, text: str, before: str = "") -> list[str]:
    """The pages that the text cites, that it did not link to `before`, and that nobody fetched."""
    old = set(links(before))
    new = [link for link in citations(text) if link not in old]
    trail = _read(reader, docket) if new else set()
    return [link for link in new if not any(f"fetched {form}" in trail for form in _forms(link))]


def drop(tx: Tx, docket: str) -> None:
    tx.unset(key("trail", docket))


def _forms(link: str) -> set[str]:
    """Chinese prose may follow an address with no space between."""
    ascii_part = link[: next((at for at, char in enumerate(link) if not char.isascii()), len(link))]
    return {plain(link)} | (set() if ascii_part.endswith(("/", "=")) else {plain(ascii_part)})


def _read(reader: Reader, docket: str) -> set[str]:
    return set(reader.members(key("trail", docket)))


def _add(tx: Tx, docket: str, marks: list[str]) -> None:
    if marks:
        tx.write(lambda pipe: pipe.sadd(key("trail", docket), *marks))
        if not docket.startswith("e"):
            tx.write(lambda pipe: pipe.expire(key("trail", docket), DESK_TRAIL_S))
