"""What holds for all commands, including one that is added tomorrow."""

import re
from pathlib import Path

import pytest

from bot.commands.registry import commands
from storage import outbox
from tests.support.process import ROOT

ODD_ARGUMENTS = ["", "1", "0", "9" * 30, "<b>*{x}* `中文`"]


@pytest.mark.parametrize("language", ["en", "zh"])
def test_each_command_answers_whatever_follows_it_and_calls_no_model(bot, store, language):
    owner = bot.open(language=language)
    for argument in ODD_ARGUMENTS if language == "en" else ODD_ARGUMENTS[:2]:
        for name in commands():
            after = owner.say(f"/{name} {argument}")["message_id"]
            owner.wait_for(lambda message, after=after: message.id > after)
    assert outbox.dead_letters(store) == [] and bot.model.requests == []


def test_each_command_has_a_scene_of_its_own_and_a_place_in_the_manual():
    others = set(Path(__file__).parent.glob("test_*ing.py")) - {Path(__file__).with_name("test_parsing.py")}
    scenes = "".join(path.read_text(encoding="utf-8") for path in others)
    manual = (ROOT / "docs/commands.md").read_text(encoding="utf-8")
    typed = commands().keys() - {"promote", "accept", "wait"}  # They are only ever buttons.
    assert typed - set(re.findall(r'"/(\w+)', scenes)) == set()
    assert typed - set(re.findall(r"`/(\w+)", manual)) == set()
