"""Settings for the scripted coding agent, and an edict that its work can prove."""

import shutil
from pathlib import Path
from textwrap import dedent

import pytest

from pipeline.sandbox.python import INTERPRETER
from pipeline.sandbox.registry import choose
from tests.fakes import acp_agent
from tests.support.scripts import plan, subtask

needs_bubblewrap = pytest.mark.skipif(choose("auto").name != "bubblewrap", reason="needs bubblewrap")
WRITE_DOUBLE = r"printf 'def double(n):\n    return 2 * n\n' > double.py"
CHECK_DOUBLE = "python -c 'from double import double; assert double(4) == 8'"
PLAN_DOUBLE = plan(subtask("T1", "double.py", "notes.txt", check=CHECK_DOUBLE))


def scripted(folder, script):
    """The `agents` and `coders` sections that make gongbu play this script. See `acp_agent`."""
    (folder := folder / "agent").mkdir(exist_ok=True)
    (folder / "script.py").write_text(f"WRITE_DOUBLE = {WRITE_DOUBLE!r}\n{_parts(dedent(script))}")
    program = Path(acp_agent.__file__)
    command = [str(INTERPRETER), "-I", "-S", str(program), str(folder / "script.py")]
    return {
        "agents": {"gongbu": {"coder": "scripted"}},
        "coders": {"scripted": {"command": command, "read_only": [str(folder), str(program)]}},
    }


def _parts(script):
    return script if "# prompt\n" in script else f"# prompt\n{script}"


def own_path(folder, monkeypatch):
    """Make a new folder the whole PATH, so that no coding agent of this machine is found.

    Gives a function that writes a program into it.
    """
    (folder := folder / "bin").mkdir()
    for name in ("bwrap", "git", "sh"):
        if found := shutil.which(name):
            (folder / name).symlink_to(found)
    monkeypatch.setenv("PATH", str(folder))

    def write(name, text):
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)
        return folder / name

    return write
