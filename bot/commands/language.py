"""/language: chooses the language of the bot's own messages."""

import re
from typing import get_args

from bot.commands.arguments import fold
from bot.commands.call import Call
from bot.commands.registry import command
from config.settings import Language
from config.text import one_line
from config.words import words_for
from storage.records.chat import Button


@command()
def language(call: Call) -> None:
    languages: tuple[Language, ...] = get_args(Language)
    typed = fold(call.arguments.rest.strip())
    for code in languages:
        if re.split("[-_]", typed)[0] in words_for(code).line("language.spellings").split():
            call.preferences.language = code
            call.save_preferences()
            call.say(call.words("language.set"))
            return
    buttons = [
        Button(label=words_for(code).line("language.name"), command=f"/language {code}") for code in languages
    ]
    unknown = call.words("language.unknown", typed=one_line(typed)) if typed else []
    call.say(unknown, call.words("language.which"), buttons=buttons)
