"""Messages that taizi reads together: which may be joined, and how they come apart again (rule B10)."""

import re
from collections.abc import Collection
from functools import reduce

from config.settings import Limits
from pipeline.rules.small_talk import may_be_an_order
from storage.records.chat import UserMessage

# "It should remind me…" describes a program.
REMINDER = re.compile(
    r"(?<!should )(?<!must )(?<!that )\bremind me\b|\bset (an? )?(reminder|alarm)\b|提醒(一下)?我|个提醒",
    re.IGNORECASE,
)


def may_join(first: UserMessage, second: UserMessage, limits: Limits) -> bool:
    return (
        first.sender.key == second.sender.key
        and not (first.recording or second.recording)
        and not (first.unread_time or second.unread_time)
        and not is_separate(first, second)
        and len(first.text) + len(second.text) <= limits.message_chars
        and len(first.files) + len(second.files) <= limits.attachments
    )


def is_separate(first: UserMessage, second: UserMessage) -> bool:
    """Whether the second is plainly a new request: a reminder, or a reply about another edict."""
    other_edict = bool(first.about and second.about) and first.about != second.about
    return other_edict or bool(REMINDER.search(second.text) and not REMINDER.search(first.text))


def joined(first: UserMessage, second: UserMessage) -> UserMessage:
    return second.model_copy(
        update={
            "text": "\n\n".join(filter(None, [first.text, second.text])),
            "files": first.files + second.files,
            "about": second.about or first.about,
            "replied_text": second.replied_text or first.replied_text,
            "selection": second.selection or first.selection,
            "spoken": first.spoken or second.spoken,
            "parts": (first.parts or [first]) + (second.parts or [second]),
        }
    )


def without_parts(message: UserMessage) -> UserMessage:
    """For a message that is now known to be one request."""
    return message.model_copy(update={"parts": [], "is_answer": False})


def split(message: UserMessage, starts: Collection[int]) -> list[UserMessage]:
    """One message for each request. `starts` numbers the parts, from 1, with which a new one begins."""
    requests: list[list[UserMessage]] = []
    for number, part in enumerate(message.parts, 1):
        if number == 1 or number in starts:
            requests.append([])
        requests[-1].append(part)
    return [without_parts(reduce(joined, parts)) for parts in requests]


def may_hide_a_request(message: UserMessage) -> bool:
    """Whether one answer to these joined messages could leave one of them undone."""
    return sum(may_be_an_order(part.text) and not part.is_answer for part in message.parts) > 1
