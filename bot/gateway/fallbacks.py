"""Simpler forms of a page, for a platform that refuses its styling or, by a content filter, its words."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import TypeVar

from bot.channels.protocol import ContentRefused, MarkupRefused, Page
from bot.channels.segments import unstyled

T = TypeVar("T")

MAILBOX = re.compile(r"(?<![\w.%+-])([\w.%+-])[\w.%+-]*+@(?=[\w-])", re.ASCII)
LONG_NUMBER = re.compile(r"(?<![0-9])[0-9](?:[ ()-]{0,2}[0-9]){9,}+")


async def with_fallbacks(show: Callable[[Page], Awaitable[T]], page: Page) -> T:
    """Show the page, and if it is refused, show it unstyled or masked or both."""
    while True:
        try:
            return await show(page)
        except MarkupRefused:
            if page.plain:
                raise
            page = replace(page, segments=unstyled(page.segments), plain=True)
        except ContentRefused:
            if page.masked or (hidden := _masked(page)) == replace(page, masked=True):
                raise
            page = hidden


def _hide_contacts(text: str) -> str:
    """Hide what data-loss filters look for: email addresses, and phone, card and identity numbers."""
    text = MAILBOX.sub(r"\1***(at)", text)
    return LONG_NUMBER.sub(lambda number: f"{number[0][:3]}***{number[0][-2:]}", text)


def _masked(page: Page) -> Page:
    segments = [
        replace(
            each,
            text=_hide_contacts(each.text),
            link=each.link if _hide_contacts(each.link or "") == each.link else None,
        )
        for each in page.segments
    ]
    buttons = [each.model_copy(update={"label": _hide_contacts(each.label)}) for each in page.buttons]
    return replace(page, segments=segments, buttons=buttons or page.buttons, masked=True)
