"""Orders that take a running bot through every agent, prompt, tool and kind of queue, and what they show."""

import json
import re
import zlib
from contextlib import contextmanager

from typer.main import get_command

from bot.cli import app
from tests.fakes.anthropic import call
from tests.fakes.telegram import OWNER
from tests.release import files
from tests.release.stage import GUEST, staged
from tests.release.story import ADDITION, SHOP, priced, source
from tests.support import scripts
from tests.support.repos import make_repo
from tests.support.scripts import APPROVE, DONE, ScriptedCourt, criterion, plan, veto, write

MINISTRIES = ["libu_hr", "gongbu", "hubu", "libu", "bingbu", "xingbu"]
WORK = source(1)


@contextmanager
def touring(folder):
    """The bot is not started."""
    make_repo(folder / "shop", SHOP | {"AGENTS.md": "Count in taels.\n"})
    people = {"emperors": [OWNER], "guests": [GUEST]}
    with staged(folder, None, telegram=people, board={"port": 0}, search={"provider": "model"}) as stage:
        yield stage


def go(stage):
    """Leaves edict 1 delivered with an attachment and files, and edict 2 delivered in the project."""
    owner = stage.owner
    stage.model.script = ScriptedCourt(triage=call("look_into", question="What does it say?"))
    owner.send_file("torn.pdf", b"%PDF-1.4 torn", caption="What does this say?")
    wait(stage, lambda m: "Here is the answer." in m.text)

    stage.model.script = _every_ministry()
    owner.send_file("wares.txt", b"tea\n", caption="Price everything")
    owner.press(wait(stage, lambda m: ADDITION in m.text and m.buttons), 1)
    wait(stage, lambda m: m.file_name)

    ticket = {name: priced(1)[name] for name in ("assigned_to", "paths", "acceptance_criteria")}
    stage.model.script = ScriptedCourt(
        triage=scripts.edict("Price the cups", project="shop", priority="P0", fast_track=ticket),
        work=scripts.writes({"price1.py": WORK}),
    )
    owner.say("in shop, price the cups at once")
    wait(stage, lambda m: any(label == "Merge" for label, _ in m.buttons))


def plain_edict(stage):
    """Two subtasks, with one veto."""
    stage.model.script = ScriptedCourt(
        plan=plan(priced(1, "cups.py"), priced(1, "pots.py", "T2")),
        review=lambda request: APPROVE if len(request.messages) > 1 else veto(),
        work=lambda request: scripts.writes({"cups.py" if request.subtask == "T1" else "pots.py": WORK}),
    )
    stage.owner.say("Price the cups and the pots")
    wait(stage, lambda m: m.file_name == "cups.py")


def wait(stage, wanted):
    """A prompt that cannot be rendered fails the wait at once."""
    message = stage.owner.wait_for(lambda m: wanted(m) or "The prompt file" in m.text)
    assert "The prompt file" not in message.text, message.text
    return message


def _every_ministry():
    subtasks = [priced(1, f"{name}.py", name, assigned_to=name) for name in MINISTRIES]
    subtasks[1]["depends_on"] = ["libu_hr"]
    mended = json.loads(json.dumps(subtasks))
    mended[2]["acceptance_criteria"][0]["check"] += " && test -s hubu.py"
    whole = [criterion("C-all", text="The prices agree")]
    first_moves = {
        "libu_hr": call("propose_change", agent="gongbu", change="prompt", text=ADDITION, reason="Ordered."),
        "hubu": call("dispute_check", criterion="C-hubu", reason="It does not look at the file."),
        "libu": call("report_problem", level="P0", text="I cannot find the prices."),
        "bingbu": call("request_paths", paths=["deploy.txt"], reason="It may need a note."),
        "gongbu": call("todo", items=[{"text": "Price it", "status": "done"}]),
    }

    def work(request):
        if len(request.messages) == 1 and request.subtask in first_moves:
            return first_moves[request.subtask]
        written = '"name": "write_file"' in json.dumps(request.messages)
        return DONE if written else write({f"{request.subtask}.py": WORK})

    return ScriptedCourt(
        triage=scripts.edict("Price everything"),
        plan=lambda request: plan(*(mended if request.subtask else subtasks), acceptance_criteria=whole),
        review=lambda request: APPROVE if len(request.messages) > 1 else veto(),
        work=work,
    )


def tools(stage):
    """Who is offered each tool, and its arguments at any depth with the values that they list."""

    def arguments(schema, path):
        yield path
        yield from (f"{path}={value}" for value in schema.get("enum", []))
        for name, field in schema.get("properties", {}).items():
            yield from arguments(field, f"{path}.{name}")
        for inner in [*schema.get("anyOf", []), *([schema["items"]] if "items" in schema else [])]:
            yield from arguments(inner, path)

    offered = [(r.agent, tool) for r in stage.model.requests for tool in r.body.get("tools", [])]
    return {f"{agent} has {tool['name']}" for agent, tool in offered} | {
        each for _, tool in offered for each in arguments(tool["input_schema"], tool["name"])
    }


def required_arguments(stage):
    def required(schema, path):
        yield from (f"{path}.{name}" for name in schema.get("required", []))
        for name, field in schema.get("properties", {}).items():
            yield from required(field.get("items", field), f"{path}.{name}")

    offered = [tool for request in stage.model.requests for tool in request.body.get("tools", [])]
    return {each for tool in offered for each in required(tool["input_schema"], tool["name"])}


def headers(stage):
    sent = [pair for request in stage.model.requests for pair in request.headers.items()]
    return {f"{name}: {value}" for name, value in sent if name.startswith("x-sansheng-")}


def jobs(stage):
    """Each RQ job's queue and call, from the store's log of writes."""
    found = set()
    for path in stage.bot.home.glob("store/data/*.aof"):
        for verb, *rest in files.commands_in(path.read_bytes()):
            if verb.upper() == b"HSET" and rest[0].startswith(b"rq:job:sansheng-"):
                job = dict(zip(rest[1::2], rest[2::2], strict=True))
                function, _, arguments, keywords = json.loads(zlib.decompress(job[b"data"]))
                kinds = ", ".join([*(type(each).__name__ for each in arguments), *keywords])
                found.add(f"{job[b'origin'].decode()}: {function}({kinds})")
    return found


def command_line():
    """Each command, flag, positional argument and variable of `sansheng`."""
    root = get_command(app)
    found = set(root.commands)
    for name, command in {"sansheng": root, **root.commands}.items():
        positional = [each for each in command.params if each.param_type_name == "argument"]
        options = [each for each in command.params if each not in positional]
        found |= {f"{name} argument {place}" for place in range(1, len(positional) + 1)}
        found |= {f"{name} argument {at} is optional" for at, p in enumerate(positional, 1) if not p.required}
        found |= {f"{name} {flag}" + " VALUE" * (not each.is_flag) for each in options for flag in each.opts}
        found |= {f"{name} ${each.envvar}" for each in options if each.envvar}
    return found


def answer_to(stage, command):
    """The reply, less an invitation's code."""
    return re.sub(r"/pair \S+", "", stage.reply(command).text)
