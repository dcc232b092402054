from string import Formatter

import pytest

from bot.commands.arguments import Arguments, amount_in
from bot.commands.dispatch import parse
from bot.commands.registry import commands, menu
from config.words import words_for


@pytest.mark.parametrize(
    "typed",
    [
        *[
            "/cancel 3",
            "／cancel 3",
            "/Cancel 3",
            "/cancel #3",
            "/cancel ３",
            "  /cancel   3 \n",
            "/ cancel 3",
        ],
        *[
            "/ＣＡＮＣＥＬ\u3000＃３",
            "/cancel#3",
            "/cancel3",
            "/cancel 3.",
            "/cancel：3。",
            "\u200b/cancel\u00a0# 3",
        ],
    ],
)
def test_a_command_as_a_phone_types_it_is_the_same_command(typed):
    invocation = parse(typed)
    arguments = Arguments(invocation.argument)
    assert (invocation.name, arguments.number(), arguments.rest) == ("cancel", 3, "")


@pytest.mark.parametrize(
    "typed",
    [
        *[
            "/etc/hosts is wrong",
            "/tmp is full",
            "/plan.md needs work",
            "/files/a.txt",
            "/status-page is down",
        ],
        *["/login 页面打不开", "/", "// a comment", "/ 2 is half", "see /status", "/status?x=1", "/v2/users"],
    ],
)
def test_a_path_or_a_sentence_is_a_message(typed):
    assert parse(typed) is None


@pytest.mark.parametrize(
    ("typed", "text"),
    [
        ("/edict  预算 1.5 万元，用ＣＩ/CD  #3 ", "预算 1.5 万元，用ＣＩ/CD  #3 "),
        ("/edict\n    indented\n\nlast", "    indented\n\nlast"),
        ("/edict写一个脚本", "写一个脚本"),
        ("/edict .gitignore is wrong", ".gitignore is wrong"),
        ("/edict /etc/hosts is wrong", "/etc/hosts is wrong"),
    ],
)
def test_free_text_stays_as_typed(typed, text):
    assert Arguments(parse(typed).argument).rest == text


@pytest.mark.parametrize(
    ("typed", "amount"),
    [
        *[
            ("30", 30),
            ("$2.50", 2.5),
            ("３０ 美元", 30),
            ("1,000", 1000),
            ("1,5", 1.5),
            (".5", 0.5),
            ("5 USD", 5),
        ],
        *[("-5", 0), ("nan", 0), ("inf", 0), ("3 4", 0), ("¥30", 0), ("", 0)],
    ],
)
def test_amounts_are_read_as_people_write_them(typed, amount):
    assert amount_in(typed) == amount


@pytest.mark.parametrize("language", ["en", "zh"])
def test_every_command_has_its_words_and_the_menu_fits_the_role(language):
    words = words_for(language)
    assert all(words.line(f"command.{name}.usage") for name in commands())
    for_emperor, for_guest = dict(menu(words, "emperor")), dict(menu(words, "guest"))
    assert for_emperor.keys() == commands().keys() - {
        "details",
        "promote",
        "accept",
        "start",
        "wait",
        "transcribe",
    }
    assert "status" in for_guest and "budget" not in for_guest


def test_both_languages_have_every_message_with_the_same_values():
    def values(language):
        templates = words_for(language).templates.items()
        return {key: {part[1] for part in Formatter().parse(text)} - {None} for key, text in templates}

    assert values("zh") == values("en")
