"""A running bot with its fakes, set up alike for the release that made the data and for today's code."""

import socket
import socketserver
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from tests.fakes.anthropic import FakeAnthropic
from tests.fakes.telegram import FakeTelegram
from tests.support.process import Bot

DATA = Path(__file__).with_name("data")
INHERITED = ("ANTHROPIC_", "OPENAI_", "CLAUDE", "SANSHENG_")
GUEST = 77
# A conversation goes on only at the address where it began, so that cannot hold the fake's port.
MODEL_URL = "http://model.invalid"


@dataclass
class Stage:
    bot: Bot
    telegram: FakeTelegram
    model: FakeAnthropic

    def __post_init__(self):
        self.owner, self.guest = self.telegram.user(), self.telegram.user(GUEST, "Mei")

    def reply(self, text, user=None):
        """The answer to a command. Nothing else may be going on in the chat."""
        return (user or self.owner).ask(text)

    def file(self, name):
        """Wait for a file, and return its text."""
        return self.owner.wait_for(lambda message: message.file_name == name).data.decode()

    def question(self, number):
        """Wait for an open question about an edict."""
        return self.owner.wait_for(
            lambda m: f"#{number}" in m.text and any(data.startswith("/decide") for _, data in m.buttons)
        )


@contextmanager
def staged(folder, script, *, telegram=None, **config):
    """The bot is not started. Its home is `folder`/home, and its project `shop` is `folder`/shop."""
    with FakeTelegram() as chat, FakeAnthropic(script) as model, _proxy_to(model) as proxy:
        bot = Bot(
            folder / "home",
            timezone="UTC",
            telegram={"token": chat.token, "base_url": chat.url, **(telegram or {})},
            model={"api_key": model.key, "base_url": MODEL_URL},
            sandbox={"mode": "none"},
            projects={"shop": {"repo": str(folder / "shop")}},
            **config,
        )
        bot.env = {name: value for name, value in bot.env.items() if not is_inherited(name)} | {
            "SANSHENG_HOME": str(bot.home),
            "http_proxy": proxy,
            "no_proxy": "127.0.0.1",
        }
        with bot:
            yield Stage(bot, chat, model)
        assert not model.refused and not chat.refusals


def is_inherited(name):
    return name.startswith(INHERITED) or name.lower().endswith("_proxy")


@contextmanager
def _proxy_to(model):
    def pour(source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data.replace(f"POST {MODEL_URL}/".encode(), b"POST /"))
        with suppress(OSError):
            sink.shutdown(socket.SHUT_WR)

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", urlsplit(model.url).port)) as server:
                for end in (server, self.request):
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(target=pour, args=(server, self.request), daemon=True).start()
                pour(self.request, server)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as proxy:
        proxy.daemon_threads = True
        threading.Thread(target=proxy.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{proxy.server_address[1]}"
        finally:
            proxy.shutdown()
