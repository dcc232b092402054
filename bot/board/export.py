"""An edict's page as one file, for a chat."""

from bot.board import edict_page
from bot.board.rendering import render
from config.settings import Settings
from storage.records.edict import Edict
from storage.store import Reader


def standalone_page(reader: Reader, settings: Settings, edict: Edict) -> bytes:
    """Self-contained HTML, with no script. Pass the settings with the chat's preferences in force."""
    return render("edict", settings, settings.language, dossier=edict_page.read(reader, edict))
