"""What a ministry's command leaves running."""

import re
from contextlib import suppress

import pytest

from pipeline.workspace import WorkspaceError, toolbox
from storage.records.owner import ApprovedPackages
from tests.support.waiting import until

SERVE = "python -m http.server 8000 --bind 127.0.0.1"
FETCH = "python -c \"import urllib.request as u; print(u.urlopen('http://127.0.0.1:8000/page').read())\""
SWAP = """\
import os, sys
os.makedirs("real/inner")
os.symlink(sys.argv[1], "link")
while True:
    for name in ("real", "link"):
        os.rename(name, "swapped")
        os.rename("swapped", name)
"""


def hear(workspace, words):
    """All that later commands are told of the background, up to these words."""
    heard = []
    until(lambda: heard.append(workspace.run_in_session("true").background) or words in "".join(heard))
    return "".join(heard)


@pytest.mark.parametrize("mode", ["bubblewrap"], indirect=True)
@pytest.mark.parametrize(("command", "background"), [(SERVE, True), (f"nohup {SERVE} &", False)])
def test_a_server_answers_later_commands_until_it_is_stopped_and_never_a_check(
    enter, mode, command, background
):
    workspace = enter(mode)
    workspace.files.write("page", "tea")
    started = workspace.run_in_session(command, background=background)
    assert (started.running, started.exit_code) == (background, None if background else 0)
    fetched = until(lambda: (done := workspace.run_in_session(FETCH)).exit_code == 0 and done)
    assert fetched.output == "b'tea'\n" and "GET /page" in fetched.background
    assert "refused" in workspace.run(FETCH).output
    assert workspace.run_in_session("sleep 60", timeout=0.1).output.endswith("more than 0.1 s.]")
    assert workspace.run_in_session(FETCH).exit_code == 0
    stop = re.search("`(.*)`", started.background)[1]
    assert "has ended" in workspace.run_in_session(stop).background or hear(workspace, "has ended")
    assert "refused" in workspace.run_in_session(FETCH).output


def test_a_background_command_reports_its_output_and_its_failure(enter, mode):
    workspace = enter(mode)
    workspace.run_in_session("until [ -e go ]; do sleep 0.02; done; echo oops; exit 4", background=True)
    workspace.files.write("go", "")
    assert "oops" in hear(workspace, "has ended. Exit code 4.")


@pytest.mark.parametrize(
    ("greed", "limit"),
    [
        ("python -c 'import time; a = b\"x\" * (150 << 20); time.sleep(60)'", "100 MB of memory"),
        ("for n in $(seq 30); do sleep 60 & done", "20 processes"),
    ],
)
def test_limits_bind_a_server_between_commands_and_the_next_command_runs(enter, mode, greed, limit):
    workspace = enter(mode, command_memory_mb=100, command_processes=20)
    workspace.run_in_session(f"until [ -e go ]; do sleep 0.02; done; {greed}", background=True)
    workspace.files.write("go", "")
    until(lambda: workspace._shell._session.ended)
    after = workspace.run_in_session("echo fine")
    assert (after.exit_code, after.output) == (0, "fine\n") and limit in after.background


def test_a_command_that_kills_its_parent_spoils_no_later_one(enter, mode):
    workspace = enter(mode)
    assert "sandbox's own process ended" in workspace.run_in_session("kill -9 $PPID; sleep 60").output
    assert workspace.run_in_session("cat; echo 茶").output == "茶\n"


def test_new_packages_are_seen_and_the_end_of_the_servers_is_told(enter, mode, store):
    workspace = enter(mode)
    workspace.run_in_session("sleep 60 &")
    (layer := toolbox.layers_folder(workspace.scope.settings) / "greeter/lib").mkdir(parents=True)
    (layer / "greeter.py").write_text("print('hail')")
    store.transact(lambda tx: tx.put(toolbox.APPROVED, "all", ApprovedPackages(requirements=["greeter"])))
    done = workspace.run_in_session("python -m greeter")
    assert done.output == "hail\n" and "start it again" in done.background


def test_a_folder_that_keeps_turning_into_a_link_leads_the_host_nowhere(enter, mode, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "private").write_text("secret")
    (outside / "inner").mkdir(mode=0o500)
    workspace, seen = enter(mode), []
    workspace.files.write("swap.py", SWAP)
    assert workspace.run_in_session(f"python swap.py {outside}", background=True).running
    for _ in range(1000):
        with suppress(WorkspaceError):
            seen.append(workspace.files.listing())
        with suppress(WorkspaceError):
            seen.append(workspace.files.read("swapped/private"))
    for _ in range(3):
        with suppress(WorkspaceError):
            seen.append(workspace.git("ls-tree", "-r", workspace.snapshot().commit))
    assert seen and not re.search("private|secret", "".join(seen))
    assert (outside / "inner").stat().st_mode & 0o777 == 0o500
