"""What the `web_search` and `fetch_url` tools do: ask leave, go to the web, and word what was found."""

import time

from config.decoding import decode
from config.prompting import material
from pipeline import abort
from pipeline.agents import meter
from pipeline.agents.tools.protocol import Content, PhaseName, ToolError, ToolResult
from pipeline.agents.tools.reading import as_material
from pipeline.engine.attempt import Attempt
from pipeline.model.protocol import Message, ModelError, ModelRequest, TextPart
from pipeline.research import ResearchError, trail
from pipeline.research.addresses import links
from pipeline.research.download import Download, download, is_text
from pipeline.research.search import SearchResult, ask_service
from pipeline.rules.events import NeedsApproval, OverBudget
from pipeline.workspace import WorkspaceError
from pipeline.workspace.document_reader import DocumentReader, Source
from storage.records.docket import Desk, Permission, Watch
from storage.records.edict import Edict
from storage.records.tasks import JudgeNews, LookInto

SEARCH_S = 25
QUERY_CHARS = 400
URL_CHARS = 2_000
# Room within `limits.output_chars` for the address and the notes around a page's text.
TEXT_SHARE = 0.8


def web_search(attempt: Attempt, query: str, phase: PhaseName) -> ToolResult | OverBudget:
    """Raises `ToolError`."""
    query = query.strip()
    if not 0 < len(query) <= QUERY_CHARS:
        raise ToolError(f"A query has from 1 to {QUERY_CHARS} characters.")
    search, deadline = attempt.settings.search, time.monotonic() + SEARCH_S
    if search.provider == "none":
        raise ToolError("No search is set up. The owner can set search.provider in config.toml.")
    hits: list[SearchResult] | OverBudget | None
    if search.provider == "model":
        hits = _by_model(attempt, query, phase, deadline)
    else:
        try:
            hits = abort.complete(ask_service(search, query), deadline, attempt.stop)
        except ResearchError as error:
            raise ToolError(str(error)) from error
    meter.raise_if_stopped(attempt)
    if hits is None:
        raise ToolError(f"The search gave no answer in {SEARCH_S} seconds.")
    if isinstance(hits, OverBudget):
        return hits
    if not hits:
        return ToolResult("Nothing was found. Try other words.")
    listing = "\n\n".join(f"{hit.title}\n{hit.url}\n{hit.snippet}".strip() for hit in hits)
    urls = [hit.url for hit in hits]
    return ToolResult(
        f"{material(listing, 'web search')}\nFetch a page before you rely on it or cite it.",
        effects=lambda tx: trail.note(tx, attempt.docket.key, "found", urls),
    )


def _by_model(
    attempt: Attempt, query: str, phase: PhaseName, deadline: float
) -> list[SearchResult] | OverBudget:
    """A call of its own, so that the provider's bulky results stay out of the agent's conversation."""
    ask = f"Search the web once for the following, then reply with only the word Done.\n\n{query}"
    request = ModelRequest(
        meter.agent_of(attempt),
        phase,
        [Message("user", [TextPart(ask)])],
        web_search=True,
        edict=meter.edict_of(attempt),
        subtask=getattr(attempt.step.task, "subtask", None),
    )
    reply = meter.call_model(attempt, request, deadline)
    if isinstance(reply, OverBudget):
        return reply
    if isinstance(reply, ModelError):
        raise ToolError(f"The search failed: {reply.detail}")
    if isinstance(reply.search, str):
        raise ToolError(f"The provider's search failed: {reply.search}.")
    if reply.search is None:
        raise ToolError("The model's provider ran no search. The owner may need another search.provider.")
    return reply.search


def fetch_url(attempt: Attempt, url: str, offset: int = 0) -> ToolResult | NeedsApproval:
    """A page's main text, from `offset` characters in. Raises `ToolError`."""
    url = url.strip() if "://" in url else f"https://{url.strip()}"
    if len(url) > URL_CHARS:
        raise ToolError(f"The address is longer than {URL_CHARS} characters.")
    if isinstance(attempt.docket, Watch):
        _refuse_unless_given(attempt, attempt.docket, url)
    elif trail.needs_approval(attempt.store, attempt.docket.key, url, _emperors_words(attempt)):
        permission = Permission(need="fetch", subject=url)
        match attempt.verdict(permission):
            case None:
                return NeedsApproval(permission)
            case False:
                raise ToolError(f"The emperor has refused to have {url} fetched. Go on without it.")
    try:
        found = download(attempt.settings, url, attempt.stop)
        content = _content(attempt, found, max(offset, 0))
    except (ResearchError, WorkspaceError) as error:
        raise ToolError(str(error)) from error
    finally:
        meter.raise_if_stopped(attempt)
    return ToolResult(
        content, effects=lambda tx: trail.note(tx, attempt.docket.key, "fetched", [url, found.url])
    )


def _refuse_unless_given(attempt: Attempt, watch: Watch, url: str) -> None:
    """A run holds the emperor's notes. It does not ask for approval, or a page could stall the watch."""
    task = attempt.step.task
    news = task.news.values() if isinstance(task, JudgeNews) else []
    given = "\n".join([watch.message.text, *watch.sources, *links("\n".join(news))])
    if not trail.is_given(attempt.store, watch.key, url, given):
        raise ToolError(
            "A watch fetches only an address from the emperor, a search or the news that it was shown, "
            "exactly as it is written there. Go on without this one."
        )


def _content(attempt: Attempt, found: Download, offset: int) -> Content:
    end = offset + int(attempt.settings.limits.output_chars * TEXT_SHARE)
    name, notes = found.url, []
    reader, source = DocumentReader(attempt.settings, attempt.stop), Source(name, found.data)
    if is_text(found.media_type):
        is_page = "html" in found.media_type
        text = reader.web_page(source, found.charset) if is_page else decode(found.data, found.charset).text
    elif not found.whole:
        raise ToolError(f"{name} is larger than {attempt.settings.limits.attachment_mb:g} MB.")
    else:
        reading = reader.read(source, chars=2 * end, sees=False)
        if not isinstance(reading.parts[-1], str) or len(reading.parts) > 1:
            return as_material(reading, name)
        text, notes = reading.parts[-1], reading.notes
    if not text[offset:].strip():
        raise ToolError(f"{name} has no text" + (f" after character {len(text)}." if offset else "."))
    notes += [f"There is more: fetch it again with offset {end}."] if len(text) > end else []
    notes += [] if found.whole else ["The page is very large or endless, so only its start was read."]
    return "\n".join([material(text[offset:end], name), *notes])


def _emperors_words(attempt: Attempt) -> str:
    docket, task = attempt.docket, attempt.step.task
    said = [task.message.text] if isinstance(task, LookInto) else []
    if isinstance(docket, Edict):
        said += [docket.request, *docket.instructions]
    elif isinstance(docket, Desk):
        said += [line.text for line in docket.history if line.speaker == "person"]
    return "\n".join(said)
