import io
import os
import pty
from contextlib import contextmanager

import pytest

from bot.channels.segments import Segment
from bot.channels.terminal.channel import CHAT, TerminalChannel
from bot.channels.terminal.screen import Screen
from config.words import code, plain
from storage import blobs, dockets, outbox
from storage.records.chat import Say, Send
from tests.support.gateway import serving
from tests.support.waiting import until


@pytest.fixture
def chat(settings, store):
    @contextmanager
    def chat(typed="", script=()):
        out = io.StringIO()
        with serving(
            settings, store, "terminal", TerminalChannel(settings, script, io.StringIO(typed), out)
        ) as end:
            yield out, end

    return chat


def transcript(chat, *arguments):
    with chat(*arguments) as (out, end):
        assert end.result(60) == 0
    return out.getvalue()


def test_piped_commands_are_answered_before_the_chat_ends(chat):
    shown = transcript(chat, "/help\r\n\n/pair")
    assert "/status" in shown and "already the emperor" in shown and "\x1b" not in shown


def test_files_are_saved_under_the_home_and_none_is_overwritten(chat, settings, store):
    for data in (b"first", b"second"):
        body = Send(file=blobs.put_file(store, "out/a.txt", data))
        store.transact(lambda tx, body=body: outbox.post(tx, CHAT, body))
    shown = transcript(chat)
    saved = {path: path.read_bytes() for path in (settings.home / "files").iterdir()}
    assert sorted(saved.values()) == [b"first", b"second"] and all(str(path) in shown for path in saved)


def test_control_characters_cannot_repaint_the_screen(chat, store):
    store.transact(lambda tx: outbox.post(tx, CHAT, Say(text=plain("Run?") + code("rm -rf x\r\x1b[Kls"))))
    assert "rm -rf x␍␛[Kls" in transcript(chat)


def test_an_attached_file_is_heard_and_the_chat_stays_while_the_court_works(chat, store, tmp_path):
    (tmp_path / "my data.csv").write_bytes(b"a,b")
    with chat(f'/attach nowhere.txt\n/attach "{tmp_path}/my data.csv" chart this\n') as (out, end):
        (step,) = until(lambda: dockets.desk(store, CHAT).steps).values()
        message = step.task.message
        assert (message.text, message.files[0].name, message.sender.role) == (
            "chart this",
            "my data.csv",
            "emperor",
        )
        assert "no file at nowhere.txt" in out.getvalue()
        with pytest.raises(TimeoutError):
            end.result(0.3)


def test_a_second_terminal_chat_is_refused(chat, store, capsys):
    with chat("hello\n"):
        until(lambda: dockets.desk(store, CHAT).steps)
        with chat() as (_, end):
            assert end.result(60) == 2
    assert "already open" in capsys.readouterr().err


def test_a_real_terminal_gets_styles(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    ours, theirs = pty.openpty()
    with os.fdopen(theirs, "w") as out, os.fdopen(ours, "rb", buffering=0) as screen:
        Screen(out).show([Segment("[red]bold[/red]", bold=True), Segment("hint", faint=True)])
        shown = b""
        while b"\n" not in shown:
            shown += os.read(screen.fileno(), 1000)
    assert b"\x1b[1m[red]bold[/red]" in shown and b"\x1b[2mhint" in shown
