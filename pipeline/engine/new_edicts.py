"""Makes the record of a new edict: its number, its project, and the edict that it follows."""

import re

from config.settings import Settings
from pipeline.rules import issues, pull_requests
from pipeline.rules.plans import title_from
from storage import dockets, preferences
from storage.records.chat import Person, UserMessage
from storage.records.docket import EdictRequest
from storage.records.edict import Edict
from storage.store import Reader, Tx


def limit_reached(reader: Reader, settings: Settings, sender: Person) -> int | None:
    """The limit on open edicts, if it keeps this person from opening another."""
    guest = sender.role == "guest"
    most = settings.limits.guest_open_edicts if guest else settings.limits.open_edicts
    return most if dockets.open_count(reader, sender.key if guest else None) >= most else None


def new_edict(tx: Tx, settings: Settings, request: EdictRequest, now: float) -> Edict:
    """Numbered and counted as open. The caller's first turn saves it."""
    message, form = request.message, request.form
    earlier = tx.get(dockets.EDICTS, form.follows) if form and form.follows else None
    if earlier and not (earlier.head and message.sender.may_govern(earlier.sender)):
        earlier = None
    named = request.project or (form.project if form else None)
    project = earlier.project if earlier else named or _project_for(tx, settings, message)
    id = tx.next_id("edict")
    edict = Edict(
        key=dockets.edict_key(id),
        id=id,
        chat=message.chat,
        sender=message.sender,
        created_at=now,
        title=title_from(form.title, 120) if form else title_from(message.text),
        summary=form.summary if form else "",
        priority=form.priority if form else "P2",
        request=message.text,
        attachments=message.files,
        project=None if message.sender.role == "guest" else project,
        follows=earlier.id if earlier else None,
        feedback=request.feedback,
        update=pull_requests.update_after(earlier, request.feedback),
    )
    dockets.mark_open(tx, edict)
    return edict


def _project_for(reader: Reader, settings: Settings, message: UserMessage) -> str | None:
    """The project that the order opens with ("in shop, …") or whose issue it names, or else the default."""
    find = re.search if issues.mentions(message.text) else re.match
    for name in settings.projects:
        if find(rf"\s*(\bin\s+|在\s*){re.escape(name)}(?![A-Za-z0-9_-])", message.text, re.IGNORECASE):
            return name
    default = preferences.load(reader).default_projects.get(message.chat.key)
    return default if default in settings.projects else None
