"""The real board in a thread, over a court that a test advances."""

import asyncio
import shutil
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from html.parser import HTMLParser

import httpx
from aiohttp import web

from bot.board.app import application
from bot.board.login import login_link
from config.settings import BoardSettings, ModelSettings
from pipeline.engine.engine import Engine
from storage import dockets
from storage.records.chat import Chat, Person, UserMessage
from storage.records.edict import Edict, State
from storage.records.report import Memorial
from tests.fakes.anthropic import KEY, FakeAnthropic
from tests.support.drain import drain
from tests.support.scripts import ScriptedCourt

CHAT = Chat(channel="terminal", id="local")
EMPEROR = Person(channel="terminal", id="local")
CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
QUIET = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync"  # noqa: E501


class BoardSite(ExitStack):
    def __init__(self, store, settings):
        super().__init__()
        self.store = store
        self.model = self.enter_context(FakeAnthropic(ScriptedCourt()))
        self.settings = settings.model_copy(
            update={"model": ModelSettings(api_key=KEY, base_url=self.model.url)}
        )
        self.url = self.enter_context(serving(store, self.settings))

    def link(self, asker=None):
        settings = self.settings.model_copy(update={"board": BoardSettings(url=self.url)})
        return self.store.transact(lambda tx: login_link(tx, settings, asker))

    def client(self, url=None):
        return self.enter_context(httpx.Client(base_url=url or self.url, verify=False, timeout=60))

    def engine(self, act):
        self.store.transact(lambda tx: act(Engine(tx, self.settings)))

    def open_edict(self, text, **more):
        self.engine(
            lambda engine: engine.open_edict(UserMessage(chat=CHAT, sender=EMPEROR, text=text, **more))
        )

    def decide(self, decision, option):
        self.engine(
            lambda engine: engine.decide(decision, option, UserMessage(chat=CHAT, sender=EMPEROR, text=""))
        )

    def drain(self, **more):
        # Not in this thread, where Playwright may be running an event loop.
        with ThreadPoolExecutor(1) as thread:
            thread.submit(drain, self.store, self.settings, **more).result()

    def archive(self, texts):
        """Closed edicts 1, 2, 3… with these orders, and no history."""

        def write(tx):
            for id, text in enumerate(texts, 1):
                fields = {"id": id, "title": f"Matter {id}", "closed_at": id}
                edict = Edict(
                    **fields, key=f"e{id}", chat=CHAT, sender=EMPEROR, summary="", request=text, created_at=0
                )
                edict.state = State.DONE
                dockets.save(tx, edict)
                dockets.mark_closed(tx, edict, id)
                body = f"# #{id} Matter {id}\n\nDelivered\n\n## The order\n\n{text}\n"
                tx.put(dockets.MEMORIALS, id, Memorial(**fields, status="delivered", owner="", text=body))

        self.store.transact(write)


@contextmanager
def serving(store, settings):
    started = Future()

    async def serve():
        runner, stopping = web.AppRunner(application(store, settings), shutdown_timeout=0.1), asyncio.Event()
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        started.set_result((runner.addresses[0][1], asyncio.get_running_loop(), stopping))
        await stopping.wait()
        await runner.cleanup()

    thread = threading.Thread(target=asyncio.run, args=(serve(),), daemon=True)
    thread.start()
    port, loop, stopping = started.result(60)
    try:
        yield f"http://127.0.0.1:{port}"
    finally:
        loop.call_soon_threadsafe(stopping.set)
        thread.join()


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET.split())


class Html(HTMLParser):
    """A page's tags, and the text inside each element that has an id."""

    def __init__(self, html):
        super().__init__()
        self.tags, self._open, self._texts = [], [], {}
        self.feed(html)

    def __getitem__(self, id):
        return " ".join("".join(self._texts[id]).split())

    def __contains__(self, id):
        return id in self._texts

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        if tag not in ("meta", "link", "input", "br", "hr"):
            self._open.append(self._texts.setdefault(dict(attributes).get("id"), []))

    def handle_startendtag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_endtag(self, tag):
        self._open.pop()

    def handle_data(self, data):
        for text in {id(each): each for each in self._open}.values():
            text.append(data)
