"""The web board's aiohttp application: routes, session check, page handlers and the memorials' search."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from hashlib import sha256
from http import HTTPStatus
from pathlib import PurePosixPath
from typing import get_args
from urllib.parse import parse_qsl, quote

from aiohttp import web
from redis import RedisError

from bot.board import edict_page, login, overview, spending
from bot.board.rendering import FOLDER, POLICY, render
from config.settings import Language, Settings
from config.text import shorten
from storage import blobs, dockets, memorials, preferences
from storage.records.report import Memorial
from storage.store import R, Reader, Store, StoreError, Table

NUMBER = "[0-9]{1,9}"
LANGUAGE_COOKIE = "sansheng-language"
HEADERS = {
    "Content-Security-Policy": f"{POLICY}; style-src 'self'; script-src 'self'; connect-src 'self'; "
    "img-src 'self'; form-action 'self'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Robots-Tag": "noindex",
}
HITS_PER_PAGE = 25
BEFORE_CHARS = 40
AFTER_CHARS = 140


class NotFound(Exception):
    """The URL names nothing that is stored."""


@dataclass
class PageRequest:
    request: web.Request
    store: Store
    settings: Settings
    form: dict[str, str]
    print_link: Callable[[], None] | None
    admitted: bool = False

    @property
    def cookie(self) -> str:
        """Browsers share cookies between ports, so each home's board names its own."""
        return "sansheng-" + sha256(bytes(self.settings.home)).hexdigest()[:8]

    @property
    def session(self) -> str:
        return self.request.cookies.get(self.cookie, "")

    @property
    def root(self) -> str:
        """Links are relative, so that a proxy may serve the board under any path."""
        return "../" * (self.request.rel_url.raw_path.count("/") - 1) or "./"

    @property
    def language(self) -> str:
        wishes = [self.request.query.get("lang"), self.request.cookies.get(LANGUAGE_COOKIE)]
        return next((wish for wish in wishes if wish and wish in get_args(Language)), self.settings.language)

    def page(self, template: str, status: int = HTTPStatus.OK, **values: object) -> web.Response:
        other = next(each for each in get_args(Language) if each != self.language)
        html = render(
            template,
            self.settings,
            self.language,
            root=self.root,
            admitted=self.admitted,
            switch="?" + self.request.rel_url.update_query(lang=other).raw_query_string,
            **values,
        )
        tag = f'"{sha256(html).hexdigest()[:32]}"'
        if status == HTTPStatus.OK and tag in self.request.headers.get("If-None-Match", ""):
            return web.Response(status=HTTPStatus.NOT_MODIFIED, headers={"ETag": tag})
        reply = web.Response(
            body=html, status=status, content_type="text/html", charset="utf-8", headers={"ETag": tag}
        )
        if "lang" in self.request.query:
            reply.set_cookie(LANGUAGE_COOKIE, self.language, max_age=12 * login.SESSION_S, samesite="Lax")
        return reply

    def notice(self, status: int, name: str, detail: str = "", **values: object) -> web.Response:
        return self.page("notice", status, name=name, detail=detail, minutes=login.LINK_S // 60, **values)

    def lock_out(self, status: int, name: str) -> web.Response:
        """Say how to get a login link."""
        if self.print_link:
            self.print_link()
        return self.notice(status, "demo" if self.print_link else name)

    def go_home(self) -> web.Response:
        return web.Response(status=HTTPStatus.SEE_OTHER, headers={"Location": self.root})

    def record(self, table: Table[R]) -> R:
        """The record whose id is in the URL."""
        if found := self.store.get(table, int(self.request.match_info["id"])):
            return found
        raise NotFound


PageHandler = Callable[[PageRequest], web.Response]


def application(
    store: Store, settings: Settings, print_link: Callable[[], None] | None = None
) -> web.Application:
    """`print_link` is called when a visitor needs a login link, if the terminal is where they get one."""

    def handler(view: PageHandler, public: bool = False) -> Callable[[web.Request], Awaitable[web.Response]]:
        async def handle(request: web.Request) -> web.Response:
            form = dict(parse_qsl((await request.read()).decode(errors="replace")))
            visit = PageRequest(request, store, settings, form, print_link)
            return await asyncio.to_thread(_respond, view, visit, public)

        return handle

    edict, memorial = f"/edicts/{{id:{NUMBER}}}", f"/memorials/{{id:{NUMBER}}}"
    app = web.Application()
    app.on_response_prepare.append(_add_headers)
    app.add_routes(
        [
            web.static("/static", FOLDER / "static"),
            web.get("/login/{token}", handler(_offer_login, public=True)),
            web.post("/login/{token}", handler(_log_in, public=True)),
            web.post("/logout", handler(_log_out)),
            web.get("/", handler(_board)),
            web.get(edict, handler(_edict)),
            web.get(edict + ".html", handler(_edict_file)),
            web.get(f"{edict}/{{kind:files|attachments}}/{{index:{NUMBER}}}", handler(_file)),
            web.get("/officials", handler(_officials)),
            web.get("/memorials", handler(_memorials)),
            web.get(memorial, handler(_memorial)),
            web.get(memorial + ".md", handler(_memorial_file)),
            web.get("/{rest:.*}", handler(_not_found)),
        ]
    )
    return app


def _respond(view: PageHandler, visit: PageRequest, public: bool) -> web.Response:
    try:
        visit.settings = preferences.in_force(visit.store, visit.settings)
        visit.admitted = login.is_session(visit.store, visit.settings, visit.session)
        if not (visit.admitted or public):
            return visit.lock_out(HTTPStatus.UNAUTHORIZED, "locked")
        return view(visit)
    except NotFound:
        return visit.notice(HTTPStatus.NOT_FOUND, "missing")
    except StoreError as error:
        return visit.notice(HTTPStatus.INTERNAL_SERVER_ERROR, "damaged", str(error) if visit.admitted else "")
    except RedisError:
        return visit.notice(HTTPStatus.SERVICE_UNAVAILABLE, "away")


async def _add_headers(request: web.Request, reply: web.StreamResponse) -> None:
    reply.headers.update(HEADERS)
    reply.headers["Cache-Control"] = "no-cache" if request.path.startswith("/static/") else "no-store"


def _offer_login(visit: PageRequest) -> web.Response:
    if login.is_valid_link(visit.store, visit.settings, visit.request.match_info["token"]):
        return visit.notice(HTTPStatus.OK, "enter", nonce=login.new_token())
    return _used_link(visit)


def _log_in(visit: PageRequest) -> web.Response:
    token, board = visit.request.match_info["token"], visit.settings.board
    session = visit.store.transact(
        lambda tx: login.redeem(tx, visit.settings, token, visit.form.get("nonce", ""))
    )
    if session is None:
        return _used_link(visit)
    reply = visit.go_home()
    secure = bool(board and board.url and board.url.startswith("https:"))
    reply.set_cookie(
        visit.cookie, session, max_age=login.SESSION_S, httponly=True, samesite="Lax", secure=secure
    )
    return reply


def _used_link(visit: PageRequest) -> web.Response:
    """People open the link in their chat again to get back to the board."""
    return visit.go_home() if visit.admitted else visit.lock_out(HTTPStatus.FORBIDDEN, "spent")


def _log_out(visit: PageRequest) -> web.Response:
    visit.store.transact(lambda tx: login.log_out(tx, visit.session))
    reply = visit.go_home()
    reply.del_cookie(visit.cookie)
    return reply


def _board(visit: PageRequest) -> web.Response:
    return visit.page("board", board=overview.read(visit.store, visit.settings, "all" in visit.request.query))


def _edict(visit: PageRequest) -> web.Response:
    return visit.page("edict", page=edict_page.read(visit.store, visit.record(dockets.EDICTS)))


def _edict_file(visit: PageRequest) -> web.Response:
    edict = visit.record(dockets.EDICTS)
    html = edict_page.standalone_page(visit.store, visit.settings, edict, visit.language)
    return _download(f"edict-{edict.id}.html", html)


def _file(visit: PageRequest) -> web.Response:
    edict, named = visit.record(dockets.EDICTS), visit.request.match_info
    files = edict_page.deliverables(edict) if named["kind"] == "files" else edict.attachments
    if (index := int(named["index"])) >= len(files):
        raise NotFound
    return _download(PurePosixPath(files[index].name).name, blobs.get(visit.store, files[index].blob))


def _officials(visit: PageRequest) -> web.Response:
    return visit.page("officials", accounts=spending.read(visit.store, visit.settings))


def _memorials(visit: PageRequest) -> web.Response:
    query, page = visit.request.query.get("q", ""), visit.request.query.get("page", "1")
    if not (page.isdecimal() and len(page) <= 6 and int(page) > 0):
        raise NotFound
    return visit.page("memorials", results=search_results(visit.store, query, int(page)))


def _memorial(visit: PageRequest) -> web.Response:
    return visit.page("memorial", memorial=visit.record(dockets.MEMORIALS))


def _memorial_file(visit: PageRequest) -> web.Response:
    memorial = visit.record(dockets.MEMORIALS)
    return _download(f"memorial-{memorial.id}.md", memorial.text.encode())


def _not_found(visit: PageRequest) -> web.Response:
    raise NotFound


def _download(name: str, data: bytes) -> web.Response:
    """Whatever the file is, the browser saves it and does not render it."""
    disposition = f"attachment; filename*=UTF-8''{quote(name, safe='')}"
    return web.Response(
        body=data, content_type="application/octet-stream", headers={"Content-Disposition": disposition}
    )


@dataclass(frozen=True)
class SearchHit:
    memorial: Memorial
    excerpt: tuple[str, str, str]
    """What comes before the first word that matched, that word, and what follows."""


@dataclass(frozen=True)
class SearchResults:
    query: str
    page: int
    hits: list[SearchHit]
    more: bool


def search_results(reader: Reader, query: str, page: int) -> SearchResults:
    found = memorials.search(reader, query, count=HITS_PER_PAGE + 1, skip=(page - 1) * HITS_PER_PAGE)
    spellings = [re.escape(spelling) for term in memorials.terms_of(query) for spelling in term]
    pattern = re.compile("|".join(spellings), re.IGNORECASE)
    shown = [SearchHit(each, _excerpt(each, pattern)) for each in found[:HITS_PER_PAGE]]
    return SearchResults(query, page, shown, len(found) > HITS_PER_PAGE)


def _excerpt(memorial: Memorial, pattern: re.Pattern[str]) -> tuple[str, str, str]:
    text = " ".join(memorial.content.split())
    start, end = match.span() if (match := pattern.search(text)) else (0, 0)
    before = "…" * (start > BEFORE_CHARS) + text[max(0, start - BEFORE_CHARS) : start]
    return before, text[start:end], shorten(text[end:], AFTER_CHARS)
