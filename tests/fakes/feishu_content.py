"""What Feishu accepts as a message's content, and what its reader then sees."""

import json
import re
from dataclasses import dataclass, field

from markdown_it import MarkdownIt

MARKDOWN = MarkdownIt("commonmark", {"html": True}).enable(["table", "strikethrough"])
AT = re.compile(r"<at\b[^>]*>")
PROPERTIES = {
    "card": {"schema", "config", "header", "body"},
    "config": {"update_multi", "summary", "width_mode", "enable_forward"},
    "markdown": {"tag", "content", "text_size"},
    "div": {"tag", "text"},
    "plain_text": {"tag", "content", "text_size", "text_color"},
    "hr": {"tag"},
    "button": {"tag", "text", "type", "width", "behaviors"},
}


class Refusal(Exception):
    def __init__(self, code, message, status=400):
        super().__init__(f"{code} {message}")
        self.code, self.message, self.status = code, message, status


@dataclass
class View:
    lines: list = field(default_factory=list)
    buttons: list = field(default_factory=list)
    """(label, value) pairs."""
    live: list = field(default_factory=list)
    """Mentions, tags, images and labelled links: whatever acts instead of reading as text."""
    tables: int = 0

    @property
    def text(self):
        return "\n".join(self.lines)


def view(kind, content, request_bytes):
    if request_bytes > (150_000 if kind == "text" else 30_000):
        raise Refusal(230025, "The length of the message content reaches its limit.")
    if not isinstance(content, str):
        raise Refusal(230001, "content must be a JSON string")
    seen, content = View(), json.loads(content)
    if kind == "text":
        seen.lines.append(AT.sub("@", content["text"]))
        seen.live += AT.findall(content["text"]) + re.findall(r"\[.+?\]\(.+?\)", content["text"])
    elif kind == "post":
        _post(content, seen)
    elif kind == "interactive":
        _card(content, seen)
    elif kind not in ("file", "image"):
        raise Refusal(230001, "invalid msg_type")
    return seen


def _post(content, seen):
    if not content or not set(content) <= {"zh_cn", "en_us"}:
        raise Refusal(230001, "a post needs a locale")
    paragraphs = next(iter(content.values()))["content"]
    if not any(paragraphs):
        raise Refusal(230001, "the post is empty")
    for paragraph in paragraphs:
        line = ""
        for node in paragraph:
            if node["tag"] not in ("text", "a", "at", "code_block", "md"):
                raise Refusal(230001, f"unknown tag {node['tag']}")
            if node["tag"] in ("code_block", "md") and len(paragraph) > 1:
                raise Refusal(230001, f"{node['tag']} must have a paragraph to itself")
            if not set(node.get("style", ())) <= {"bold", "italic", "underline", "lineThrough"}:
                raise Refusal(230001, "unknown style")
            if node["tag"] == "at" or (node["tag"] == "a" and node["text"] != node["href"]):
                seen.live.append(node)
            line += _markdown(node["text"], seen) if node["tag"] == "md" else node.get("text", "@")
        seen.lines.append(line)


def _card(card, seen):
    _known(card, "card")
    _known(card.get("config", {}), "config")
    if card.get("schema") != "2.0" or card.get("config", {}).get("update_multi") is False:
        raise Refusal(230099, "Failed to create card content: not a shared JSON 2.0 card")
    elements = card["body"]["elements"]
    for element in elements:
        _known(element, element["tag"])
        if "text" in element:
            _known(element["text"], element["text"]["tag"])
        match element["tag"]:
            case "markdown":
                seen.lines.append(_markdown(element["content"], seen))
            case "div":
                seen.lines.append(element["text"]["content"])
            case "button":
                _button(element, seen)
    # A text inside a component counts as an element too.
    if len(elements) + sum("text" in element for element in elements) > 200 or seen.tables > 3:
        raise Refusal(230099, "Failed to create card content, ErrCode: 11310; element exceeds the limit")


def _button(button, seen):
    [behavior] = button["behaviors"]
    if behavior["type"] != "callback":
        seen.live.append(behavior)
    elif not isinstance(behavior["value"], dict) or not 0 < len(button["text"]["content"]) <= 100:
        raise Refusal(230099, "a button needs an object as its value, and a label of 1 to 100 characters")
    else:
        seen.buttons.append((button["text"]["content"], behavior["value"]))


def _known(element, tag):
    if tag not in PROPERTIES:
        raise Refusal(230099, f"ErrCode: 200861; cards of schema V2 do not support {tag}")
    if unknown := set(element) - PROPERTIES[tag]:
        raise Refusal(230099, f"unknown property {sorted(unknown)} of {tag}")


def _markdown(source, seen):
    blocks = []
    for token in MARKDOWN.parse(source):
        seen.tables += token.type == "table_open"
        if token.type == "html_block":
            seen.live.append(token.content)
        elif token.type in ("fence", "code_block"):
            blocks.append(token.content.removesuffix("\n"))
        elif token.type == "inline":
            blocks.append("")
            for child in token.children:
                if child.type in ("html_inline", "link_open", "image"):
                    seen.live.append(child.content or child.attrs)
                else:
                    blocks[-1] += "\n" if child.type.endswith("break") else child.content
    return "\n".join(blocks)
