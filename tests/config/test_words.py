import ast
from pathlib import Path
from string import Formatter

import pytest

from config.words import flatten, words_for

ROOT = Path(__file__).parents[2]
ENGLISH, CHINESE = words_for("en"), words_for("zh")


def names_in(template):
    return {name for _, name, _, _ in Formatter().parse(template) if name}


def test_both_languages_have_every_message_with_the_same_values():
    assert ENGLISH.templates.keys() == CHINESE.templates.keys()
    for key, template in ENGLISH.templates.items():
        assert names_in(template) == names_in(CHINESE.templates[key]), key
        assert template.count("**") % 2 == CHINESE.templates[key].count("**") % 2 == 0, key


def test_every_message_that_the_source_names_exists():
    sources = [path for package in ("bot", "pipeline") for path in (ROOT / package).rglob("*.py")]
    named = {
        node.args[0].value
        for path in sources
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.Call)
        and node.args
        and isinstance(node.args[0], ast.Constant)
        and ast.unparse(node.func).endswith(("words", "words.line", "turn.say", "turn.text"))
    }
    assert len(named) > 200
    assert named - ENGLISH.templates.keys() == set()


def test_a_value_stays_text():
    text = ENGLISH("cancelled", id=1, title="**/cancel 2** {id}")
    assert (text[-1].kind, text[-1].text, text[-1].bold) == ("plain", "**/cancel 2** {id}", False)
    assert flatten(text) == "#1 is cancelled. **/cancel 2** {id}"


@pytest.mark.parametrize(("seconds", "shown"), [(0.2, "0 s"), (59.7, "1 min 0 s"), (3725, "1 h 2 min")])
def test_durations(seconds, shown):
    assert ENGLISH.duration(seconds) == shown
