"""Searches what one person may see of the past: edicts, their files and the earlier chat (rule H6)."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date

from config.decoding import decode
from config.masking import mask
from config.settings import local_time
from pipeline.agents import meter
from pipeline.documents.formats import is_media, is_plain_text
from pipeline.engine.attempt import Attempt
from pipeline.rules.keywords import Keywords, scores
from pipeline.workspace import WorkspaceError
from pipeline.workspace.document_reader import DocumentReader, Source
from storage import blobs, chat_log, dockets, memorials
from storage.errors import FileGone
from storage.records.chat import Exchange, File, UserMessage
from storage.records.edict import Edict

EDICTS_WITH_FILES_SEARCHED = 200
BYTES_SEARCHED = 20_000_000
DOCUMENTS_SEARCHED = 6


@dataclass(frozen=True)
class Hit:
    number: int
    """Of the edict, or of the exchange."""
    at: float
    text: str
    terms: frozenset[str]
    title: str | None = None
    """The edict's. None for an exchange."""
    file: str | None = None


def may_see(message: UserMessage, exchange: Exchange) -> bool:
    """What was said in another chat is recalled only to whoever said it, and only in private."""
    own, here = exchange.person == message.sender.key, exchange.chat == message.chat.key
    return (own and (here or message.private)) or (here and message.sender.role == "emperor")


def files_of(edict: Edict) -> dict[str, File]:
    """By name. What was delivered comes first, and a given file of the same name is under `given/`."""
    files = {file.name: file for file in (edict.report.deliverables if edict.report else [])}
    for file in [*edict.attachments, *edict.late_files]:
        differs = files.get(file.name, file).blob != file.blob
        files[f"given/{file.name}" if differs else file.name] = file
    return files


def open_text(edict: Edict) -> str:
    """What there is to know of an edict that has no memorial yet."""
    objective = edict.plan.objective if edict.plan else ""
    return mask("\n\n".join(filter(None, [edict.request, *edict.instructions, edict.summary, objective])))


def exchange_text(exchange: Exchange, message: UserMessage) -> str:
    speaker = "emperor" if exchange.person == message.sender.key else "someone else"
    return f"{speaker}: {exchange.said}\nyou: {exchange.answer}"


@dataclass
class Search:
    attempt: Attempt
    message: UserMessage
    keywords: Keywords
    since: date = date.min
    until: date = date.max
    unsearched: list[str] = field(default_factory=list)
    """The files that `run` left out."""

    def run(self) -> list[Hit]:
        """Best first, and the newest of equals. With no keywords, all that falls within the dates."""
        edicts = _ranked(list(self._edicts()))
        hits = [*edicts, *self._exchanges()]
        if not self.keywords:
            return _ranked(hits)
        hits += self._files(edicts)
        return _ranked([hit for hit in hits if hit.terms])

    def _within_dates(self, at: float) -> bool:
        return self.since <= local_time(self.attempt.settings, at).date() <= self.until

    def _hit(
        self, number: int, at: float, text: str, title: str | None = None, file: str | None = None
    ) -> Hit:
        terms = self.keywords.found_in(f"{file or title or ''}\n{text}")
        return Hit(number, at, text if terms or not self.keywords else "", terms, title, file)

    def _edicts(self) -> Iterator[Hit]:
        store, person = self.attempt.store, self.message.sender
        for edict in dockets.open_edicts(store):
            if person.may_govern(edict.sender) and self._within_dates(edict.created_at):
                yield self._hit(edict.id, edict.created_at, open_text(edict), mask(edict.title))
        for each in memorials.newest_first(store, None if person.role == "emperor" else person.key):
            if self._within_dates(each.closed_at):
                yield self._hit(each.id, each.closed_at, each.content, each.title)

    def _exchanges(self) -> Iterator[Hit]:
        for each in chat_log.newest_first(self.attempt.store, self.attempt.settings.limits.chat_exchanges):
            if may_see(self.message, each) and self._within_dates(each.at):
                terms = self.keywords.found_in(f"{each.said}\n{each.answer}")
                if terms or not self.keywords:
                    yield Hit(each.id, each.at, exchange_text(each, self.message), terms)

    def _files(self, edicts: list[Hit]) -> Iterator[Hit]:
        """There is no index, so the likeliest edicts go first, and the work is capped."""
        store, room, documents = self.attempt.store, BYTES_SEARCHED, DOCUMENTS_SEARCHED
        if left_out := edicts[EDICTS_WITH_FILES_SEARCHED:]:
            self.unsearched.append(f"the files of {len(left_out)} older or less likely edicts")
        for hit in edicts[:EDICTS_WITH_FILES_SEARCHED]:
            meter.raise_if_stopped(self.attempt)
            edict = store.get(dockets.EDICTS, hit.number)
            for name, file in (files_of(edict) if edict else {}).items():
                text: str | None = "" if is_media(name) else None
                if text is None and file.size <= room:
                    room -= file.size
                    text, is_document = self._text(file, documents > 0)
                    documents -= is_document
                if text is None:
                    self.unsearched.append(f"{name} of edict {hit.number}")
                yield self._hit(hit.number, hit.at, text or "", hit.title, name)

    def _text(self, file: File, may_parse: bool) -> tuple[str | None, bool]:
        """A text file whole, or a document's matching lines; and whether a parser had to be run."""
        try:
            data = blobs.get(self.attempt.store, file.blob)
            if is_plain_text(data):
                return decode(data).text, False
            if not may_parse:
                return None, False
            reader = DocumentReader(self.attempt.settings, self.attempt.stop)
            lines = reader.matches(Source(file.name, data), self.keywords.pattern)
        except (FileGone, WorkspaceError):
            return None, True
        found = (line.removeprefix(f"{file.name}:") for line in lines)
        return "\n".join(line for line in found if not line.startswith("[")), True


def _ranked(hits: list[Hit]) -> list[Hit]:
    scored = zip(scores([hit.terms for hit in hits]), hits, strict=True)
    return [hit for _, hit in sorted(scored, key=lambda pair: (pair[0], pair[1].at), reverse=True)]
