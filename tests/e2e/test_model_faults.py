"""An owner whose model cannot be used is told the cure in the chat."""

import pytest

from tests.fakes.anthropic import error, in_order, page
from tests.fakes.openai import FAKES
from tests.support.household import household


@pytest.mark.parametrize(
    ("api", "reply", "cure"),
    [
        ("openai-responses", error(401), "model.api_key"),
        ("openai-responses", error(404, "The model `x` does not exist"), "/model"),
        ("openai-chat", error(404, "Not found"), "model.base_url and model.api"),
        ("openai-chat", error(400, "the request exceeds the available context size"), "model.context_tokens"),
        ("anthropic", error(500, "insufficient balance (1008)"), "Top it up"),
        ("anthropic", error(400, "anthropic-workspace-id is required"), "model.headers"),
        ("anthropic", page(403), "firewall"),
    ],
)
def test_the_chat_names_the_cure(store, settings, api, reply, cure):
    with household(store, settings, FAKES[api]) as house:
        house.model.script = in_order(reply)
        assert "DOCTYPE" not in house.owner.ask("Good morning", cure).text
