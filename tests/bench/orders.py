"""What the owner asks for, and how the scripted court answers."""

from itertools import count

from tests.support import scripts
from tests.support.scripts import ScriptedCourt

FILE = "greet.py"
# Python, so that ruff runs; with the word "key", so that detect-secrets does.
SOURCE = """\
WORDS = {{"en": "Hello", "fr": "Bonjour"}}


def greet(name, key="en"):
    \"\"\"Written for edict {edict}.\"\"\"
    return f"{{WORDS[key]}}, {{name}}"
"""
CHECK = """python -c 'import greet; assert greet.greet("Ann") == "Hello, Ann"'"""
MINISTRIES = ["gongbu", "bingbu", "hubu", "libu"]

_numbers = count(1)


def text():
    """No two orders are alike."""
    return f"Write a Python function that greets customer {next(_numbers)} by name"


def full_court(**phases):
    """One subtask, which writes a Python file that a command then checks."""
    return ScriptedCourt(plan=scripts.plan(scripts.subtask("T1", FILE, check=CHECK)), work=_write, **phases)


def fast_track():
    """A triage answer."""
    criteria = [scripts.criterion("C1", CHECK)]
    return scripts.edict(
        fast_track={"assigned_to": "gongbu", "paths": [FILE], "acceptance_criteria": criteria}
    )


def wide_plan(width):
    """Independent subtasks, dealt out to four ministries."""
    return scripts.plan(
        *(scripts.subtask(f"T{n}", f"part{n}.py", assigned_to=MINISTRIES[n % 4]) for n in range(width))
    )


def _write(request):
    return scripts.writes({FILE: SOURCE.format(edict=request.edict)})
