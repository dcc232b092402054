"""The last touches to any message's text: its details are left out, and its agents are introduced."""

import re

from config.roles import AGENTS
from config.words import Text, Words

AGENT = re.compile(rf"(?<![\w./\[-])({'|'.join(AGENTS)})\b(?!\.\w)")
AFTER_COMMAND = re.compile(r"/\w+ $")


def without_details(text: Text) -> Text:
    """Each `detail` span takes the line break before it along."""
    shown: Text = []
    for span in text:
        if span.kind != "detail":
            shown.append(span)
        elif shown:
            shown[-1] = shown[-1].model_copy(update={"text": shown[-1].text.rstrip("\n")})
    return shown


def with_jobs(text: Text, words: Words) -> Text:
    """The bot's first mention of each agent gets its job, as in "menxia (review)". Commands stay as typed."""
    introduced: set[str] = set()
    before, result = "", []

    def introduce(found: re.Match[str]) -> str:
        agent = found[0]
        if agent in introduced or AFTER_COMMAND.search(before[-40:] + found.string[: found.start()]):
            return agent
        introduced.add(agent)
        return agent + words.line(f"job.{agent}")

    for span in text:
        is_own = span.kind == "own"
        result.append(span.model_copy(update={"text": AGENT.sub(introduce, span.text)}) if is_own else span)
        before = span.text
    return result
