"""Renders a `Page` as a Feishu rich-text message or card.

Nothing is escaped, because nothing doubtful is put where Feishu reads markup: rich text carries styles beside
the text, and a card's line is Markdown only when it is known to read back unchanged.
"""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from markdown_it import MarkdownIt

from bot.channels.protocol import Page
from bot.channels.segments import Segment, merged, text_of
from bot.channels.wire import Json
from config.text import one_line
from storage.records.chat import Button

# Together these keep a request under 30 KB and a card under 200 elements.
TEXT_BYTES = 16_000
STYLED_RUNS = 30
LINK_BYTES = 160
LABEL_CHARS = 40

LANGUAGES = {"c", "cpp", "go", "java", "javascript", "json", "python", "rust", "shell", "sql", "yaml"}
# Tags, entities, emoji codes, formulas and links, which Feishu's Markdown has and CommonMark may not.
FEISHU_MARKUP = re.compile(r"[<\[|\\]|&#?\w+;|:\w+:|\$.*\$")
UNSAFE_IN_FENCE = re.compile(r"```|<|&#?\w+;|[\r\0]")
MARKDOWN = MarkdownIt("commonmark").enable("strikethrough")


def dumps(content: Json) -> str:
    return json.dumps(content, ensure_ascii=False, separators=(",", ":"))


def wire_bytes(text: str) -> int:
    """The size of a text in a request, where it is JSON inside a JSON string."""
    once = json.dumps(text, ensure_ascii=False)[1:-1]
    return len(json.dumps(once, ensure_ascii=False).encode()) - 2


def message(page: Page) -> tuple[str, str]:
    """The message's type and content. Only a card can hold buttons, or be updated without limit."""
    if page.buttons or page.editable:
        return "interactive", card(page)
    return "post", dumps({"zh_cn": {"content": [_paragraph(part) for part in _parts(page.segments)]}})


def card(page: Page) -> str:
    elements = [element for part in _parts(page.segments) for element in _elements(part)]
    elements += [_button(button, index == 0) for index, button in enumerate(page.buttons)]
    summary = FEISHU_MARKUP.sub(" ", one_line(text_of(page.segments), LABEL_CHARS))
    config = {"update_multi": True, "enable_forward": False, "summary": {"content": summary}}
    return dumps({"schema": "2.0", "config": config, "body": {"elements": elements}})


def _parts(segments: Sequence[Segment]) -> Iterator[list[Segment]]:
    """Blocks and the prose between them. Feishu starts each on a new line by itself."""
    for block, group in groupby(
        merged(replace(segment, from_bot=False, faint=False) for segment in segments),
        lambda segment: segment.block,
    ):
        part = list(group)
        if not block:
            part[0] = replace(part[0], text=part[0].text.removeprefix("\n"))
            part[-1] = replace(part[-1], text=part[-1].text.removesuffix("\n"))
        if text_of(part).strip():
            yield merged(part)


def _language(segment: Segment) -> str:
    return segment.language.lower() if segment.language.lower() in LANGUAGES else ""


def _paragraph(part: list[Segment]) -> list[Json]:
    if not part[0].block:
        return [_node(segment) for segment in part]
    language = _language(part[0]).upper() or "PLAIN_TEXT"
    return [{"tag": "code_block", "language": language, "text": text_of(part)}]


def _node(segment: Segment) -> Json:
    node: Json = {"tag": "text", "text": segment.text}
    if segment.link == segment.text and wire_bytes(segment.text) <= LINK_BYTES:
        node |= {"tag": "a", "href": segment.link}
    styles = {"bold": segment.bold, "italic": segment.italic, "lineThrough": segment.strike}
    if any(styles.values()):
        node["style"] = [name for name, on in styles.items() if on]
    return node


def _elements(part: list[Segment]) -> Iterator[Json]:
    if part[0].block:
        text = text_of(part)
        fenced = f"```{_language(part[0])}\n{text}\n```"
        yield _plain(text) if UNSAFE_IN_FENCE.search(text) else {"tag": "markdown", "content": fenced}
        return
    for markup, lines in groupby(_lines(part), _markup):
        if markup:
            yield from ({"tag": "markdown", "content": markup} for _ in lines)
        elif (text := "\n".join(map(text_of, lines))).strip():
            yield _plain(text.strip("\n"))


def _lines(part: list[Segment]) -> list[list[Segment]]:
    lines: list[list[Segment]] = [[]]
    for segment in part:
        first, *others = segment.text.split("\n")
        lines[-1].append(replace(segment, text=first))
        # Styles stop at the line's end, so that one segment costs one element at most.
        lines += [[Segment(other)] for other in others]
    return lines


def _markup(line: list[Segment]) -> str | None:
    """The line as Markdown; None if it has no style, or if it would not read the same."""
    text, markup = text_of(line), "".join(map(_marked, line))
    if markup == text or FEISHU_MARKUP.search(text):
        return None
    blocks = MARKDOWN.parse(markup)
    if [block.type for block in blocks] != ["paragraph_open", "inline", "paragraph_close"]:
        return None
    return markup if "".join(token.content for token in blocks[1].children or ()) == text else None


def _marked(segment: Segment) -> str:
    core = segment.text.strip()
    mark = "`" if segment.code else "~~" * segment.strike + "**" * segment.bold + "*" * segment.italic
    return segment.text.replace(core, mark + core + mark[::-1], 1) if core else segment.text


def _plain(text: str) -> Json:
    return {"tag": "div", "text": {"tag": "plain_text", "content": text}}


def _button(button: Button, first: bool) -> Json:
    return {
        "tag": "button",
        "text": {"tag": "plain_text", "content": one_line(button.label, LABEL_CHARS) or button.command},
        "type": "primary" if first else "default",
        "width": "fill",
        "behaviors": [{"type": "callback", "value": {"command": button.command}}],
    }
