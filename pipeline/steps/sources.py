"""The code step of a watch: it downloads each address, and reads a page's text or a feed's items."""

import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from hashlib import sha256

from config.decoding import decode
from pipeline.engine.attempt import Attempt
from pipeline.research import ResearchError
from pipeline.research.download import Download, download, is_text
from pipeline.rules.events import FeedRead, PageRead, Reading, SourcesRead, Unchanged, Unreadable
from pipeline.workspace import WorkspaceError
from pipeline.workspace.document_reader import DocumentReader, Source
from storage.records.docket import Watch

AT_ONCE = 5
PAGE_CHARS = 100_000

_FEED = re.compile(rb"<(rss|feed|rdf:RDF)[\s>]")
_PAGE = re.compile(rb"<(!doctype html|html)", re.IGNORECASE)


def read_sources(attempt: Attempt) -> SourcesRead:
    watch = attempt.docket
    assert isinstance(watch, Watch)
    digests = [source.digest for source in watch.sources.values()]
    with ThreadPoolExecutor(AT_ONCE) as pool:
        readings = pool.map(partial(_read, attempt), watch.sources, digests)
        return SourcesRead(dict(zip(watch.sources, readings, strict=True)))


def _read(attempt: Attempt, url: str, last_digest: str) -> Reading:
    try:
        found = download(attempt.settings, url, attempt.stop)
        if not found.whole:
            return Unreadable(attempt.words.line("watch.too_large", url=url, mb=len(found.data) / 1e6))
        digest = sha256(found.data).hexdigest()
        if digest == last_digest:
            return Unchanged()
        reader = DocumentReader(attempt.settings, attempt.stop)
        if _is_feed(found):
            items = reader.feed_items(Source(url, found.data), found.charset)
            return FeedRead(digest, {sha256(id.encode()).hexdigest()[:12]: text for id, text in items})
        text = _text(reader, found, digest)
    except (ResearchError, WorkspaceError) as error:
        return Unreadable(str(error))
    return PageRead(digest, text[:PAGE_CHARS], whole=len(text) <= PAGE_CHARS)


def _is_feed(found: Download) -> bool:
    """Many servers give a feed the type of plain XML, or of a page."""
    start = found.data[:2_000]
    declared = found.media_type.endswith(("rss+xml", "atom+xml"))
    return declared or bool(_FEED.search(start) and not _PAGE.search(start))


def _text(reader: DocumentReader, found: Download, digest: str) -> str:
    source = Source(found.url, found.data)
    if "html" in found.media_type:
        return reader.visible_text(source, found.charset)
    if is_text(found.media_type):
        text = decode(found.data, found.charset).text
        # JSON often comes on one line, where any change would be a change of the whole.
        return re.sub(r',\s*(?=["{])', ",\n", text) if found.media_type.endswith("json") else text
    parts = reader.read(source, chars=2 * PAGE_CHARS, sees=False).parts
    return "\n".join(part if isinstance(part, str) else f"[A picture, SHA-256 {digest}]" for part in parts)
