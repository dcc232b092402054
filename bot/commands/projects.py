"""/project: lists, adds, removes and selects the git repositories that the agents work on."""

import re

from pydantic import TypeAdapter, ValidationError

from bot.commands.call import Call, Refusal
from bot.commands.overview import paragraphs, section
from bot.commands.registry import command
from bot.commands.targets import project_named
from config.settings import Project, ProjectName
from config.text import one_line
from pipeline.projects import url_problem
from pipeline.projects.sources import without_credentials
from pipeline.rules.court import end_network_grant
from storage import dockets
from storage.records.chat import Button


@command()
def project(call: Call) -> None:
    verb = call.arguments.keyword(
        "list", "add", "use", "set", "default", "clear", "none", "remove", "offline"
    )
    if verb == "add":
        _add(call)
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
    lines = [
        words(
            "project_command.default_line" if name == default else "project_command.line",
            name=name,
            repo=without_credentials(each.repo),
        )
        for name, each in projects.items()
    ]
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
    name, url = (second, first) if not second or ":" in first else (first, second)
    url = url.strip("<>\"'“”")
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
    call.say(call.words("project_command.added", name=name), buttons=[use])


def _remove(call: Call) -> None:
    name = project_named(call, call.arguments.word(), "/project remove")
    if name in call.configured.projects:
        raise Refusal(call.words("project_command.configured", name=name))
    if working := next((each for each in dockets.open_edicts(call.tx) if each.project == name), None):
        raise Refusal(call.words("project_command.busy", name=name, id=working.id))
    del call.preferences.projects[name]
    defaults = call.preferences.default_projects
    call.preferences.default_projects = {chat: each for chat, each in defaults.items() if each != name}
    call.save_preferences()
    call.engine.change_court(lambda court: end_network_grant(court, name))
    call.say(call.words("project_command.removed", name=name))
