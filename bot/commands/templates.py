"""/templates: lists ready-made orders (旨库), fills in their parameters, and opens one as an edict."""

import re

from bot.commands import schedules
from bot.commands.arguments import after_gap, fold, nearest
from bot.commands.call import Call, Refusal
from bot.commands.registry import command
from bot.commands.targets import project_named
from config.settings import zone
from config.templates.library import Library, Template, load_library
from config.text import one_line, shorten
from config.words import Text, join, own, plain
from pipeline.research.addresses import LINK
from pipeline.rules.time_parser import BadTime, parse_time
from storage.records.chat import Button

SHOWN = 24
PROJECT = "project"
"""A parameter that every template takes from an emperor."""
WHEN = "when"
"""A parameter that every briefing takes."""
USUAL_TIME = "daily 8:00"

_ASSIGNMENT = re.compile(r"(?:\A|(?<=[\s，；]))(\w{1,40})[^\S\n]?[=＝]")
_QUOTED = re.compile(r'"([^"]*)"|“([^“”]*)”')


@command(guests=True)
def templates(call: Call) -> None:
    library = load_library(call.settings.home, call.settings.language)
    if not call.arguments:
        _list(call, library)
        return
    name = _named(call, library)
    template = library.templates[name]
    if not call.arguments:
        _show(call, name, template)
        return
    values = {} if fold(call.arguments.rest) == "run" else _values(call, name, template)
    names_project = PROJECT in values and PROJECT not in template.parameters
    project = project_named(call, values[PROJECT]) if names_project else None
    if missing := [each for each in template.parameters if each not in template.defaults | values]:
        raise Refusal(call.words("templates.missing", names=", ".join(missing)), _usage(name, template))
    if template.briefing:
        _add_briefing(call, template, values)
    else:
        order = call.message.model_copy(update={"text": template.fill(values)})
        call.engine.open_edict(order, project=project)


def _add_briefing(call: Call, template: Template, values: dict[str, str]) -> None:
    if not call.by_emperor:
        raise Refusal(call.words("commands.emperors_only", name="watch"))
    usual = USUAL_TIME if call.settings.court.morning_hour is None else "court"
    when = values.pop(WHEN, usual)
    try:
        timing, _ = parse_time(f'"{when}"', call.now, zone(call.settings), call.words, recurring=True)
    except BadTime as fault:
        raise Refusal(plain(str(fault)), call.words("templates.when")) from fault
    subjects = LINK.sub("", values.get(template.parameters[0], "")) if template.parameters else ""
    topics = re.search(r"\w", re.sub(r"\band\b|和|feeds?=", "", subjects)) is not None
    schedules.add(call, "briefing", timing, template.fill(values), topics=topics)


def _list(call: Call, library: Library) -> None:
    items = list(library.templates.items())
    call.say(
        call.words("templates.heading"),
        *(
            join([plain(f"/templates {name}"), plain(each.title) if each.title else []], " · ")
            for name, each in items
        ),
        *(library.faults.values() if call.by_emperor else []),
        buttons=[
            Button(label=each.title or name, command=f"/templates {name}") for name, each in items[:SHOWN]
        ],
    )


def _named(call: Call, library: Library) -> str:
    names = {fold(each.title): name for name, each in library.templates.items() if each.title}
    names |= {fold(name): name for name in [*library.templates, *library.faults]}
    typed = call.arguments.word()
    if (name := names.get(fold(typed))) is None:
        refusal = call.words("templates.unknown", typed=one_line(typed))
        if near := nearest(typed, names):
            again = f"/templates {names[near]} {call.arguments.rest}".rstrip()
            hint = call.words("commands.did_you_mean", near=names[near])
            raise Refusal(refusal, hint, buttons=[Button(label=names[near], command=again)])
        raise Refusal(refusal)
    if name in library.faults:
        raise Refusal(library.faults[name])
    return name


def _show(call: Call, name: str, template: Template) -> None:
    ready = all(each in template.defaults for each in template.parameters)
    defaults = join(plain(f"{key}={value}") for key, value in template.defaults.items())
    parts = [
        call.words("templates.title", title=template.title or name),
        plain(shorten(template.order, 1500)),
        call.words("templates.defaults", defaults=defaults) if defaults else [],
        call.words("templates.use", usage=_usage(name, template)),
    ]
    run = call.button("templates.run", f"/templates {name} run")
    call.say(join(parts, "\n\n"), buttons=[run] if ready else [])


def _usage(name: str, template: Template) -> Text:
    example = template.example or " ".join(f"{each}=…" for each in template.parameters) or "run"
    return own("/templates ") + plain(f"{name} {example}")


def _values(call: Call, name: str, template: Template) -> dict[str, str]:
    """`KEY=VALUE` runs to the next key. Text before any key is the first parameter's."""
    text = call.arguments.rest
    keys = {fold(key): key for key in [*template.parameters, *([PROJECT] if call.by_emperor else [])]}
    keys |= dict.fromkeys((WHEN, "时间"), WHEN) if template.briefing else {}
    values: dict[str, str] = {}
    key, start = next(iter(template.parameters), ""), 0

    def assign(value: str) -> None:
        if not (value := after_gap(value).rstrip().rstrip("，；")):
            return
        if not key or key in values:
            raise Refusal(call.words("templates.surplus", typed=one_line(value)), _usage(name, template))
        quoted = _QUOTED.fullmatch(value)
        values[key] = value[1:-1] if quoted else value

    for found in _ASSIGNMENT.finditer(text):
        if fold(found[1]) in keys:
            assign(text[start : found.start()])
            key, start = keys[fold(found[1])], found.end()
        elif near := nearest(found[1], keys.values(), cutoff=0.8):
            raise Refusal(
                call.words("templates.parameter", typed=found[1]),
                call.words("commands.did_you_mean", near=near),
            )
    assign(text[start:])
    return values
