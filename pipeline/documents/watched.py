"""Reads what a watch compares from run to run: the visible text of a page, and the items of a feed."""

import re
from html import unescape
from io import BytesIO

from config.decoding import decode
from pipeline.documents.pages import Unreadable

FEED_ITEMS = 1_000
ITEM_CHARS = 400
UNSEEN = "//script|//style|//noscript|//template|//svg|//nav|//footer"
BLOCKS = {"p", "div", "li", "tr", "br", "dt", "dd", "pre", "title", "h1", "h2", "h3", "h4", "button"}
BREAK = "\u2029"


def visible(data: bytes, charset: str | None) -> str:
    """A line for each block. Unlike the main text, it keeps a price or a "sold out" that stands apart."""
    from trafilatura import load_html

    tree = load_html(f"<html><body>{decode(data, charset).text}</body></html>")
    if tree is None:
        raise Unreadable("is not a web page that can be read.")
    for element in tree.xpath(UNSEEN):
        element.drop_tree()
    for element in tree.iter():
        edge = BREAK if element.tag in BLOCKS else " " if element.tag in ("td", "th") else ""
        if edge:
            element.text, element.tail = edge + (element.text or ""), edge + (element.tail or "")
    lines = [line for block in tree.text_content().split(BREAK) if (line := " ".join(block.split()))]
    if not lines:
        raise Unreadable("has no readable text. It may need JavaScript.")
    return "\n".join(lines)


def feed(data: bytes, charset: str | None) -> list[tuple[str, str]]:
    """Each item of an RSS or Atom feed, newest first: its id, and its title, date, link and summary."""
    import feedparser

    headers = {"content-type": f"application/xml; charset={charset}" if charset else "application/xml"}
    parsed = feedparser.parse(BytesIO(data), response_headers=headers, sanitize_html=False)
    entries = [each for each in parsed.entries if each.get("title") or each.get("summary")]
    if not entries and (parsed.bozo or not parsed.get("version")):
        raise Unreadable("is a broken feed: it is not valid RSS or Atom.")
    entries.sort(
        key=lambda each: each.get("published_parsed") or each.get("updated_parsed") or (), reverse=True
    )
    items = []
    for entry in entries[:FEED_ITEMS]:
        title, summary = (_without_tags(entry.get(name, ""))[:ITEM_CHARS] for name in ("title", "summary"))
        # Atom requires only the time of the last update.
        link, date = (
            entry.get("link", "")[:ITEM_CHARS],
            (entry.get("published") or entry.get("updated", ""))[:40],
        )
        id = entry.get("id") or f"{link} {title or summary}"
        items.append((id, "\n".join(filter(None, [title, date, link, summary]))))
    return items


def _without_tags(markup: str) -> str:
    return " ".join(unescape(re.sub(r"</?[A-Za-z][^<>]*>", " ", markup)).split())
