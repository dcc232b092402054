"""The commands that are found fetch a dependency, and then run tests by name with no network."""

import json
import shutil
from threading import Event

import pytest

from pipeline.steps.trial import find_commands, try_found
from pipeline.workspace.scope import Scope
from storage.records.work import Snapshot
from tests.support.household import unattended
from tests.support.repos import git, make_repo, with_project

PYTHON = {"tests/test_shop.py": "import six\n\n\ndef test_shop():\n    assert six.PY3\n"}
PYPROJECT = '[project]\nname = "shop"\nversion = "1"\nrequires-python = ">=3.9"\ndependencies = ["six"]\n'
JS_TEST = "require('node:test')('shop', () => require('assert').equal(require('ms')('1s'), 1000));\n"
JAVA = {
    "src/test/java/ShopTest.java": "public class ShopTest { @org.junit.Test public void sums() {} }\n",
    ".gitignore": "target\nbuild\n",
}
POM = """<project><modelVersion>4.0.0</modelVersion>
<groupId>shop</groupId><artifactId>shop</artifactId><version>1</version>
<properties><maven.compiler.source>8</maven.compiler.source><maven.compiler.target>8</maven.compiler.target>
</properties><dependencies><dependency><groupId>junit</groupId><artifactId>junit</artifactId>
<version>4.13.2</version><scope>test</scope></dependency></dependencies></project>
"""


def node(folder="", **fields):
    manifest = {"scripts": {"test": "node --test"}, "dependencies": {"ms": "2.1.3"}, **fields}
    return {f"{folder}package.json": json.dumps(manifest), f"{folder}shop.test.js": JS_TEST}


REPOSITORIES = {
    "pip": ("sh", 1, PYTHON | {"requirements.txt": "six\n"}),
    "uv": ("sh", 1, PYTHON | {"pyproject.toml": PYPROJECT + "[tool.uv]\n"}),
    "poetry": ("sh", 1, PYTHON | {"pyproject.toml": PYPROJECT + "[tool.poetry]\npackage-mode = false\n"}),
    "npm": ("npm", 1, node()),
    "pnpm": ("npm", 1, node(packageManager="pnpm@9.15.0")),
    "yarn": ("npm", 1, node(packageManager="yarn@1.22.22")),
    "pip, npm (web/)": ("npm", 2, PYTHON | {"requirements.txt": "six\n"} | node("web/")),
    "Maven": ("mvn", 1, JAVA | {"pom.xml": POM}),
}


@pytest.mark.downloads
@pytest.mark.parametrize(
    "tools", [pytest.param(name, marks=[pytest.mark.heavy] * (name == "Maven")) for name in REPOSITORIES]
)
def test_found_commands_work_offline_after_their_setup(store, settings, tmp_path, tools):
    program, tests, files = REPOSITORIES[tools]
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    repo = make_repo(tmp_path / "shop", files)
    scope = Scope(store, unattended(with_project(settings, repo)), Event(), None, "shop")
    commit = git(repo, "rev-parse", "HEAD")
    trial = try_found(scope, Snapshot(commit=commit, base=commit), find_commands(scope, commit))
    assert (", ".join(trial.tools), trial.problem) == (tools, None), f"{trial.commands}\n{trial.output}"
    assert list(trial.run.tests.values()) == ["passed"] * tests, trial.output
