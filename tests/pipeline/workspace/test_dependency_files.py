"""Which changes to which files call for a new setup."""

import pytest

from pipeline.workspace.dependency_files import essence, read_by


@pytest.mark.parametrize(
    ("path", "is_read"),
    [
        *((path, True) for path in ("web/package.json", "pnpm-lock.yaml", "go.sum", "crates/a/Cargo.toml")),
        *((path, True) for path in ("requirements/dev.txt", "requirements-dev.txt", "scripts/get.sh")),
        *((path, False) for path in ("src/file-lock.js", "tests/fixtures/a/package.json", "Makefile")),
        (".sansheng/package.json", False),
    ],
)
def test_a_setup_reads_manifests_lock_files_and_what_it_names(path, is_read):
    assert read_by("npm ci && sh ./scripts/get.sh")(path) == is_read


NPM = '{"version": "1", "scripts": {"test": "a"}, "dependencies": {"ms": "2"}}'
NPM_LOCK = '{"version": "1", "packages": {"": {"version": "1"}, "node_modules/ms": {"version": "2"}}}'
PYTHON = '[project]\nversion = "1"\ndependencies = ["six"]\n[tool.ruff]\nfix = true\n'
CARGO_LOCK = '[[package]]\nname = "shop"\nversion = "1"\n[[package]]\nversion = "2"\nsource = "registry"\n'


@pytest.mark.parametrize(
    ("path", "text", "old", "new", "matters"),
    [
        ("package.json", NPM, '"2"', '"3"', True),
        ("package.json", NPM, '"test"', '"postinstall"', True),
        ("package.json", NPM, "}}", "}", True),
        ("package.json", NPM, '"a"', '"b"', False),
        ("package.json", NPM, '{"version": "1", ', '\ufeff{\r\n"version": "9",\r\n', False),
        ("package-lock.json", NPM_LOCK, '"1"', '"9"', False),
        ("package-lock.json", NPM_LOCK, '"2"', '"3"', True),
        ("pyproject.toml", PYTHON, '"six"', '"six", "idna"', True),
        ("pyproject.toml", PYTHON, "true", "false", False),
        ("Cargo.toml", "[target.'cfg(unix)'.dependencies]\na = '1'\n", "'1'", "'2'", True),
        ("Cargo.lock", CARGO_LOCK, '"1"', '"9"', False),
        ("Cargo.lock", CARGO_LOCK, '"2"', '"3"', True),
        ("go.mod", "require a v1.0.0 // indirect\n", " // indirect", "", False),
        ("requirements.txt", "six\n", "six\n", "# Pinned\r\nsix  # old\r\n", False),
        ("requirements.txt", "a @ file:///a#subdirectory=b\n", "=b", "=c", True),
    ],
)
def test_only_what_decides_the_install_matters(path, text, old, new, matters):
    assert old in text
    assert (essence(path, text.encode()) != essence(path, text.replace(old, new).encode())) == matters
