"""Makes data/surface.json and data/prompts.tar.xz. It runs against commit 984075d, as make_store.py says:

    .venv/bin/python -m tests.release.make_surface

It reads the release's own modules, which later code need not have.
"""

import dataclasses
import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal, get_args, get_origin

from pydantic import BaseModel

from tests.release import files, tour
from tests.release.make_store import require_release
from tests.release.stage import DATA
from tests.support import process

MINIMAL = {
    "agents": {"gongbu": {}},
    "prices": {"mine": {"input": 1.0, "output": 2.0}},
    "projects": {"shop": {"repo": "shop"}},
    "board": {},
}
"""The least config.toml in which every setting has a place."""
SAMPLES = {
    "timezone": "Asia/Shanghai",
    "actions": {"deploy": "make deploy"},
    "retry_delays_s": [7.0, 8.0],
}
# Each row is one command in all its spellings. None of them changes what another answers.
SPELLINGS = [
    [f"/schedule {verb} 99" for verb in ("remove", "delete", "del", "rm", "删除")],
    [f"/schedule {verb}" for verb in ("list", "列表")],
    [f"/schedule {verb} daily 9:00" for verb in ("add", "添加")],
    [f"/schedule add {when}" for when in ("hourly", "every hour", "每小时", "@hourly", "@daily", "@weekly")],
    [f"/schedule add {when}" for when in ("@monthly", "每天下午五点半", "weekdays 9:00", "工作日 9:00")],
    [f"/schedule add {when}" for when in ("weekly fri 5pm", "every friday 17:00", "每周五 17:00")],
    [f"/schedule add {when}" for when in ("monthly last 9:00", "每月1号 9:00", "30 7 1,15 * *")],
    [f"/model hubu {verb}" for verb in ("default", "reset", "默认")],
    [f"/model {agent} default" for agent in ("menxia", "门下省", "门下")],
    [f"/model {agent} default" for agent in ("libu_hr", "libu-hr", "吏部")],
    [f"/roster {verb} 99" for verb in ("undo", "撤销")],
    [f"/budget daily {verb}" for verb in ("default", "reset", "默认")],
    [f"/budget {scope} default" for scope in ("daily", "daily_usd", "day", "每日", "每天")],
    [f"/budget {scope} default" for scope in ("monthly", "monthly_usd", "month", "每月")],
    [f"/budget {scope} default" for scope in ("edict", "edict_usd", "每道旨意", "每道")],
    [f"/budget {scope} default" for scope in ("answer", "answer_usd", "每次查询")],
    [f"/invite {role}" for role in ("emperor", "皇上", "皇帝")],
    [f"/invite {role}" for role in ("", "guest", "访客")],
    [f"/project {verb} shop" for verb in ("use", "set", "default", "")],
    [f"/project {verb}" for verb in ("clear", "none")],
    [f"/project {verb}" for verb in ("list", "")],
    [f"/memory {verb} 99" for verb in ("delete", "remove", "forget", "pin", "unpin")],
    [f"/memory {book}" for book in ("shared", "共享")],
    [f"/memory {verb}" for verb in ("list", "")],
    [f"/language {name}" for name in ("zh", "cn", "chinese", "中文", "汉语", "简体中文")],
    [f"/language {name}" for name in ("en", "eng", "english", "英文", "英语")],
    ["/whoami", "／whoami", "/WhoAmI"],
]
VERBS = [
    *(("/project {} shop", verb) for verb in ("add", "remove", "offline", "clear", "list")),
    *(("/schedule {} 99", verb) for verb in ("remove", "list")),
    *(("/memory {} 99", verb) for verb in ("pin", "list")),
    *(("/templates {}", name) for name in ("weekly", "review", "api", "competitors")),
    *(("/templates {}", name) for name in ("data", "article", "deploy", "email")),
    ("/roster {} 99", "undo"),
    ("/invite {}", "emperor"),
    ("/budget daily {}", "default"),
    ("/budget {} default", "daily_tokens"),
    ("/model hubu my-model {}", "force"),
    ("/model hubu {}", "default"),
]
PAGES = {
    "/static": ["/static/board.css", "/static/live.js"],
    "/edicts/{id}/{kind}/{index}": ["/edicts/1/files/0", "/edicts/1/attachments/0"],
    # The test goes through these itself, or they are no page.
    "/login/{token}": [],
    "/logout": [],
    "/{rest}": [],
}


def settings():
    """By key: its default, and values that it takes."""
    from config import loading

    defaults = loading.Settings.model_validate(MINIMAL | {"home": "."}).model_dump(mode="json")
    found = {}
    for location in loading.every_key():
        key = [next(iter(MINIMAL[location[0]])) if part == "NAME" else part for part in location]
        default = defaults
        for part in key:
            default = default[part]
        found[".".join(key)] = {"default": default, "takes": _samples(key[-1], loading._type_at(location))}
    return found


def _samples(name, kind):
    for each in (kind, *get_args(kind)):
        if get_origin(each) is Literal:
            return list(get_args(each))
    if name in SAMPLES:
        return [SAMPLES[name]]
    if name.endswith("url"):
        return ["https://example.invalid"]
    text = str(kind).partition(", FieldInfo")[0]
    by_type = {"list": ["a", "b"], "bool": True, "float": 7.5, "int": 7, "": "text"}
    return [next(value for word, value in by_type.items() if word in text)]


def chat_commands():
    from bot.commands.registry import commands

    return {name: {"guests": each.guests, "listed": each.listed} for name, each in commands().items()}


def pages():
    from bot.board.app import application

    routes = [resource.canonical for resource in application(None, None).router.resources()]
    return sorted({page for each in routes for page in PAGES.get(each, [each.replace("{id}", "1")])})


def run_and_note_variables(notes):
    """`sansheng run`, which notes in a file what each prompt is given."""
    from bot.cli import main
    from config import prompting

    def noting(home, name, /, **values):
        shapes = {}
        shapes[f"{name}.md"] = {variable: _shape(value, shapes) for variable, value in values.items()}
        with Path(notes).open("ab", buffering=0) as file:
            file.write(json.dumps(shapes).encode() + b"\n")
        return render(home, name, **values)

    render, prompting.render = prompting.render, noting
    main()


def _shape(value, shapes):
    """The name under which `shapes` lists the attributes of a record, or of those in a collection."""
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return max([_shape(item, shapes) for item in items], default="")
    kind = type(value)
    if isinstance(value, BaseModel):
        own = [base for base in kind.__mro__ if base.__module__.startswith("storage.")]
        names = [*kind.model_fields, *(n for c in own for n, v in vars(c).items() if isinstance(v, property))]
    elif dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value)]
    else:
        return ""
    tagged = isinstance(value, BaseModel) and "kind" in names and not kind.model_fields["kind"].is_required()
    attributes = {name: _shape(getattr(value, name), shapes) for name in names}
    _merge(shapes, {f"kind {value.kind}" if tagged else kind.__name__: attributes})
    return "kind" if tagged else kind.__name__


def _merge(shapes, more):
    for name, attributes in more.items():
        known = shapes.setdefault(name, {})
        known |= {attribute: shape or known.get(attribute, "") for attribute, shape in attributes.items()}


def make(folder):
    notes = folder / "variables.jsonl"
    code = f"from {__spec__.name} import run_and_note_variables as run; run({str(notes)!r})"
    process.SANSHENG[:] = [sys.executable, "-c", code]
    with tour.touring(folder) as stage:
        require_release(stage.bot)
        stage.bot.start()
        tour.go(stage)
        observed = (tour.tools, tour.required_arguments, tour.headers, tour.jobs)
        surface = {each.__name__: sorted(each(stage)) for each in observed}
    shapes = {}
    for line in notes.read_text().splitlines():
        _merge(shapes, json.loads(line))
    surface |= {
        "command_line": sorted(tour.command_line()),
        "chat_commands": chat_commands(),
        "spellings": SPELLINGS,
        "verbs": VERBS,
        "pages": pages(),
        "minimal_settings": MINIMAL,
        "settings": settings(),
        "prompt_variables": dict(sorted(shapes.items())),
    }
    (DATA / "surface.json").write_text(_line_by_line(surface), encoding="utf-8")
    prompts = process.ROOT / "config/prompts"
    released = {path.relative_to(prompts).as_posix(): path.read_bytes() for path in prompts.rglob("*.md")}
    files.pack(DATA / "prompts.tar.xz", released)


def _line_by_line(surface):
    def section(value):
        if isinstance(value, dict):
            rows = [json.dumps({name: each}, ensure_ascii=False)[1:-1] for name, each in value.items()]
            return "{\n  " + ",\n  ".join(rows) + "\n}"
        return "[\n  " + ",\n  ".join(json.dumps(each, ensure_ascii=False) for each in value) + "\n]"

    return "{\n" + ",\n".join(f'"{name}": {section(value)}' for name, value in surface.items()) + "\n}\n"


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        make(Path(scratch).resolve())
