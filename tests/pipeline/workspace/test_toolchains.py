"""The owner's toolchains work unconfigured, without their secrets, and a setup may install further ones."""

import json
import os
import shutil
from pathlib import Path
from threading import Event

import pytest

from pipeline.sandbox.directory import SandboxDir
from pipeline.sandbox.registry import choose
from pipeline.sandbox.toolchains import discover
from tests.support.repos import make_repo

VARIABLES = (
    *("NVM_DIR", "FNM_DIR", "PYENV_ROOT", "RUSTUP_HOME", "CARGO_HOME", "HOMEBREW_PREFIX", "MISE_DATA_DIR"),
    *("MISE_CONFIG_DIR", "UV_PYTHON_INSTALL_DIR", "XDG_DATA_HOME", "XDG_CONFIG_HOME"),
)
NVM, MISE = ".nvm/versions/node", ".local/share/mise/installs"
FNM = ".local/share/fnm/node-versions"


def needs(*programs):
    path = os.pathsep.join(map(str, discover().path))
    missing = [name for name in programs if not shutil.which(name, path=path)]
    return pytest.mark.skipif(bool(missing), reason=f"Not installed: {', '.join(missing)}")


@pytest.fixture
def home(tmp_path, monkeypatch):
    for name in VARIABLES:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path / "owner"))
    monkeypatch.setenv("PATH", "/usr/local/bin:/usr/bin:/bin")
    return tmp_path / "owner"


def lay_out(home, files):
    for name, text in files.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)
        (home / name).chmod(0o755)


def says(word):
    return f"#!/bin/sh\necho {word}\n"


def test_each_managers_programs_run_read_only_and_none_of_the_secrets_beside_them_is_shown(
    enter, mode, home, tmp_path
):
    programs = {
        f"{NVM}/v22.1.0/bin/node": says("nvm"),
        ".pyenv/versions/3.99.1/bin/python3.99": says("pyenv"),
        ".local/share/uv/python/cpython-3.98.0-linux-x86_64-gnu/bin/python3.98": says("managed"),
        ".local/bin/uvx": says("uv"),
        ".rustup/toolchains/stable/bin/cargo": says("rustup"),
        ".cargo/bin/cargo": '#!/bin/sh\nexec "$RUSTUP_HOME/toolchains/stable/bin/cargo"\n',
        f"{MISE}/go/1.22.0/bin/go": says("mise"),
        f"{MISE}/just/1.0.0/just-linux/just": says("nested"),
        ".linuxbrew/Cellar/tea/1/bin/tea": says("brew"),
        ".linuxbrew/bin/tea": '#!/bin/sh\nexec "$HOMEBREW_PREFIX/Cellar/tea/1/bin/tea"\n',
    }
    secrets = (
        *(".npmrc", ".cargo/credentials.toml", ".cargo/config.toml", f"{NVM}/v22.1.0/etc/npmrc"),
        *(".pyenv/versions/3.99.1/pip.conf", ".pyenv/versions/3.99.1/envs/work/bin/postactivate"),
        *(".local/bin/deploy", ".local/share/uv/credentials/credentials.toml", ".config/mise/config.toml"),
        *(".linuxbrew/etc/npmrc", ".linuxbrew/var/db"),
    )
    lay_out(home, programs | dict.fromkeys(secrets, "hunter2"))
    workspace = enter(mode, make_repo(tmp_path / "shop", {"a": ""}))
    done = workspace.run(f"node; python3.99; python3.98; {home}/.local/bin/uvx; cargo; go; just; tea")
    assert done.output.split() == ["nvm", "pyenv", "managed", "uv", "rustup", "mise", "nested", "brew"]
    assert "hunter2" not in workspace.run(f"cat {' '.join(str(home / name) for name in secrets)}").output
    assert workspace.run(f"echo >> {home}/.cargo/bin/cargo").exit_code == 1
    assert enter(mode).run(f"{home}/{NVM}/v22.1.0/bin/node").exit_code in (126, 127)


def test_a_toolchain_that_is_listed_whole_still_hides_its_login(enter, mode, home, tmp_path):
    lay_out(home, {".cargo/bin/tool": says("ran"), ".cargo/credentials.toml": "hunter2"})
    workspace = enter(mode, make_repo(tmp_path / "shop", {"a": ""}), {"read_only": ["~/.cargo"]})
    output = workspace.run(f"tool; cat {home}/.cargo/credentials.toml").output
    assert output.startswith("ran\n") and "hunter2" not in output


@pytest.mark.parametrize(
    ("owners", "pins", "chosen"),
    [
        ({}, {}, f"{FNM}/v22.1.0/installation"),
        ({".nvm/alias/default": "lts/iron", ".nvm/alias/lts/iron": "v20.9.0"}, {}, f"{NVM}/v20.9.0"),
        ({".config/mise/config.toml": "[tools]\nnode = '18'"}, {}, f"{MISE}/node/18.2.0"),
        ({".nvm/alias/default": "22"}, {".nvmrc": "v20 # for now\n"}, f"{NVM}/v20.10.0"),
        ({}, {".nvmrc": "\ufeffv20.9.0\r\n"}, f"{NVM}/v20.9.0"),
        ({}, {".tool-versions": "nodejs 18.2.0\n"}, f"{MISE}/node/18.2.0"),
        ({}, {"mise.toml": "[tools]\nnode = {version = '20.9'}"}, f"{NVM}/v20.9.0"),
        ({}, {".nvmrc": "2\0", "mise.toml": "tools = 3"}, f"{FNM}/v22.1.0/installation"),
        ({".nvm/alias/default": "system"}, {}, None),
    ],
)
def test_the_projects_version_wins_and_then_the_owners_default(home, tmp_path, owners, pins, chosen):
    installed = [f"{NVM}/v20.9.0", f"{NVM}/v20.10.0", f"{FNM}/v22.1.0/installation", f"{MISE}/node/18.2.0"]
    lay_out(home, {f"{prefix}/bin/node": "" for prefix in installed} | owners)
    lay_out(tmp_path / "shop", pins)
    own = [each for each in discover((), tmp_path / "shop").path if each.is_relative_to(home)]
    assert own == ([home / chosen / "bin"] if chosen else [])


def test_npms_registry_is_read_as_npm_reads_it(home, monkeypatch):
    monkeypatch.delenv("NPM_CONFIG_REGISTRY", raising=False)
    lay_out(home, {".npmrc": 'registry=https://old.example\r\n  registry = "https://new.example/"\r\n'})
    directory = SandboxDir(choose("none"), home, Event(), hide=home)
    assert directory.view(network=True).env["NPM_CONFIG_REGISTRY"] == "https://new.example/"


@pytest.mark.slow
@needs("rustup")
def test_the_real_rustup_chooses_its_version(enter, mode, tmp_path):
    assert enter(mode, make_repo(tmp_path / "shop", {"a": ""})).run("cargo -V").output.startswith("cargo 1.")


def test_what_a_setup_leaves_in_the_cache_is_kept_and_a_command_can_add_to_it(enter, mode, tmp_path):
    setup = "mkdir -p ~/.cache/browsers/1 ~/.cache/uv/v1; echo kept > ~/.cache/browsers/1/chrome"
    workspace = enter(mode, make_repo(tmp_path / "shop", {"a": ""}), {"setup": setup})
    done = workspace.run("cd ~/.cache; cat browsers/1/chrome; mkdir -p uv/v1/new browsers/2 other")
    assert (done.exit_code, done.output) == (0, "kept\n")


def test_what_a_setup_built_is_older_than_any_checkout(enter, tmp_path):
    workspace = enter("auto", make_repo(tmp_path / "shop", {"a.c": ""}), {"setup": "touch a.o"})
    assert workspace.run("test -e a.o -a a.c -nt a.o").exit_code == 0


@pytest.mark.slow
@needs("npm", "corepack")
def test_a_setup_can_enable_corepack_and_install_a_global_package(enter, mode, tmp_path):
    files = {"tea/package.json": json.dumps({"name": "tea", "version": "1.0.0", "bin": "cli"})}
    repo = make_repo(tmp_path / "shop", files | {"tea/cli": says("brewed")})
    setup = "corepack enable && npm install --global --offline --install-links ./tea"
    done = enter(mode, repo, {"setup": setup}).run('tea; realpath -e "$(command -v pnpm)"')
    brewed, pnpm = done.output.splitlines()
    assert brewed == "brewed" and "corepack" in Path(pnpm).parts
