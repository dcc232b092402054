"""/project: lists, adds, removes and selects the git repositories to work on, and sets their commands."""

import re

from pydantic import TypeAdapter, ValidationError

from bot.commands.arguments import fold
from bot.commands.call import Call, Refusal
from bot.commands.overview import paragraphs, section
from bot.commands.registry import command
from bot.commands.targets import project_named
from config.settings import Project, ProjectName
from config.text import one_line
from config.words import join
from pipeline.projects import url_problem
from pipeline.projects.sources import clone_url, without_credentials
from pipeline.rules.court import end_network_grant
from pipeline.rules.pull_requests import is_followed
from pipeline.rules.time_parser import parse_delay
from storage import dockets, steps
from storage.records.chat import Button
from storage.records.edict import Edict
from storage.records.work import ProjectCommands

COMMAND_CHARS = 4000


@command()
def project(call: Call) -> None:
    verb = call.arguments.keyword(
        "list", "add", "use", "set", "default", "clear", "none", "remove", "offline"
    )
    if verb == "add":
        _add(call)
    elif verb == "set" and len(call.arguments.rest.split()) > 1:
        _set(call)
    elif verb == "remove":
        _remove(call)
    elif verb == "offline":
        name = project_named(call, call.arguments.word(), "/project offline")
        call.engine.change_court(lambda court: end_network_grant(court, name))
        call.log()
        call.say(call.words("project_command.offline", name=name))
    elif verb in ("clear", "none"):
        _use(call, None)
    elif verb != "list" and call.arguments:
        _use(call, project_named(call, call.arguments.word(), "/project use"))
    else:
        _list(call)


def _list(call: Call) -> None:
    words, projects = call.words, call.settings.projects
    default = call.preferences.default_projects.get(call.message.chat.key)
    lines = []
    for name, each in projects.items():
        line = "project_command.default_line" if name == default else "project_command.line"
        commands = {"setup": each.setup, "test": each.test}
        shown = [
            words(f"project_command.{which}", command=without_credentials(command))
            for which, command in commands.items()
            if command
        ]
        lines.append(join([words(line, name=name, repo=without_credentials(each.repo)), *shown]))
    lines += [
        words("project_command.online", name=name)
        for name in projects
        if name in dockets.court(call.tx).online_projects
    ]
    buttons = [Button(label=name, command=f"/project use {name}") for name in projects if name != default]
    if default:
        buttons.append(call.button("project_command.clear", "/project clear"))
    listing = section(call, words("project_command.heading"), lines) or words("project_command.none")
    call.say(paragraphs(listing, call.usage), buttons=buttons)


def _use(call: Call, name: str | None) -> None:
    if name is None:
        call.preferences.default_projects.pop(call.message.chat.key, None)
    else:
        call.preferences.default_projects[call.message.chat.key] = name
    call.save_preferences()
    call.say(
        call.words("project_command.using", name=name) if name else call.words("project_command.cleared")
    )


def _add(call: Call) -> None:
    first, second = call.arguments.word(), call.arguments.word()
    if not first or call.arguments:
        raise Refusal(call.usage)
    name, typed = (second, first) if not second or re.search("[:/]", first) else (first, second)
    typed = typed.strip("<>\"'“”`")
    url = clone_url(typed)
    if problem := url_problem(url, call.words):
        raise Refusal(call.words("project_command.refused", problem=problem))
    name = name or re.split("[/:]", url.rstrip("/"))[-1].removesuffix(".git")
    try:
        TypeAdapter(ProjectName).validate_python(name)
    except ValidationError as error:
        raise Refusal(call.words("project_command.bad_name", name=one_line(name))) from error
    if name.casefold() in map(str.casefold, call.settings.projects):
        raise Refusal(call.words("project_command.taken", name=name))
    call.preferences.projects[name] = Project(repo=url)
    call.save_preferences()
    use = call.button("project_command.use", f"/project use {name}")
    from_page = call.words("project_command.from_page", url=url) if url != typed.rstrip("/") else []
    call.say(call.words("project_command.added", name=name), from_page, buttons=[use])


def _set(call: Call) -> None:
    name = project_named(call, call.arguments.word(), "/project use")
    which = call.arguments.keyword("setup", "test", "timeout", "test_timeout_s")
    typed = _as_meant(call.arguments.rest)
    if not (which and typed):
        raise Refusal(call.words("project_command.set_usage", name=name))
    if len(typed) > COMMAND_CHARS or "\0" in typed:
        raise Refusal(call.words("project_command.too_long", most=COMMAND_CHARS))
    value: str | float | None
    if which in ("setup", "test"):
        value = {"none": "", "default": None}.get(fold(typed), typed)
    else:
        which, value = "test_timeout_s", None if fold(typed) == "default" else _seconds(call, typed)
    chosen, working = call.preferences, [e for e in dockets.open_edicts(call.tx) if e.project == name]
    # To correct one of the commands that were found and shown is to accept the other.
    if found := next((each.found_commands for each in working if each.found_commands), None):
        chosen.found_commands[name] = found
    earlier = chosen.project_commands.get(name) or ProjectCommands()
    chosen.project_commands[name] = earlier.model_copy(update={which: value})
    call.save_preferences()
    if which == "test_timeout_s":
        now = call.words.duration(call.settings.test_limit_s(name))
    else:
        now = getattr(call.settings.projects[name], which) or call.words.line("project_command.nothing")
    call.say(
        call.words(f"project_command.set_{which}", name=name, value=now),
        call.words("project_command.also_open") if working else [],
    )
    call.engine.commands_changed(name)


def _as_meant(command: str) -> str:
    """Without the backticks around it, and what a phone makes of quotes and of two hyphens."""
    command = command.strip()
    if fenced := re.fullmatch(r"```(?:\w*\n)?(.*)```|`([^`]*)`", command, re.DOTALL):
        command = fenced[1] or fenced[2] or ""
    straight = command.translate(str.maketrans("“”‘’\u00a0", "\"\"'' "))
    return re.sub(r"(?<=\s)[—–](?=[A-Za-z])", "--", straight).strip()


def _seconds(call: Call, typed: str) -> float:
    length = fold(typed)
    seconds = parse_delay(f"{length}s" if length.replace(".", "").isdecimal() else length)
    if seconds is None:
        raise Refusal(call.words("project_command.bad_time", typed=one_line(typed)))
    return seconds


def _remove(call: Call) -> None:
    name = project_named(call, call.arguments.word(), "/project remove")
    if name in call.configured.projects:
        raise Refusal(call.words("project_command.configured", name=name))
    _refuse_if_in_use(call, name)
    del call.preferences.projects[name]
    call.preferences.found_commands.pop(name, None)
    call.preferences.project_commands.pop(name, None)
    defaults = call.preferences.default_projects
    call.preferences.default_projects = {chat: each for chat, each in defaults.items() if each != name}
    call.save_preferences()
    call.engine.change_court(lambda court: end_network_grant(court, name))
    call.say(call.words("project_command.removed", name=name))


def _refuse_if_in_use(call: Call, name: str) -> None:
    """A closed edict may still have a step there, such as a push or following its pull request."""
    stepping = (dockets.load(call.tx, step.docket) for step in call.tx.all(steps.STEPS))
    for edict in (*dockets.open_edicts(call.tx), *stepping):
        if isinstance(edict, Edict) and edict.project == name:
            why = "following" if is_followed(edict) else "busy"
            raise Refusal(call.words(f"project_command.{why}", name=name, id=edict.id))
