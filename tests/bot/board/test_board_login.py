import socket

import pytest

from bot.board import login
from bot.board.server import serve
from config.settings import BoardSettings, RedisSettings
from config.words import flatten, words_for
from storage import people
from storage.connection import connect
from storage.locks import open_lock, try_lock
from storage.records.chat import Person
from tests.support.board import Html, serving

PRIVATE = ["/", "/edicts/1", "/edicts/1.html", "/edicts/1/files/0", "/edicts/1/attachments/0", "/officials"]
PRIVATE += ["/memorials", "/memorials/1", "/memorials/1.md", "/edicts/2", "/elsewhere"]


def test_nothing_is_shown_without_a_login(site, web):
    site.archive(["a secret order"])
    stranger, (cookie,) = site.client(), web.cookies
    unused_link = site.link().rpartition("/")[2]
    for session in ("", "guess", unused_link):
        for path in PRIVATE:
            reply = stranger.get(path, headers={"Cookie": f"{cookie}={session}"})
            assert reply.status_code == 401, path
            assert "/board" in reply.text and "Matter" not in reply.text and "secret" not in reply.text


def test_a_preview_does_not_use_the_link_up_and_a_login_does(site):
    link, preview, owner, latecomer = site.link(), site.client(), site.client(), site.client()
    assert preview.head(link).status_code == preview.get(link).status_code == 200
    assert not preview.cookies

    entered = owner.post(link, follow_redirects=True)
    assert entered.status_code == 200 and entered.url.path == "/"
    cookie = entered.history[0].headers["Set-Cookie"]
    assert "HttpOnly" in cookie and "SameSite=Lax" in cookie and "Secure" not in cookie

    assert latecomer.get(link).status_code == latecomer.post(link).status_code == 403
    assert latecomer.get("/").status_code == 401
    assert owner.get(link, follow_redirects=True).url.path == "/"


def test_links_and_sessions_expire_and_are_stored_only_as_hashes(site, web, store):
    secrets = [site.link().rpartition("/")[2], *web.cookies.values()]
    (link,), (session,) = (
        store.redis.keys(table.key("*")) for table in (people.BOARD_LINKS, people.BOARD_SESSIONS)
    )
    assert 0 < store.redis.ttl(link) <= login.LINK_S < store.redis.ttl(session) <= login.SESSION_S
    stored = b"".join([link, session, *store.redis.mget(link, session)]).decode()
    assert not any(secret in stored for secret in secrets)


def test_logging_out_ends_the_session_itself(site, web):
    copied = site.client()
    copied.cookies.update(web.cookies)
    assert copied.get("/").status_code == 200
    assert web.post("/logout", follow_redirects=True).status_code == 401
    assert copied.get("/").status_code == 401


def test_a_revoked_emperor_loses_the_board(site, store):
    regent, client = Person(channel="telegram", id="7"), site.client()
    store.transact(lambda tx: people.admit(tx, regent, 0))
    spare = site.link(regent)
    assert client.post(site.link(regent), follow_redirects=True).status_code == 200
    store.transact(lambda tx: people.revoke(tx, regent.key))
    assert client.get("/").status_code == 401
    assert client.post(spare).status_code == 403

    store.transact(lambda tx: people.admit(tx, regent, 1))
    assert (client.get("/").status_code, client.post(spare).status_code) == (401, 403)
    assert client.post(site.link(regent), follow_redirects=True).status_code == 200


def test_an_emperor_taken_out_of_the_settings_and_put_back_has_no_old_login(store, settings):
    def naming(*numbers):
        return settings.model_copy(
            update={"signal": settings.signal.model_copy(update={"emperors": numbers})}
        )

    both, one = naming("+15550001", "+15550002"), naming("+15550002")

    def logins(tx, number):
        asker = people.identify(tx, both, "signal", f"uuid{number}", aliases=[number])
        used, spare = (login.login_link(tx, both, asker).rpartition("/")[2] for _ in range(2))
        return login.redeem(tx, both, used), spare

    def work(session, link):
        return login.is_session(store, both, session), login.is_valid_link(store, both, link)

    gone, kept = store.transact(lambda tx: [logins(tx, number) for number in both.signal.emperors])
    assert work(*gone) == (True, True)
    store.transact(lambda tx: people.end_revoked_board_logins(tx, one))
    assert (work(*gone), work(*kept)) == ((False, False), (True, True))


def test_a_second_tap_on_log_in_works_though_the_first_reply_never_came(site):
    link = site.link()

    def form():
        (field,) = (each for tag, each in Html(site.client().get(link).text).tags if tag == "input")
        return {field["name"]: field["value"]}

    own, anothers, browser = form(), form(), site.client()
    assert site.client().post(link, data=own).status_code == 303
    assert browser.post(link, data=own, follow_redirects=True).status_code == 200
    assert site.client().post(link, data=anothers).status_code == 403
    browser.post("/logout")
    assert browser.post(link, data=own).status_code == 403


def test_behind_an_https_proxy_the_cookie_is_secure_and_links_keep_its_path(site, store, settings):
    settings = settings.model_copy(update={"board": BoardSettings(url="https://example.org/court/")})
    base, _, path = store.transact(lambda tx: login.login_link(tx, settings)).partition("/login/")
    assert base == "https://example.org/court"
    reply = site.client(site.enter_context(serving(store, settings))).post(f"/login/{path}")
    assert "Secure" in reply.headers["Set-Cookie"] and reply.headers["Location"] == "../"


@pytest.mark.parametrize(
    ("host", "url"), [("0.0.0.0", "http://127.0.0.1:80"), ("::", "http://[::1]:80"), ("nas", "http://nas:80")]
)
def test_a_link_names_a_host_that_a_browser_can_open(host, url):
    assert login.url_for(BoardSettings(host=host), 80) == url


def test_a_taken_port_is_reported_with_its_cure(settings, capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        board = BoardSettings(port=taken.getsockname()[1])
        assert serve(settings.model_copy(update={"board": board}), announce=True) == 2
    said = capsys.readouterr()
    assert f"port {board.port}" in said.err and "[board]" in said.err and not said.out


def test_no_link_is_given_to_whatever_holds_the_port(settings):
    def fault(port):
        board = BoardSettings(port=port)
        return flatten(login.why_no_link(settings.model_copy(update={"board": board}), words_for("en")))

    with socket.create_server(("127.0.0.1", 0)) as taken, open_lock(login.lock_path(settings)) as note:
        port = taken.getsockname()[1]
        assert f"cannot listen on 127.0.0.1, port {port}" in fault(port)
        assert "not running" in fault(0)
        assert try_lock(note)
        note.write(f"http://127.0.0.1:{port}".encode())
        assert fault(port) == ""


def test_an_absent_store_is_said_to_be_so(site, settings, tmp_path):
    settings = settings.model_copy(update={"redis": RedisSettings(url=f"unix://{tmp_path}/none")})
    reply = site.client(site.enter_context(serving(connect(settings, 0), settings))).get("/")
    assert reply.status_code == 503 and "The store is not answering" in reply.text


def test_asked_while_the_board_is_up_the_command_prints_a_link_to_it(site, settings, capsys):
    with open_lock(login.lock_path(settings)) as note:
        assert try_lock(note)
        note.write(site.url.encode())
        assert serve(settings, announce=True) == 0
    assert site.client().post(capsys.readouterr().out.split()[-1], follow_redirects=True).status_code == 200
