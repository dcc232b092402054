import ast
import pickle
from pathlib import Path
from string import Formatter

import pytest

from config.words import Translatable, flatten, words_for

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
    sources = [
        path
        for package in ("bot", "pipeline", "storage", "config")
        for path in (ROOT / package).rglob("*.py")
    ]
    named = {
        node.args[0].value
        for path in sources
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.Call)
        and node.args
        and isinstance(node.args[0], ast.Constant)
        and ast.unparse(node.func).endswith(("words", "words.line", "turn.say", "turn.text", "Translatable"))
    }
    assert len(named) > 200
    assert named - ENGLISH.templates.keys() == set()


def test_every_translatable_in_the_source_is_given_its_values():
    for path in (
        path for each in ("bot", "pipeline", "storage", "config") for path in (ROOT / each).rglob("*.py")
    ):
        source = path.read_text(encoding="utf-8")
        for node in ast.walk(ast.parse(source if "Translatable" in source else "")):
            if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "Translatable":
                given = {keyword.arg for keyword in node.keywords}
                for key in (each.value for each in ast.walk(node.args[0]) if isinstance(each, ast.Constant)):
                    assert given == names_in(ENGLISH.templates[key]), (path, key)


def test_an_error_is_english_until_it_is_translated():
    cause = Translatable("store.unusable", folder="/{x}/**", cause="[Errno 13] Permission denied")
    error = pickle.loads(pickle.dumps(OSError(cause)))
    english = "The store in /{x}/** cannot be used: [Errno 13] Permission denied."
    assert str(error) == ENGLISH.translate(error) == english
    assert CHINESE.translate(error) == "/{x}/** 中的存储无法使用：[错误码 13] 没有权限。"


def test_a_programs_output_is_not_translated():
    assert (
        CHINESE.translate("Connection refused\nsh: Permission denied") == "连接被拒绝\nsh: Permission denied"
    )


def test_a_value_stays_text():
    text = ENGLISH("cancelled", id=1, title="**/cancel 2** {id}")
    assert (text[-1].kind, text[-1].text, text[-1].bold) == ("plain", "**/cancel 2** {id}", False)
    assert flatten(text) == "#1 is cancelled. **/cancel 2** {id}"


@pytest.mark.parametrize(
    ("seconds", "shown"),
    [(0.2, "0 s"), (59.7, "1 min"), (61, "1 min 1 s"), (3725, "1 h 2 min"), (7200, "2 h")],
)
def test_durations(seconds, shown):
    assert ENGLISH.duration(seconds) == shown


def test_a_model_with_no_price_is_not_shown_as_free():
    assert [ENGLISH.cost(*spent) for spent in [(0, 0), (0, 16452), (0.5, 900)]] == [
        "$0.00",
        "16,452 tokens (price unknown)",
        "$0.50 + 900 tokens (price unknown)",
    ]
