"""From a repository's address to a proved, merged change that adds a dependency, on the real toolchains."""

import json
import os
import shutil
from dataclasses import dataclass
from threading import Event

import pytest

from pipeline.sandbox.registry import choose
from pipeline.sandbox.toolchains import discover
from pipeline.steps.trial import try_commands
from pipeline.workspace.scope import Scope
from pipeline.workspace.workspace import open_workspace
from storage import preferences
from storage.records.work import Snapshot
from tests.fakes.anthropic import call
from tests.fakes.registries import serve_crates, serve_go_modules
from tests.support.household import household
from tests.support.repos import commit, git, make_repo, with_project
from tests.support.scripts import DONE, edict, plan, subtask, turns, write
from tests.support.web import Site

WAIT_S = 150
pytestmark = [pytest.mark.downloads, pytest.mark.timeout(2 * WAIT_S)]


@dataclass
class Repository:
    """It has one dependency and one test. The work adds one of each."""

    needs: str
    files: dict
    work: dict
    check: str
    add: str | None = None
    """The ministry's command. Without one, `work` holds the edited manifest."""
    lock: str | None = None
    """The command with which the owner made `lock_file`."""
    lock_file: str | None = None


def python_test(module, expected):
    return f"import {module}\n\n\ndef test_{module}():\n    assert {module}.name() == {expected!r}\n"


def node_test(module, expected):
    check = f"require('assert').equal(require('./{module}')(), {expected!r})"
    return f"require('node:test')('{module}', () => {check});\n"


def go_files(name):
    function = name.title()
    return {
        f"{name}.go": f'package shop\n\nimport "pantry.test/{name}"\n\n'
        f"func {function}() string {{ return {name}.Name() }}\n",
        f"{name}_test.go": f'package shop\n\nimport "testing"\n\n'
        f'func Test{function}(t *testing.T) {{ if {function}() != "{name}" {{ t.Fail() }} }}\n',
    }


def rust_files(*names):
    source = "".join(f"pub fn {name}() -> String {{ {name}::name().to_string() }}\n" for name in names)
    test = '#[test]\nfn {0}() {{ assert_eq!(shop::{0}(), "{0}"); }}\n'
    return {"src/lib.rs": source, f"tests/{names[-1]}.rs": test.format(names[-1])}


def package_json(**more):
    dependencies = {"is-number": "7.0.0", **more}
    return json.dumps({"name": "shop", "scripts": {"test": "node --test"}, "dependencies": dependencies})


PYTHON = {
    "shop.py": "import six\n\n\ndef name():\n    return six.ensure_str(b'shop')\n",
    "test_shop.py": python_test("shop", "shop"),
}
PYTHON_WORK = {
    "domain.py": "import idna\n\n\ndef name():\n    return idna.encode('茶.test').decode()\n",
    "test_domain.py": python_test("domain", "xn--cl1a.test"),
}
PIP, PIP_WORK = {"requirements.txt": "six==1.16.0\n"}, {"requirements.txt": "six==1.16.0\nidna==3.10\n"}
UV = '[project]\nname = "shop"\nversion = "1"\nrequires-python = ">=3.9"\ndependencies = ["six==1.16.0"]\n'
NODE = {
    "package.json": package_json(),
    "shop.js": "module.exports = function () { return String(require('is-number')(1)); };\n",
    "shop.test.js": node_test("shop", "true"),
}
NODE_WORK = {
    "wait.js": "module.exports = function () { return require('ms')(60000); };\n",
    "wait.test.js": node_test("wait", "1m"),
}
CARGO = """\
[package]
name = "shop"
version = "1.0.0"
edition = "2021"

[dependencies]
water = { version = "1", registry = "pantry" }
"""
REPOSITORIES = {
    "pip": Repository("sh", PYTHON | PIP, PYTHON_WORK | PIP_WORK, "python -m pytest -q"),
    "uv": Repository(
        *("sh", PYTHON | {"pyproject.toml": UV}, PYTHON_WORK, "uv run python -m pytest -q"),
        add="uv add idna==3.10",
        lock="pip install -q --target $TMPDIR/uv uv && $TMPDIR/uv/bin/uv lock",
        lock_file="uv.lock",
    ),
    "npm": Repository(
        *("npm", NODE, NODE_WORK, "npm test"),
        add="npm install ms@2.1.3",
        lock="npm install --package-lock-only",
        lock_file="package-lock.json",
    ),
    "pnpm": Repository(
        *("npm", NODE, NODE_WORK, "pnpm test"),
        add="pnpm add ms@2.1.3",
        lock="npx --yes pnpm@10 install --lockfile-only",
        lock_file="pnpm-lock.yaml",
    ),
    "cargo": Repository(
        "cargo",
        {"Cargo.toml": CARGO, ".gitignore": "/target\n"} | rust_files("water"),
        *(rust_files("water", "leaves"), "cargo test"),
        add="cargo add leaves --registry pantry",
        lock="cargo generate-lockfile",
        lock_file="Cargo.lock",
    ),
    "go": Repository(
        "go",
        {"go.mod": "module shop\n\ngo 1.18\n\nrequire pantry.test/water v1.0.0\n"} | go_files("water"),
        *(go_files("leaves"), "go test ./..."),
        add="go get pantry.test/leaves@v1.0.0",
        lock="go mod tidy",
        lock_file="go.sum",
    ),
}


@pytest.fixture
def make(store, settings, tmp_path, monkeypatch):
    """Commits a repository's files, with the lock file that its real package manager writes."""
    if not choose(settings.sandbox.mode).confines:
        pytest.skip("Commands that were only found are tried in a sandbox, and there is none")
    with Site() as site:
        for name, value in serve_go_modules(site, "water", "leaves").items():
            monkeypatch.setenv(name, value)
        cargo_settings = {".cargo/config.toml": serve_crates(site, "water", "leaves")}

        def make(case):
            if not shutil.which(case.needs, path=os.pathsep.join(map(str, discover().path))):
                pytest.skip(f"{case.needs} is not installed")
            repo = make_repo(
                tmp_path / "shop", case.files | (cargo_settings if case.needs == "cargo" else {})
            )
            if case.lock:
                scope = Scope(store, with_project(settings, repo), Event(), None, "shop")
                with open_workspace(scope, head_of(repo)) as workspace:
                    done = workspace.run(case.lock, network=True)
                    assert done.exit_code == 0, done.output
                    commit(repo, {case.lock_file: workspace.files.read_bytes(case.lock_file)})
            return repo

        yield make


def head_of(repo):
    head = git(repo, "rev-parse", "HEAD")
    return Snapshot(commit=head, base=head)


def decide(house, wanted):
    """Go ahead with the next decision, which must be this one."""
    question = house.owner.wait_for_decision(WAIT_S)
    assert wanted in question.text, "\n".join([*house.owner.texts, *house.results(phase="work")])
    house.owner.press(question, 1)


def deliver(house, case, tools, offer):
    """Three taps: the commands, the new dependency, and the offer."""
    paths = [*case.work, "pyproject.toml", "package.json", "Cargo.toml", "go.mod", case.lock_file]
    add = [call("update_dependencies", command=case.add), call("run", command=case.check)] if case.add else []
    house.script(
        triage=edict(project="shop"),
        plan=plan(subtask("T1", *dict.fromkeys(filter(None, paths)), check=case.check)),
        work=turns(write(case.work), *add, DONE),
    )
    house.owner.say("in shop, add a feature that needs a new package")
    decide(house, f"shop uses {tools}.")
    decide(house, "dependencies be installed")
    decide(house, offer)
    report, results = house.edict().report, house.results(phase="work")
    assert (report.status, report.proof) == ("delivered", "proved"), house.owner.texts
    assert not case.add or results[-1].startswith("Exit code 0"), results
    assert house.edict().subtasks["T1"].rejections == 0


def passes_on(house, repo):
    """After a fresh setup on the owner's commit, which a lock file that was left behind would fail."""
    scope = Scope(house.store, preferences.in_force(house.store, house.settings), Event(), None, "shop")
    trial = try_commands(scope, head_of(repo), afresh=True)
    assert (trial.problem, trial.run and trial.run.exit_code) == (None, 0), trial.output
    return len(trial.run.named("passed"))


@pytest.mark.parametrize("tool", REPOSITORIES)
def test_an_address_is_all_that_it_takes(store, settings, make, tool):
    case = REPOSITORIES[tool]
    repo = make(case)
    with household(store, settings) as house:
        house.owner.ask(f"/project add {repo.as_uri()}", "shop")
        deliver(house, case, tool, "Push")
        house.owner.wait_for("Pushed edict/1", WAIT_S)
        git(repo, "merge", "edict/1")
        assert passes_on(house, repo) == 2
    changed = set(git(repo, "diff", "--name-only", "@{1}").split())
    assert len(changed - case.work.keys()) == (2 if case.lock else 0) and case.work.keys() <= changed


def test_two_ecosystems_with_no_lock_file_take_one_approval_and_are_merged(store, settings, make):
    def in_web(files):
        return {f"web/{path}": text for path, text in files.items()}

    work = PYTHON_WORK | PIP_WORK | in_web(NODE_WORK | {"package.json": package_json(ms="2.1.3")})
    case = Repository("npm", PYTHON | PIP | in_web(NODE), work, "pytest -q && cd web && npm test")
    repo = make(case)
    with household(store, with_project(settings, repo)) as house:
        deliver(house, case, "pip, npm (web/)", "Merge into main?")
        house.owner.wait_for("Merged edict/1 into main", WAIT_S)
        assert passes_on(house, repo) == 4
    assert set(git(repo, "diff", "--name-only", "@{1}").split()) == work.keys()
