"""Plays the demo in a home folder of its own, so that it never touches the owner's settings or data."""

import os
import threading
from functools import partial
from pathlib import Path
from tempfile import mkdtemp
from typing import get_args

from bot.channels.terminal.channel import TerminalChannel
from bot.demo.model import ScriptedModel
from bot.demo.script import script
from bot.gateway.serve import serve
from bot.supervisor import main as supervisor
from config.loading import SettingsError
from config.settings import Language, Settings
from config.words import words_for
from storage import dockets
from storage.connection import connect, opened

MODEL = "scripted-demo"


def show(language: str, board: bool) -> int:
    if language not in get_args(Language):
        raise SettingsError(f"--language is one of {', '.join(get_args(Language))}.")
    words = words_for(language)
    os.environ["no_proxy"] = "127.0.0.1"
    with ScriptedModel(script(words)) as model:
        settings = Settings.model_validate(
            {
                "home": Path(mkdtemp(prefix="sansheng-demo-")),
                "language": language,
                "model": {"api_key": "no-key-is-needed", "base_url": model.url, "name": MODEL},
                "prices": {MODEL: {"input": 0, "output": 0}},
            }
        )
        print(words.line("demo.opening"), end="\n\n", flush=True)
        code = supervisor.run(settings, [], foreground=partial(_play, settings, model))
    if code or not board:
        return code
    from bot.board.server import serve as serve_board

    settings = Settings.model_validate(dict(settings) | {"board": {"port": 0}})
    with opened(settings):
        return serve_board(settings, announce=True)


def _play(settings: Settings, model: ScriptedModel) -> int:
    # Served from this child, as the supervisor must keep to one thread.
    threading.Thread(target=model.serve_forever, daemon=True).start()
    words = words_for(settings.language)
    lines = [words.line("demo.hello"), words.line("demo.order")]
    if code := serve(settings, "terminal", TerminalChannel(settings, lines)):
        return code
    edict = connect(settings).get(dockets.EDICTS, 1)
    if edict and edict.report and edict.report.status != "delivered":
        return 1
    print(words.line("demo.closing"))
    return 0
