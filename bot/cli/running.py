"""The CLI commands that start processes (run, chat, worker, board), and `health`, which checks on them."""

import sys
from functools import partial

from redis import RedisError

from bot.supervisor import main as supervisor
from bot.supervisor.children import serve_board, serve_channel
from config.loading import SettingsError, load_settings, settings_file
from config.roles import AGENTS
from config.settings import BoardSettings, Settings
from config.words import Translatable
from storage.connection import connect, opened
from storage.locks import is_running


def run() -> int:
    settings = _configured()
    if channels := settings.channels():
        return supervisor.run(settings, list(channels))
    return _run_with_terminal(settings)


def chat() -> int:
    settings = load_settings()
    return serve_channel(settings, "terminal") if is_running(settings) else _run_with_terminal(_configured())


def _run_with_terminal(settings: Settings) -> int:
    return supervisor.run(settings, [], foreground=partial(serve_channel, settings, "terminal"))


def worker(names: list[str]) -> int:
    named = [name for each in names for name in each.split(",")]
    if unknown := [name for name in named if name not in AGENTS]:
        raise SettingsError(Translatable("startup.no_agent", name=unknown[0], names=", ".join(AGENTS)))
    agents = [agent for agent in AGENTS if agent in named]
    return supervisor.run(_configured(), [], gateway=False, agents=agents or None)


def board() -> int:
    settings = load_settings()
    settings = settings.model_copy(update={"board": settings.board or BoardSettings()})
    with opened(settings):
        return serve_board(settings, announce=True)


def health() -> int:
    settings = load_settings()
    try:
        healthy = is_running(settings) and connect(settings, patience_s=0).redis.ping()
    except RedisError:
        healthy = False
    print("Sansheng is running." if healthy else "Sansheng is not running, or its store does not answer.")
    return 0 if healthy else 1


def _configured() -> Settings:
    """Settings with a model key, asking for one if there is someone to ask."""
    settings = load_settings()
    if not _has_key(settings) and sys.stdin.isatty():
        from bot.cli.setup import setup

        if code := setup(then_run=True):
            sys.exit(code)
        settings = load_settings()
    if not _has_key(settings):
        raise SettingsError(Translatable("startup.no_key", file=str(settings_file())))
    return settings


def _has_key(settings: Settings) -> bool:
    return bool(settings.model.api_key) or any(agent.api_key for agent in settings.agents.values())
