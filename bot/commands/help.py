"""/start and /help, and the suggestion for a mistyped command."""

from itertools import groupby

from bot.commands.arguments import fold, nearest
from bot.commands.call import Call, Refusal
from bot.commands.registry import command, commands, listed_for
from config.words import Text, join, own
from storage.records.chat import Button


@command(guests=True, listed=False)
def start(call: Call) -> None:
    call.say(call.words("commands.welcome"))


@command(guests=True)
def help(call: Call) -> None:
    words = call.words
    if name := fold(call.arguments.word()).lstrip("/"):
        if name not in commands():
            raise unknown(call, name, "")
        call.say(words(f"command.{name}.about"), words(f"command.{name}.usage"))
    else:
        call.say(_overview(call))


def _overview(call: Call) -> Text:
    words = call.words
    groups = [
        join(own(f"/{each.name} ") + words(f"command.{each.name}.about") for each in members)
        for _, members in groupby(listed_for(call.message.sender.role), lambda each: each.group)
    ]
    return join([words("commands.help_intro"), *groups, words("commands.help_more")], "\n\n")


def unknown(call: Call, name: str, argument: str) -> Refusal:
    near = nearest(name, (each.name for each in listed_for(call.message.sender.role)))
    if near is None:
        return Refusal(call.words("commands.unknown", name=name))
    return Refusal(
        call.words("commands.mistyped", name=name, near=own(f"/{near}")),
        buttons=[Button(label=f"/{near} {argument}".strip(), command=f"/{near} {argument}".strip())],
    )
