"""What a command can and cannot reach. Each refusal is tried with no sandbox too, where it must succeed."""

import json
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from uuid import uuid4

import psutil
import pytest

from pipeline.abort import Aborted
from pipeline.sandbox import registry
from pipeline.workspace.folders import sweep
from tests.support.process import ROOT, is_alive
from tests.support.repos import git, make_repo
from tests.support.waiting import until

SECRET = "a-secret-of-this-test"
KNOCK = """\
import json, socket, sys

def answers(family, kind, address):
    try:
        with socket.socket(family, kind) as client:
            client.connect(tuple(address) if isinstance(address, list) else address)
            client.send(b"PING\\r\\n")
    except OSError:
        return False
    return True

print(*sorted(name for name, door in json.load(open("doors.json")).items() if answers(*door)))
"""


def succeeding(workspace, commands):
    """The names of the commands that exit 0."""
    script = "\n".join(f"({command}) >/dev/null 2>&1 && echo {name}" for name, command in commands.items())
    return set(workspace.run(script).output.split())


def test_a_command_cannot_read_the_settings_the_key_or_anyones_files(enter, mode, settings, tmp_path):
    (settings.home / "config.toml").write_text(f'[model]\napi_key = "{SECRET}"\n')
    repo = make_repo(tmp_path / "shop", {"a.txt": "committed"})
    (repo / ".env").write_text(SECRET)
    neighbour = enter(mode)
    neighbour.files.write("draft.txt", SECRET)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, env={"ANTHROPIC_API_KEY": SECRET}) as worker:
        reads = {
            "settings": f"grep {SECRET} {settings.home}/config.toml",
            "linked": f"ln -s {settings.home}/config.toml soft && grep {SECRET} soft",
            "hard-linked": f"ln {settings.home}/config.toml hard && grep {SECRET} hard",
            "home-listing": f"ls {settings.home} | grep config.toml",
            "checkout": f"grep {SECRET} {repo}/.env",
            "other-clone": f"grep {SECRET} {neighbour.root}/draft.txt",
            "environment": f"grep {SECRET} /proc/{worker.pid}/environ",
            "through-proc": f"grep {SECRET} /proc/{worker.pid}/root{settings.home}/config.toml",
        }
        assert succeeding(enter(mode, repo), reads) == set()
        assert succeeding(enter("none", repo), reads) == set(reads)


@pytest.mark.parametrize("network", [False, True])
def test_a_command_inherits_no_secret_even_with_the_network(enter, monkeypatch, network):
    monkeypatch.setenv("ANTHROPIC_API_KEY", SECRET)
    monkeypatch.setenv("GH_TOKEN", SECRET)
    monkeypatch.setenv("PIP_INDEX_URL", f"http://owner:{SECRET}@index.test/simple")
    shown = enter().run("env", network=network).output
    assert SECRET not in shown
    assert ("PIP_INDEX_URL=http://index.test/simple" in shown) == network


@pytest.fixture
def doors(redis_url, store):
    """The real store's socket and listeners of our own, as (family, type, address)."""
    with ExitStack() as stack:

        def listen(family, kind, address):
            listener = stack.enter_context(socket.socket(family, kind))
            listener.bind(address)
            if kind == socket.SOCK_STREAM:
                listener.listen()
            return family, kind, address if family == socket.AF_UNIX else listener.getsockname()

        path = store.redis.connection_pool.connection_kwargs["path"]
        yield {
            "store": (socket.AF_UNIX, socket.SOCK_STREAM, path),
            "abstract": listen(socket.AF_UNIX, socket.SOCK_STREAM, f"\0{uuid4().hex}"),
            "tcp": listen(socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0)),
        }


def knock(workspace, doors, network=False):
    workspace.files.write("doors.json", json.dumps(doors))
    workspace.files.write("knock.py", KNOCK)
    done = workspace.run("python knock.py", network=network)
    assert done.exit_code == 0, done.output
    return set(done.output.split())


def test_a_command_reaches_no_listener_and_with_the_network_still_not_the_store(enter, mode, doors):
    assert knock(enter("none"), doors) == set(doors)
    workspace = enter(mode)
    assert knock(workspace, doors) == set()
    assert knock(workspace, doors, network=True) - {"abstract"} == {"tcp"}


def test_a_command_sends_no_datagram(enter, mode):
    with socket.socket(type=socket.SOCK_DGRAM) as listener:
        listener.bind(("127.0.0.1", 0))
        port = listener.getsockname()[1]
        enter(mode).run(f"echo confined >/dev/udp/127.0.0.1/{port}")
        enter("none").run(f"echo free >/dev/udp/127.0.0.1/{port}")
        assert listener.recv(100) == b"free\n"


@pytest.mark.parametrize("mode", ["landlock"], indirect=True)
def test_the_first_landlock_keeps_the_store_out_of_reach_too(enter, mode, doors, monkeypatch):
    """Its rules know nothing of sockets, so this is the system call filter's doing."""
    first = replace(registry.choose("landlock"), abi=1)
    monkeypatch.setitem(registry.SANDBOXES, "landlock", lambda: first)
    workspace = enter(mode)
    assert knock(workspace, doors) == set()
    assert knock(workspace, doors, network=True) == {"tcp"}


def test_a_command_writes_only_in_its_clone_and_scratch_folders(enter, mode, settings, tmp_path):
    repo = make_repo(tmp_path / "shop", {"a.txt": "committed"})
    outside = tmp_path / "outside"
    outside.mkdir()
    for name in ("appended", "removed", "moved"):
        (outside / name).write_text("old")
    workspace = enter(mode, repo)
    (mirror,) = settings.home.glob("projects/*.git")
    own = {"clone": "echo x > new", "home": "echo x > ~/new", "scratch": "echo x > $(mktemp)"}
    others = {
        "create": f"echo x > {outside}/new",
        "append": f"echo x >> {outside}/appended",
        "remove": f"rm {outside}/removed",
        "move": f"mv {outside}/moved .",
        "link": f"ln -s {outside} out && echo x > out/through",
        "checkout": f"echo x > {repo}/a.txt",
        "mirror": f"echo x > {mirror}/objects/planted",
        "our-git": "echo x > ../git/hooks/planted",
        "our-objects": "echo x > ../git/objects/planted",
        "python": "echo x > ../python/bin/planted",
    }
    assert succeeding(workspace, own | others) == set(own)
    # Under bubblewrap this may succeed, in a /tmp that ends with the command.
    workspace.run(f"echo x > {settings.home}/config.toml; echo x > ../planted")
    assert not (settings.home / "config.toml").exists() and not (workspace.root.parent / "planted").exists()
    assert {path.read_text() for path in outside.iterdir()} == {"old"} and not git(repo, "status", "-s")
    assert succeeding(enter("none", repo), own | others) == set(own | others)


def test_an_extra_folder_is_read_only_on_the_path_and_never_shows_the_home(enter, mode, settings, tmp_path):
    (settings.home / "config.toml").write_text(SECRET)
    tool = tmp_path / "工具 chain" / "bin" / "greet"
    tool.parent.mkdir(parents=True)
    tool.write_text("#!/bin/sh\necho hello\n")
    tool.chmod(0o755)
    repo = make_repo(tmp_path / "shop", {"a.txt": "committed"})
    commands = {
        "run": "greet",
        "write": f"echo x > '{tool}'",
        "work": "echo x > new && git status",
        "settings": f"cat {settings.home}/config.toml",
    }
    assert succeeding(enter(mode, repo), {"run": "greet", "work": "true"}) == {"work"}
    # The second of these folders holds Sansheng's home.
    workspace = enter(mode, repo, {"read_only": [str(tool.parents[1]), str(tmp_path)]})
    assert succeeding(workspace, commands) == {"run", "work"}


def test_python_pytest_and_git_work_and_sansheng_is_not_importable(enter, mode, tmp_path):
    test = "import ssl, sqlite3, shop\n\ndef test_it(tmp_path):\n    (tmp_path / 'a').write_text(shop.NAME)\n"
    workspace = enter(mode, make_repo(tmp_path / "shop", {"shop.py": "NAME = '店'\n", "test_shop.py": test}))
    done = workspace.run("pytest -q && git log --format=%s && git status -s && python3 -c 'import redis'")
    assert "1 passed" in done.output and "\nBegin\nTraceback" in done.output
    assert "No module named 'redis'" in done.output


class Sleepers:
    """A command whose children try to stay behind: in the background, in a new session, deaf to SIGTERM."""

    def __init__(self):
        self.seconds = f"120.{uuid4().int % 10**9}"
        sleep = f"sleep {self.seconds} >/dev/null 2>&1"
        self.command = f"{sleep} & (setsid {sleep} &); (trap '' TERM HUP; {sleep} &); "

    def alive(self):
        found = psutil.process_iter(["cmdline"])
        return [each for each in found if each.info["cmdline"] == ["sleep", self.seconds] and is_alive(each)]


@pytest.fixture
def sleepers():
    if sys.platform != "linux":
        pytest.skip("Only Linux hands orphans to the launcher.")
    sleepers = Sleepers()
    yield sleepers
    for process in sleepers.alive():
        with suppress(psutil.NoSuchProcess):
            process.kill()


EVERY_MODE = pytest.mark.parametrize("mode", ["bubblewrap", "landlock", "none"], indirect=True)


@EVERY_MODE
@pytest.mark.parametrize("outcome", ["exit", "cancel"])
def test_nothing_outlives_its_command_or_a_cancel(enter, mode, sleepers, outcome):
    workspace = enter(mode)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(workspace.run, sleepers.command + "until [ -e go ]; do sleep 0.05; done")
        until(lambda: len(sleepers.alive()) == 3)
        if outcome == "exit":
            workspace.files.write("go", "")
            assert running.result().exit_code == 0
        else:
            workspace.scope.stop.set()
            assert isinstance(running.exception(), Aborted)
    until(lambda: not sleepers.alive())


@EVERY_MODE
@pytest.mark.parametrize("outcome", ["close", "cancel", "timeout"])
def test_nothing_outlives_its_session_a_cancel_or_its_commands_time_limit(enter, mode, sleepers, outcome):
    workspace = enter(mode)
    if outcome == "timeout":
        assert workspace.run_in_session(sleepers.command + "sleep 60", timeout=0.5).exit_code is None
    else:
        assert workspace.run_in_session(sleepers.command).exit_code == 0
        until(lambda: len(sleepers.alive()) == 3)
        workspace.close() if outcome == "close" else workspace.scope.stop.set()
    until(lambda: not sleepers.alive())


WORKER = """\
import sys, threading
from config.settings import Settings
from pipeline.sandbox import process, session
from pipeline.workspace import folders

settings = Settings(home=sys.argv[1], sandbox={"mode": sys.argv[2]}, limits={"commands_at_once": 1})
stop = threading.Event()
with folders.private_folder(settings) as folder, folders.command_slot(settings, stop):
    here = folders.sandbox_dir(settings, folder, stop)
    argv = ["/bin/sh", "-c", sys.argv[3]]
    if sys.argv[4] == "session":
        session.Session(here, here.view(), settings.limits).start(argv).gone.wait(120)
    else:
        process.execute(here.sandbox, here.view(), argv, process.Bounds(120, 100), stop)
"""


@pytest.mark.parametrize("how", ["alone", "session"])
def test_nothing_outlives_a_killed_worker_and_its_slot_and_clone_are_freed(
    enter, mode, settings, sleepers, how
):
    argv = [sys.executable, "-c", WORKER, settings.home, mode, sleepers.command + "wait", how]
    with subprocess.Popen(argv, cwd=ROOT) as worker:
        try:
            until(lambda: len(sleepers.alive()) == 3 or worker.poll() is not None)
            sweep(settings)
            (abandoned,) = Path(settings.home, "workshop/clones").iterdir()
        finally:
            worker.kill()
    until(lambda: not sleepers.alive())
    workspace = enter(mode, commands_at_once=1)
    sweep(settings)
    assert not abandoned.exists()
    assert workspace.run("true").exit_code == 0


def test_a_command_cannot_signal_other_processes(enter, mode):
    if any("can kill" in gap for gap in registry.choose(mode).describe()):
        pytest.skip("This kernel's Landlock does not cover signals, as `doctor` says.")
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as ours:
        assert enter(mode).run(f"kill -0 {ours.pid}").exit_code == 1
        assert enter("none").run(f"kill -0 {ours.pid}").exit_code == 0
