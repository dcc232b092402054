"""The MCP client, against servers that work and servers that do not."""

import re
from threading import Event

import psutil
import pytest

from bot.cli.doctor import mcp_findings
from config.loading import SettingsError, secrets, settings_from
from config.words import words_for
from pipeline.agents.literals import as_meant
from pipeline.mcp import ServerError, returned_address
from pipeline.mcp.client import finish_sign_in
from pipeline.mcp.servers import Servers, is_among, tool_name
from storage.records.mcp import ServerTool
from tests.fakes.mcp import FakeMcp, command
from tests.support.model_steps import changed
from tests.support.ports import closed_address
from tests.support.process import is_alive
from tests.support.waiting import until


@pytest.fixture
def notes(tmp_path):
    (tmp_path / "notes.txt").write_text("Tea at four\n")
    yield tmp_path / "notes.txt"
    left = [each for each in psutil.Process().children(recursive=True) if each.status() != "zombie"]
    assert not [each for each in left if str(tmp_path / "notes.txt") in each.cmdline()]


@pytest.fixture
def serve(store, settings, notes):
    made = []

    def servers(**server):
        made.append(Servers(store, changed(settings, mcp={"notes": server}), Event()))
        return made[-1]

    yield servers
    for each in made:
        each.close()


def test_a_program_lists_every_page_and_gets_only_its_own_variables(serve, notes, monkeypatch):
    monkeypatch.setenv("SANSHENG_MODEL__API_KEY", "dummy")
    servers = serve(command=command(notes), env={"SHELF": "top"})
    assert [tool.name for tool in servers.listing("notes").tools] == ["add", "env.get", "read"]
    values = [
        servers.connection("notes").call("env.get", {"text": name})
        for name in ("SHELF", "SANSHENG_MODEL__API_KEY")
    ]
    assert values == [("top", False), ("unset", False)]


@pytest.mark.parametrize(
    ("how", "cause", "detail"),
    [
        ("die", "died", "out of ink"),
        ("hang", "silent", "1"),
        ("endless line", "flood", ""),
        ("chatter", "flood", ""),
    ],
)
def test_a_program_that_misbehaves_from_the_start_is_named_and_not_tried_at_every_step(
    serve, notes, how, cause, detail
):
    server = {"command": command(notes, how), "timeout_s": 1 if how == "hang" else 60}
    listing = serve(**server).listing("notes")
    assert (listing.fault, listing.detail) == (cause, detail)
    assert serve(**server).listing("notes").at == listing.at


@pytest.mark.parametrize(("how", "cause"), [("die", "died"), ("endless line", "flood")])
def test_after_a_call_goes_wrong_the_next_starts_the_program_again(serve, notes, how, cause):
    connection = serve(command=command(notes)).connection("notes")
    with pytest.raises(ServerError, match=cause):
        connection.call("add", {"text": how})
    assert connection.call("read", {}) == (f"Tea at four\n{how}\n", False)


def test_a_program_that_ended_between_two_calls_is_started_again(serve, notes):
    connection = serve(command=command(notes)).connection("notes")
    connection.connect()
    [program] = [each for each in psutil.Process().children() if str(notes) in each.cmdline()]
    program.terminate()
    until(lambda: not is_alive(program))
    assert connection.call("read", {}) == ("Tea at four\n", False)


def test_over_http_a_token_is_sent_and_an_endless_reply_is_cut_off(serve, notes):
    with FakeMcp(notes) as server:
        assert serve(url=server.url, token="wrong-token").listing("notes").fault == "token"
        assert "HTTP 404" in serve(url=server.origin).listing("notes").detail
        connection = serve(url=server.url, token=server.token).connection("notes")
        with pytest.raises(ServerError, match="flood"):
            connection.call("add", {"text": "endless line"})
        assert connection.call("read", {}) == ("Tea at four\n", False)


def test_a_pasted_address_signs_in_and_an_expired_token_is_refreshed(serve, store, notes):
    with FakeMcp(notes) as server:
        listing = serve(url=server.url).listing("notes")
        assert listing.fault == "sign_in"
        address = server.sign_in(listing.detail)
        assert returned_address(f"给你：<{address.removeprefix('http://')}>。") == address
        with pytest.raises(ServerError, match="oauth"):
            finish_sign_in(store, address.replace("state=", "state=old"), Event())
        assert finish_sign_in(store, address, Event()) == server.url
        server.token = "second-dummy-token"
        assert serve(url=server.url).connection("notes").call("read", {}) == ("Tea at four\n", False)


def test_doctor_tries_each_server_whatever_is_wrong_with_the_others(settings, notes):
    servers = {
        "gone": {"command": "no-such-program --stdio"},
        "away": {"url": f"http://{closed_address()}/mcp"},
        "notes": {"command": command(notes), "safe": ["notes__read", "raed"]},
    }
    gone, away, works, typo = mcp_findings(changed(settings, mcp=servers), words_for("en"))
    assert (gone.level, away.level, works.level, typo.level) == ("fault", "fault", "ok", "note")
    assert "no program no-such-program" in gone.text and "cannot be reached" in away.text
    assert "3, of which 1 need no tap" in works.text and "nearest: read" in typo.text


@pytest.mark.parametrize(
    ("server", "cure"),
    [
        ({}, "either command"),
        ({"command": ["x"], "url": "https://example.com"}, "either command"),
        ({"command": "npx", "args": ["-y"]}, "arguments go in command"),
        ({"command": ["x"], "token": "dummy"}, "in env"),
    ],
)
def test_a_servers_settings_are_checked(server, cure):
    with pytest.raises(SettingsError, match=cure):
        settings_from({"mcp": {"notes": server}})


def test_of_a_programs_variables_only_keys_are_redacted():
    settings = settings_from(
        {"mcp": {"notes": {"command": ["x"], "env": {"ROOT": "/notes", "API_KEY": "k"}}}}
    )
    assert secrets(settings) == ["k"]


def test_names_suit_every_provider_and_stay_apart():
    names = [tool_name("notes", tool) for tool in ("a_b", "a.b", "a b", "读", "写", "x" * 80, "x" * 81)]
    assert names[0] == "notes__a_b" and len(set(names)) == len(names)
    assert all(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name) for name in names)
    assert is_among(
        "notes", ServerTool(name="a.b", description="", input_schema={}, read_only=False), [names[1]]
    )


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"type": ["string", "null"]}, None),
        ({"anyOf": [{"type": "string"}, {"type": "null"}]}, None),
        (True, "[1]"),
        ({"enum": ["m", "M"]}, "M"),
        ({"type": "array", "items": True}, [None, "1"]),
        ({"type": "object", "properties": {}}, {"input": {"a": None}}),
        ({"properties": {"name": {}}, "additionalProperties": True}, {"Name": "a", "other": None}),
    ],
)
def test_arguments_that_a_servers_schema_allows_are_not_reshaped(schema, value):
    assert as_meant({"field": value}, {"properties": {"field": schema}}) == {"field": value}
