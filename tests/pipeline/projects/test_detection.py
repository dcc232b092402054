import json
import subprocess

import pytest

from pipeline.projects.detection import PROGRAMS, detect

PYTEST = "python -m pytest -q"
TESTS = {"tests/test_shop.py": ""}
PACKAGE = "[build-system]\n[project]\nname = 'shop'\n[project.optional-dependencies]\ntest = []\ndocs = []\n"


def package(test="node --test", **fields):
    return {"package.json": json.dumps({"scripts": {"test": test}, **fields})}


def found(files, without=()):
    return detect(files, lambda path: files[path].encode(), set(PROGRAMS) - set(without))


@pytest.mark.parametrize(
    ("files", "tool", "setup", "test"),
    [
        ({"uv.lock": "", "pyproject.toml": PACKAGE, **TESTS}, "uv", "uv sync --locked --extra test", PYTEST),
        ({"pyproject.toml": "[tool.uv]\n"}, "uv", "uv sync", None),
        ({"poetry.lock": "", **TESTS}, "poetry", "POETRY_VIRTUALENVS_IN_PROJECT=true poetry install", PYTEST),
        ({"pyproject.toml": PACKAGE, **TESTS}, "pip", "pip install -e '.[test]'", PYTEST),
        ({"pyproject.toml": "not [ toml", **TESTS}, "pip", None, PYTEST),
        (
            {"requirements.txt": "", "requirements-docs.txt": "", "manage.py": "", "shop/tests.py": ""},
            "pip",
            "pip install -r requirements.txt",
            "python manage.py test -v 2",
        ),
        (
            {"setup.py": "", "manage.py": "", "setup.cfg": "[tool:pytest]", **TESTS},
            "pip",
            "pip install -e .",
            PYTEST,
        ),
        ({"package-lock.json": "", **package()}, "npm", "npm ci", "npm test"),
        (package('echo "Error: no test specified"'), "npm", "npm install --no-package-lock", None),
        (
            {"pnpm-lock.yaml": "", "package-lock.json": "", **package()},
            "pnpm",
            "pnpm install --frozen-lockfile",
            "pnpm test",
        ),
        (package(packageManager="pnpm@9.1.0"), "pnpm", "pnpm install", "pnpm test"),
        ({"yarn.lock": "", **package()}, "yarn", "yarn install --frozen-lockfile", "yarn test"),
        (
            {"yarn.lock": "", **package(packageManager="yarn@4.1.0")},
            "yarn",
            "corepack enable && yarn install --immutable",
            "yarn test",
        ),
        (
            {"Cargo.toml": "[workspace]", "a/Cargo.toml": ""},
            "cargo",
            "cargo fetch",
            "cargo test --offline --workspace",
        ),
        ({"go.mod": "", "Makefile": "test:\n"}, "go", "go mod download", "go test ./..."),
        ({"Makefile": "test := 1\ncheck: all\n"}, "make", None, "make check"),
        (
            {"my app/go.mod": ""},
            "go (my app/)",
            "(cd 'my app' && go mod download)",
            "(cd 'my app' && go test -v ./...)",
        ),
    ],
)
def test_the_commands_follow_from_the_files(files, tool, setup, test):
    detection = found(files)
    assert (detection.tools, detection.setup, detection.test) == ([tool], setup, test)


@pytest.mark.parametrize(
    ("files", "offline"),
    [({"pom.xml": ""}, " -o "), ({"build.gradle.kts": "", "gradlew": ""}, " --offline ")],
)
def test_java_is_fetched_by_the_setup_and_tested_offline(files, offline):
    detection = found(files, without=["gradle"])
    assert offline in detection.test and offline not in detection.setup


@pytest.mark.parametrize(
    "files",
    [
        {},
        TESTS,
        {"Makefile": "all:\n"},
        {"package.json": "[1"},
        {"examples/go.mod": "", "docs/requirements.txt": ""},
    ],
)
def test_nothing_is_found_without_a_manifest_of_the_project_itself(files):
    assert found(files).tools == []


def test_a_package_manager_is_fetched_and_a_missing_toolchain_is_named():
    files = {"pnpm-lock.yaml": "lockfileVersion: '6.0'\n", "Cargo.toml": "", **package()}
    detection = found(files, without=["pnpm", "cargo"])
    assert detection.setup == "npm install -g pnpm@8 && pnpm install --frozen-lockfile"
    assert (detection.test, detection.missing) == ("pnpm test", ["cargo"])


def test_both_ecosystems_are_tested_even_if_the_first_fails():
    detection = found({"requirements.txt": "", **TESTS, "web/package.json": package()["package.json"]})
    assert detection.tools == ["pip", "npm (web/)"]
    programs = "python() { return 3; }; cd() { :; }; npm() { echo ran; }; "
    done = subprocess.run(["bash", "-c", programs + detection.test], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (3, "ran\n")
