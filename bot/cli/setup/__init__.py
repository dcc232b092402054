"""`sansheng setup`, the interactive wizard. It saves after each part, so stopping halfway loses no typing."""

import sys
from contextlib import suppress
from typing import get_args

from bot.cli.setup.channels import choose_channels, connect
from bot.cli.setup.coder import choose_coder
from bot.cli.setup.dialogue import Dialogue
from bot.cli.setup.draft import ConfigDraft
from bot.cli.setup.provider import choose_provider
from bot.commands.arguments import amount_in
from config.loading import load_settings, settings_file, terminal_language
from config.settings import Language
from config.words import words_for


def setup(*, then_run: bool = False) -> int:
    """Raises `SettingsError`, and changes nothing, if the present settings cannot be read."""
    load_settings()
    language = terminal_language()
    dialogue, path = Dialogue(words_for(language)), settings_file()
    try:
        draft = _interview(dialogue, ConfigDraft(path), language)
    except (EOFError, KeyboardInterrupt):
        print("\n" + dialogue.words.line("setup.stopped"), file=sys.stderr)
        return 1
    except OSError as error:
        cause = dialogue.words.translate(str(error.strerror))
        print(dialogue.words.line("setup.unwritable", file=str(path), cause=cause), file=sys.stderr)
        return 1
    print()
    dialogue.tell("setup.saved", file=str(path))
    for variable in sorted(draft.overruled):
        dialogue.tell("setup.overruled", variable=variable)
    if then_run:
        print()
    else:
        dialogue.tell("setup.next_pair" if draft.settings.channels() else "setup.next_terminal")
    return 0


def _interview(dialogue: Dialogue, draft: ConfigDraft, language: str) -> ConfigDraft:
    dialogue.tell("setup.welcome")
    names = {code: words_for(code).line("language.name") for code in get_args(Language)}
    language = dialogue.choose("setup.language", names, language)
    dialogue.words = words_for(language)
    draft.set("language", to=language)
    choose_provider(dialogue, draft)
    draft.save()
    print()
    while not (cap := amount_in(dialogue.ask("setup.cap", f"{draft.settings.budget.monthly_usd:.15g}"))):
        dialogue.tell("setup.bad_cap")
    draft.set("budget", "monthly_usd", to=cap)
    draft.save()
    for name in choose_channels(dialogue, draft):
        draft = connect(dialogue, draft, name)
        draft.save()
    # Piped answers may end here: whether this is asked depends on what is installed.
    with suppress(EOFError):
        choose_coder(dialogue, draft)
        draft.save()
    return draft
