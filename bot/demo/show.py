"""Plays the demo in a home folder of its own, so that it never touches the owner's settings or data."""

import os
import shutil
import sys
import threading
from functools import partial
from pathlib import Path
from tempfile import mkdtemp
from typing import get_args

from bot.channels.terminal.channel import TerminalChannel
from bot.demo.script import ScriptedModel, script
from bot.gateway.serve import serve
from bot.supervisor import main as supervisor
from bot.supervisor.children import serve_board
from config.loading import SettingsError
from config.settings import BoardSettings, Language, Settings
from config.words import words_for
from storage import dockets
from storage.connection import connect, opened

MODEL = "scripted-demo"


def show(language: str, board: bool) -> int:
    if language not in get_args(Language):
        raise SettingsError(f"--language is one of {', '.join(get_args(Language))}.")
    words = words_for(language)
    os.environ["no_proxy"] = "127.0.0.1"
    home = Path(mkdtemp(prefix="sansheng-demo-"))
    with ScriptedModel(script(words)) as model:
        settings = Settings.model_validate(
            {
                "home": home,
                "language": language,
                "model": {"api_key": "no-key-is-needed", "base_url": model.url, "name": MODEL},
                "prices": {MODEL: {"input": 0, "output": 0}},
            }
        )
        print(words.line("demo.opening"), end="\n\n", flush=True)
        code = supervisor.run(settings, [], foreground=partial(_play, settings, model))
    if board and not code:
        code = _show_board(settings)
    if code:
        print(words.line("demo.kept", folder=str(home)), file=sys.stderr)
    else:
        _tidy(home)
    return code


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


def _show_board(settings: Settings) -> int:
    with opened(settings) as store:
        if not dockets.closed_ids(store, 1):  # Ctrl-C cut the demo short.
            return 0
        return serve_board(
            settings.model_copy(update={"board": BoardSettings(port=0)}), announce=True, demo=True
        )


def _tidy(home: Path) -> None:
    """Leave only the files that the chat said it had saved."""
    for path in set(home.iterdir()) - {home / "files"}:
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()
    if not any(home.iterdir()):
        home.rmdir()
