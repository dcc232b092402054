"""A project's setup runs once, with the network, and every clone still imports its own code."""

import socket
from zipfile import ZipFile

import pytest

from pipeline.rules import events
from pipeline.workspace import vendored
from pipeline.workspace.workspace import open_workspace
from storage.records import tasks
from tests.support.code_steps import Job
from tests.support.repos import commit, make_repo, with_project

# What pip leaves behind: a dependency, a script, and the project itself, editable or copied.
INSTALL = """\
import json, os, pathlib, socket, sys, sysconfig

socket.create_connection(("127.0.0.1", int(sys.argv[1]))).close()
site, here = pathlib.Path(sysconfig.get_path("purelib")), os.getcwd()
(site / "dependency.py").write_text("NAME = 'dependency'")
script = pathlib.Path(sysconfig.get_path("scripts"), "shop")
script.write_text(f"#!{sys.executable}\\nimport dependency, shop\\nprint(dependency.NAME, shop.NAME)")
script.chmod(0o755)
if sys.argv[2] == "editable":
    (site / "__editable__.shop-1.pth").write_text(f"{here}/src")
else:
    (site / "shop.py").write_text(open("src/shop.py").read())
    (site / "shop-1.dist-info").mkdir()
    (site / "shop-1.dist-info/RECORD").write_text("shop.py,,")
    (site / "shop-1.dist-info/direct_url.json").write_text(json.dumps({"url": f"file://{here}"}))
"""


class Index:
    """Stands for a package index, and counts the visits."""

    def __init__(self, listener):
        self._listener = listener
        self.port = listener.getsockname()[1]

    def new_visits(self):
        try:
            self._listener.accept()[0].close()
        except BlockingIOError:
            return 0
        return 1 + self.new_visits()


@pytest.fixture
def index():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        yield Index(listener)


@pytest.fixture
def repo(tmp_path):
    files = {"install.py": INSTALL, "src/shop.py": "NAME = 'committed'", "requirements.txt": "a==1"}
    return make_repo(tmp_path / "shop", files)


@pytest.mark.parametrize(
    ("mode", "setup"),
    [
        ("bubblewrap", "python install.py {port} editable"),
        ("landlock", "python install.py {port} copied"),
        ("auto", "python -m venv --without-pip env && env/bin/python install.py {port} editable"),
    ],
    ids=["editable", "copied", "own environment"],
    indirect=["mode"],
)
def test_setup_runs_once_and_each_clone_imports_its_own_code(enter, mode, repo, index, setup):
    first, second = (enter(mode, repo, {"setup": setup.format(port=index.port)}) for _ in range(2))
    untouched = second.snapshot()
    first.files.write("src/shop.py", "NAME = 'first'")
    assert first.run("shop").output == "dependency first\n"
    spoil = first.run("""python -c 'import dependency; open(dependency.__file__, "w")'""")
    assert spoil.exit_code == 1 and "Errno" in spoil.output
    assert second.run("shop").output == "dependency committed\n"
    assert index.new_visits() == 1
    assert second.snapshot() == untouched


def test_the_real_pip_installs_a_wheel(enter, repo):
    with ZipFile(repo / "tea-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tea.py", "print('brewed')")
        wheel.writestr("tea-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tea\nVersion: 1\n")
        wheel.writestr("tea-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("tea-1.dist-info/RECORD", "")
    commit(repo, {})
    workspace = enter("auto", repo, {"setup": "pip install --no-index ./tea-1-py3-none-any.whl"})
    assert workspace.run("python -m tea").output == "brewed\n"


def test_node_packages_built_files_and_the_home_reach_each_clone(enter, mode, repo):
    setup = (
        "mkdir -p node_modules/.bin node_modules/tool ~/.toolchain; echo kept > ~/.toolchain/data; "
        "echo 'echo tool' > node_modules/tool/cli; chmod +x node_modules/tool/cli; "
        "ln -s ../tool/cli node_modules/.bin/tool; ln -s ../src node_modules/shop; echo built > built.txt"
    )
    workspace = enter(mode, repo, {"setup": setup})
    workspace.files.write("src/shop.py", "mine\n")
    done = workspace.run("tool; cat ~/.toolchain/data built.txt node_modules/shop/shop.py")
    assert done.output.split() == ["tool", "kept", "built", "mine"]
    snapshot = workspace.snapshot()
    assert workspace.git("diff", "--name-only", snapshot.base, snapshot.commit) == "src/shop.py\n"


def test_setup_runs_again_only_when_the_owner_changes_what_it_depends_on(enter, repo, index):
    def visits():
        workspace = enter("auto", repo, {"setup": f"python install.py {index.port} editable"})
        workspace.files.write("install.py", "raise SystemExit('A model wrote this.')")
        assert workspace.problems == []
        return index.new_visits()

    assert visits() == 1
    commit(repo, {"src/shop.py": "NAME = 'newer'"})
    assert visits() == 0
    commit(repo, {"requirements.txt": "a==2"})
    assert visits() == 1


def test_a_check_never_imports_the_copy_that_pip_made_of_the_project(enter, tmp_path, index):
    files = {
        "install.py": INSTALL.replace("src", "lib"),
        "lib/shop.py": "NAME = 'committed'",
        "a/shop.py": "",
    }
    repo = make_repo(tmp_path / "shop", files)
    workspace = enter("auto", repo, {"setup": f"python install.py {index.port} copied"})
    workspace.files.write("lib/shop.py", "NAME = 'mine'")
    assert workspace.run("shop").output == "dependency mine\n"
    workspace.run("rm lib/shop.py")
    with open_workspace(workspace.scope, workspace.snapshot()) as fresh:
        assert "No module named 'shop'" in fresh.run("shop").output


def test_a_failing_setup_stops_the_edict_with_its_output_and_runs_again_on_a_retry(
    store, settings, repo, tmp_path
):
    setup = f"test -e {tmp_path}/mended || {{ echo no such package; exit 7; }}"
    job = Job(store, with_project(settings, repo, setup=setup))
    outcome = job.do(tasks.Prepare())
    assert outcome.problem == "setup" and "exited with 7.\nno such package" in outcome.output
    (tmp_path / "mended").touch()
    assert isinstance(job.do(tasks.Prepare()), events.Prepared)


VENDOR = (
    "mkdir -p vendor/plain/lib vendor/names vendor/leads vendor/built; echo plain > vendor/plain/lib/a; "
    'echo "cat $PWD/src/shop.py" > vendor/names/run; ln -s ../../src vendor/leads/src; touch vendor/built/a.o'
)


@pytest.mark.parametrize("tracked", [{}, {"vendor/README": "Ours"}], ids=["new folder", "tracked folder"])
def test_a_large_vendor_folder_is_shared_but_for_what_leads_to_the_clone(enter, repo, monkeypatch, tracked):
    monkeypatch.setattr(vendored, "LEAST_FILES", 4)
    commit(repo, {"a": "", **tracked})
    first, second = (enter("auto", repo, {"setup": VENDOR}) for _ in range(2))
    assert first.run("echo spoilt > vendor/plain/lib/a").exit_code == 1
    second.files.write("src/shop.py", "mine\n")
    done = second.run("cat vendor/plain/lib/a vendor/leads/src/*; sh vendor/names/run; rm vendor/built/a.o")
    assert done.output.split() == ["plain", "mine", "mine"]
    snapshot = second.snapshot()
    assert second.git("diff", "--name-only", snapshot.base, snapshot.commit) == "src/shop.py\n"


@pytest.mark.parametrize(
    ("least", "more"), [(5, ""), (1, "; touch vendor/autoload.php")], ids=["small", "Composer"]
)
def test_other_vendor_folders_are_each_clones_own(enter, repo, monkeypatch, least, more):
    monkeypatch.setattr(vendored, "LEAST_FILES", least)
    first, second = (enter("auto", repo, {"setup": VENDOR + more}) for _ in range(2))
    assert first.run("echo mine > vendor/plain/lib/a").exit_code == 0
    assert second.run("cat vendor/plain/lib/a").output == "plain\n"
