"""What the owner asks for, and how the scripted court answers."""

from itertools import count

from config.settings import DEFAULT_MODEL
from tests.fakes.anthropic import call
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


# A small project, and an order that adds a function and its test.
SHOP_ORDER = "In shop, add discount(price, percent) to prices.py, rounded to cents, with a test"
PRICES = "def total(prices):\n    return sum(prices)\n"
DISCOUNT = "\n\ndef discount(price, percent):\n    return round(price * (100 - percent) / 100, 2)\n"
SHOP = {
    "README.md": "# Shop\n",
    "prices.py": PRICES,
    "tests/test_empty.py": "import prices\n\n\ndef test_empty():\n    assert prices.total([]) == 0\n",
    "tests/test_total.py": "import prices\n\n\ndef test_total():\n    assert prices.total([1, 2]) == 3\n",
}
NEW_TEST = "import prices\n\n\ndef test_discount():\n    assert prices.discount(80, 25) == 60\n"


def shop_court():
    """It answers at about the length that a model would, with a check and a probe of its own."""
    check = "python -c 'import prices; assert prices.discount(19.99, 10) == 17.99'"
    probe = "python -c 'import prices; assert prices.discount(5, 100) == 0'"
    subtask = scripts.subtask(
        "T1",
        "prices.py",
        "tests/test_discount.py",
        description="Add discount(price, percent) to prices.py. It returns the price less that percentage, "
        "rounded to two places. Test it in tests/test_discount.py.",
        acceptance_criteria=[scripts.criterion("C1", check, "The discount is taken off, to the cent")],
    )
    work = {"prices.py": PRICES + DISCOUNT, "tests/test_discount.py": NEW_TEST}
    summary = (
        "Added discount(price, percent) to prices.py, rounded to cents. A new test covers it, and passes."
    )
    return ScriptedCourt(
        triage=scripts.edict("Add a discount function", summary=SHOP_ORDER, project="shop"),
        plan=scripts.plan(subtask, objective="prices.py has a tested discount function, in cents"),
        work=scripts.turns(scripts.write(work), call("submit_work", summary=summary)),
        inspect=call("submit_inspection", approve=True, probes=[{"text": "All of it off", "check": probe}]),
    )


def sent_to_main_model(requests):
    """The bytes of request bodies outside the work phase, but for those that went to taizi's model."""
    return sum(r.size for r in requests if r.phase != "work" and r.body["model"] == DEFAULT_MODEL)
