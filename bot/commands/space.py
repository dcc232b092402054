"""/space and /delete: see what takes the disk and the store's memory, and delete an edict with its files."""

import os
import shutil
from contextlib import suppress
from heapq import nlargest
from pathlib import Path

from bot.commands.call import Call, Refusal
from bot.commands.overview import HEADINGS, paragraphs, section
from bot.commands.registry import command
from bot.commands.targets import edict_buttons, edict_named, visible_edict
from config.text import one_line
from config.words import join
from pipeline.rules.pull_requests import is_followed
from storage import dockets
from storage.records.edict import Edict
from storage.space import usage

LARGEST = 5
FOLDERS = {"workshop": "workshop", "backups": "backups", "records": "store/data"}
"""In the home, by the name of their words."""


@command()
def space(call: Call) -> None:
    used, words, home = usage(call.tx), call.words, call.settings.home
    folders = {name: _size_of(home / folder) for name, folder in FOLDERS.items()}
    totals = [
        words("space.free", size=_shown(shutil.disk_usage(home).free)),
        words("space.files", size=_shown(used.files), expiring=_shown(used.expiring)),
        *(words(f"space.{name}", size=_shown(size)) for name, size in folders.items() if size),
        words("space.memory", size=_shown(used.redis_memory)),
    ]
    largest = call.tx.many(HEADINGS, nlargest(LARGEST, used.by_edict, key=used.by_edict.__getitem__))
    lines = [
        words("space.edict", id=each.id, title=one_line(each.title, 40), size=_shown(used.by_edict[each.id]))
        for each in largest
    ]
    listing = section(call, words("space.largest"), lines)
    how = words("space.how") if largest else []
    call.say(paragraphs(join(totals), listing, how), buttons=edict_buttons("/delete", largest))


@command()
def delete(call: Call) -> None:
    number = call.arguments.number()
    confirmed = number is not None and call.arguments.keyword("confirm", "确认")
    if number is not None and call.arguments:
        raise Refusal(call.words("commands.not_a_number", typed=one_line(call.arguments.typed)), call.usage)
    edict = edict_named(call, closed_too=True) if number is None else visible_edict(call, number)
    _refuse_if_needed(call, edict)
    if confirmed:
        call.engine.delete(edict)
        call.log()
        call.say(call.words("space.deleted", id=edict.id))
    else:
        call.say(
            call.words("space.sure", id=edict.id, title=one_line(edict.title)),
            buttons=[call.button("space.delete", f"/delete {edict.id} confirm", id=edict.id)],
        )


def _refuse_if_needed(call: Call, edict: Edict) -> None:
    if edict.open:
        raise Refusal(call.words("space.still_open", id=edict.id))
    if is_followed(edict):
        raise Refusal(call.words("space.following", id=edict.id))
    if edict.steps:
        raise Refusal(call.words("space.busy", id=edict.id))
    call.tx.watch(dockets.OPEN_EDICTS)
    if later := next((each for each in dockets.open_edicts(call.tx) if each.follows == edict.id), None):
        raise Refusal(call.words("space.followed", id=edict.id, later=later.id))


def _size_of(folder: Path) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):
                total += Path(parent, name).lstat().st_size
    return total


def _shown(size: int) -> str:
    unit, each = ("GB", 1e9) if size >= 1e9 else ("MB", 1e6) if size >= 1e6 else ("kB", 1e3)
    return f"{size / each:,.1f} {unit}"
