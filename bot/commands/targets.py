"""Resolves a chat command's argument to an edict, an agent or a project, or offers labelled choices."""

from collections.abc import Iterable, Sequence

from bot.commands.arguments import fold, nearest
from bot.commands.call import Call, Refusal
from bot.commands.overview import closed_headings, open_headings
from config.roles import AGENTS, AgentId
from config.text import one_line
from config.words import Text, plain, words_for
from storage.dockets import EDICTS
from storage.records.chat import Button
from storage.records.edict import Edict, EdictHeading
from storage.records.report import Memorial

CHOICES = 8


def edict_named(call: Call, *, closed_too: bool = False, prefix: str | None = None) -> Edict:
    """The edict whose number ends the command, or that the message replies to. Otherwise offers the choices.

    `prefix` is the command that the choices' buttons complete.
    """
    number = last_number(call) if call.arguments else call.message.about
    if number is None:
        edicts = open_headings(call, CHOICES) + (closed_headings(call, CHOICES) if closed_too else [])
        if not edicts:
            raise Refusal(call.words("commands.no_edicts" if closed_too else "commands.no_open_edicts"))
        buttons = edict_buttons(prefix or f"/{call.name}", edicts)
        raise Refusal(call.words("commands.which_edict"), call.usage, buttons=buttons)
    return visible_edict(call, number)


def last_number(call: Call) -> int:
    """A number with nothing after it, so that `/cancel 3 4` does not quietly cancel one of two."""
    typed = call.arguments.rest
    number = call.arguments.number()
    if number is None or call.arguments:
        raise Refusal(call.words("commands.not_a_number", typed=one_line(typed)), call.usage)
    return number


def visible_edict(call: Call, number: int) -> Edict:
    """A guest cannot tell another's edict from one that does not exist."""
    edict = call.tx.get(EDICTS, number)
    if edict is None or not call.message.sender.may_govern(edict.sender):
        raise Refusal(call.words("commands.no_such_edict", id=number))
    return edict


def edict_buttons(prefix: str, edicts: Sequence[EdictHeading | Memorial]) -> list[Button]:
    return [
        Button(label=f"#{each.id} {one_line(each.title, 24)}", command=f"{prefix} {each.id}")
        for each in edicts[:CHOICES]
    ]


def agent_named(call: Call, among: Iterable[AgentId] = AGENTS, suffix: str = "") -> AgentId:
    """Take an agent's id or name, in either language. Otherwise offers the choices.

    `suffix` is an argument already taken, which the choices' buttons must repeat.
    """
    among = list(among)
    names = {name: agent for agent in among for name in _names(agent)}
    # Chinese is written without spaces, so the name may run straight into what follows.
    for name in sorted((name for name in names if not name.isascii()), key=len, reverse=True):
        if call.arguments.prefix(name):
            return names[name]
    if not call.arguments:
        raise Refusal(
            call.words("commands.which_agent"), call.usage, buttons=_agent_buttons(call, among, suffix)
        )
    typed = call.arguments.word()
    if agent := names.get(fold(typed).lstrip("@").replace("-", "_")):
        return agent
    near = nearest(typed, names)
    offered = [names[near]] if near else among
    raise Refusal(
        call.words("commands.no_such_agent", typed=one_line(typed), agents=", ".join(offered)),
        buttons=_agent_buttons(call, offered, suffix),
    )


def agent_label(call: Call, agent: str) -> Text:
    return label(call, agent, "agent", "board.actor")


def label(call: Call, name: str, *tables: str) -> Text:
    """The bot's word for a stored name, from the first table that has one; otherwise the name."""
    keys = (f"{table}.{name}" for table in tables)
    return next((call.words(key) for key in keys if key in call.words.templates), plain(name))


def _names(agent: AgentId) -> set[str]:
    chinese = words_for("zh").line(f"agent.{agent}")
    return {agent, chinese, chinese.removesuffix("省")}


def _agent_buttons(call: Call, agents: list[AgentId], suffix: str) -> list[Button]:
    return [
        call.button(f"agent.{agent}", f"/{call.name} {agent} {call.arguments.rest or suffix}".rstrip())
        for agent in agents
    ]


def project_named(call: Call, typed: str, prefix: str | None = None) -> str:
    """With a `prefix`, the choices are offered as buttons that complete it."""
    names = list(call.settings.projects)
    if name := typed if typed in names else next((each for each in names if fold(each) == fold(typed)), None):
        return name
    near = nearest(typed, names)
    offered = [near] if near else names
    raise Refusal(
        call.words("project_command.unknown", typed=one_line(typed)) if typed else [],
        call.words("commands.did_you_mean", near=near) if near else call.words("project_command.see"),
        buttons=[Button(label=each, command=f"{prefix} {each}") for each in offered if prefix],
    )
