"""Commands that misbehave get a bounded result, and the workspace goes on."""

from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from typing import get_args

import psutil
import pytest

from config.settings import Limits, SandboxSettings
from pipeline.abort import Aborted
from pipeline.sandbox import disk, registry
from pipeline.sandbox.protocol import SandboxError
from pipeline.workspace import WorkspaceError, folders
from tests.support.waiting import until


@pytest.mark.parametrize(
    ("command", "limits", "reason"),
    [
        ("sleep 100", {"command_s": 0.2}, "it ran for more than 0.2 s"),
        ("exec >&- 2>&-; sleep 100", {"command_s": 0.2}, "it ran for more than 0.2 s"),
        (
            "for n in $(seq 20); do sleep 100 & done; wait",
            {"command_processes": 10},
            "more than 10 processes",
        ),
        (
            "python -c 'import time; held = b\"x\" * 70_000_000; time.sleep(100)'",
            {"command_memory_mb": 60},
            "more than 60 MB of memory",
        ),
    ],
    ids=["hang", "silent hang", "processes", "memory"],
)
def test_a_command_past_a_limit_is_cut_off_with_the_reason(enter, mode, command, limits, reason):
    workspace = enter(mode, **limits)
    done = workspace.run(command)
    assert done.exit_code is None and reason in done.output.splitlines()[-1]
    assert workspace.run("echo on", timeout=60).output == "on\n"


@pytest.mark.parametrize("how", ["run", "run_in_session"])
def test_a_command_that_fills_the_disk_is_stopped_and_can_be_cleaned_up_after(enter, monkeypatch, how):
    workspace = enter()
    run, junk = getattr(workspace, how), workspace.root / "junk"
    monkeypatch.setattr(disk.shutil, "disk_usage", lambda _: (10**11, 0, 10**8 if junk.exists() else 10**10))
    done = run("touch junk; sleep 100")
    assert done.exit_code is None and "disk is nearly full" in done.output
    assert run("sleep 0.1; rm junk").exit_code == 0


def test_a_flood_keeps_its_head_and_tail(enter, mode):
    done = enter(mode, output_chars=500).run("echo first; yes | head -c 20000000; echo last >&2; exit 3")
    assert done.exit_code == 3 and len(done.output) <= 500
    assert done.output.startswith("first\n") and done.output.endswith("last\n")
    assert "[… 19999" in done.output


def test_a_command_gets_no_input_and_may_print_any_bytes(enter):
    done = enter().run(r"cat; printf '中\377\0文'")
    assert (done.exit_code, done.output) == (0, "中\ufffd\0文")


@pytest.mark.parametrize("command", ["echo \0", "echo " + "x" * 100_000], ids=["NUL", "long"])
def test_a_command_that_no_shell_could_take_is_refused(enter, command):
    with pytest.raises(WorkspaceError, match="Write a script"):
        enter().run(command)


def test_a_file_stops_growing_at_twice_what_the_work_may_hold(enter, mode):
    workspace = enter(mode, file_mb=1, bundle_mb=1)
    assert workspace.run("head -c 10000000 /dev/zero > big").exit_code != 0
    assert (workspace.root / "big").stat().st_size == 2 << 20


def test_commands_wait_for_a_free_slot_and_a_cancel_ends_the_wait(enter):
    first, second, third, fourth = (enter(commands_at_once=2) for _ in range(4))
    with ThreadPoolExecutor(4) as pool:
        for each in (first, second):
            pool.submit(each.run, "touch began; until [ -e go ]; do sleep 0.05; done", timeout=60)
            until((each.root / "began").exists)
        waiting = pool.submit(third.run, "touch began")
        cancelled = pool.submit(fourth.run, "touch began")
        with pytest.raises(TimeoutError):
            waiting.result(0.3)
        fourth.scope.stop.set()
        assert isinstance(cancelled.exception(), Aborted)
        assert not (third.root / "began").exists()
        first.files.write("go", "")
        assert waiting.result().exit_code == 0
        second.files.write("go", "")


@pytest.mark.parametrize(
    ("host_gb", "container", "count"), [(1, "max", 1), (16, "max", 6), (16, str(6 << 30), 2)]
)
def test_the_slots_fit_the_memory(monkeypatch, tmp_path, host_gb, container, count):
    (tmp_path / "memory.max").write_text(f"{container}\n")
    monkeypatch.setattr(folders, "CONTAINER_MEMORY", [tmp_path / "memory.max"])
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=host_gb << 30))
    assert folders.commands_at_once(Limits()) == count


def test_the_settings_can_name_every_sandbox():
    assert {"auto", *registry.SANDBOXES} == set(get_args(SandboxSettings.model_fields["mode"].annotation))


@pytest.fixture
def broken_bubblewrap(tmp_path, monkeypatch):
    program = tmp_path / "bwrap"
    program.write_text("#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2; exit 1\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))


@pytest.mark.parametrize("mode", ["landlock"], indirect=True)
def test_landlock_stands_in_for_a_bubblewrap_that_fails(mode, broken_bubblewrap):
    assert registry.choose("auto").name == "landlock"


def test_with_no_sandbox_auto_asks_and_a_named_one_is_an_error(broken_bubblewrap, monkeypatch):
    monkeypatch.setitem(registry.SANDBOXES, "landlock", lambda: "this system has no Landlock")
    assert [registry.choose(mode).needs_approval for mode in ("auto", "ask", "none")] == [True, True, False]
    for mode, cause in (("bubblewrap", "uid map: Permission denied"), ("landlock", "no Landlock")):
        with pytest.raises(SandboxError, match=cause):
            registry.choose(mode)
