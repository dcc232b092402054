"""Finding one's way."""

from itertools import groupby

from bot.commands.arguments import fold, nearest
from bot.commands.call import Call, Refusal
from bot.commands.registry import command, commands, listed_for
from config.words import join, own
from storage.records.chat import Button


@command(guests=True, listed=False)
def start(call: Call) -> None:
    names = ["templates", "help"]
    buttons = [Button(label=call.words.line(f"command.{name}.about"), command=f"/{name}") for name in names]
    call.say(call.words("commands.welcome"), buttons=buttons)


@command(guests=True)
def help(call: Call) -> None:
    words = call.words
    if name := fold(call.arguments.word()).lstrip("/"):
        if name not in commands():
            raise unknown(call, name, "")
        call.say(words(f"command.{name}.about"), words(f"command.{name}.usage"))
        return
    groups = [
        join(
            [
                words(f"commands.group.{group}"),
                *(own(f"/{each.name} ") + words(f"command.{each.name}.about") for each in members),
            ]
        )
        for group, members in groupby(listed_for(call.remark.sender.role), lambda each: each.group)
    ]
    call.say(join([words("commands.help_intro"), *groups, words("commands.help_more")], "\n\n"))


def unknown(call: Call, name: str, argument: str) -> Refusal:
    near = nearest(name, (each.name for each in listed_for(call.remark.sender.role)))
    if near is None:
        return Refusal(call.words("commands.unknown", name=name))
    return Refusal(
        call.words("commands.mistyped", name=name, near=own(f"/{near}")),
        buttons=[Button(label=f"/{near} {argument}".strip(), command=f"/{near} {argument}".strip())],
    )
