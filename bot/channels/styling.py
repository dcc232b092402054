"""Converts message text, Markdown included, to styled segments. Doubtful markup stays as typed."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from bot.channels.segments import Segment, merged, text_of
from bot.markup import display_width, markdown_parser
from config.words import Text

WEB_ADDRESS = re.compile(r"https?://[\w-]+(\.[\w-]+)+(:\d+)?([/?#]\S*)?")
LANGUAGE = re.compile(r"[A-Za-z][A-Za-z0-9+#-]{0,15}")
SELF_LINK = re.compile(r"\[(https?://[^\s\[\]]+)\]\(\1\)")
MARKS = "*`~#>|-:![]()\\"
"""All that may be read as markup, and so not be shown."""


def styled(text: Text) -> list[Segment]:
    segments: list[Segment] = []
    for span in text:
        match span.kind:
            case "own" | "plain":
                segments.append(Segment(span.text, bold=span.bold, from_bot=span.kind == "own"))
            case "code" | "detail":
                segments.append(Segment(span.text, block=True))
            case "markdown":
                segments += _markdown(span.text)
    return merged(_blocks_apart([segment for segment in segments if segment.text]))


def _blocks_apart(segments: list[Segment]) -> Iterator[Segment]:
    for index, segment in enumerate(segments):
        if index:
            before = segments[index - 1]
            opens = segment.block and (before.block or not before.text.endswith("\n"))
            if opens or (before.block and not segment.text.startswith("\n")):
                yield Segment("\n")
        yield segment


def _markdown(source: str) -> list[Segment]:
    segments = _blocks(SyntaxTreeNode(_parser().parse(source)).children, "\n\n", "")
    # The parser drops a few things, such as a table's surplus cells and very deep nesting.
    return segments if _keeps_text(source, segments) else [Segment(source)]


def _keeps_text(source: str, segments: list[Segment]) -> bool:
    shown = iter("".join(segment.language + segment.text for segment in segments))
    wanted = "".join(SELF_LINK.sub(r"\1", source).split())
    return all(character in shown for character in wanted if character not in MARKS)


@cache
def _parser() -> MarkdownIt:
    parser = markdown_parser()
    parser.normalizeLink = lambda url: url  # type: ignore[method-assign]
    return parser


def _blocks(nodes: Iterable[SyntaxTreeNode], gap: str, indent: str) -> list[Segment]:
    segments: list[Segment] = []
    for node in nodes:
        block = _block(node, indent)
        if segments and block:
            segments.append(Segment(gap if block[0].block else gap + indent))
        segments += block
    return segments


def _block(node: SyntaxTreeNode, indent: str) -> list[Segment]:
    match node.type:
        case "paragraph" | "heading":
            return list(_inline(node, Segment("", bold=node.type == "heading"), indent))
        case "fence":
            return [_fence(node.info.strip(), node.content.removesuffix("\n"))]
        case "bullet_list" | "ordered_list":
            return _blocks(node.children, "\n", indent)
        case "list_item":
            # A diff's + and - look like bullets, so they are kept.
            marker = f"{node.info}{node.markup} ".replace("*", "•")
            return [Segment(marker), *_blocks(node.children, "\n", indent + "   ")]
        case "blockquote":
            return [Segment("> "), *_blocks(node.children, "\n", indent + "> ")]
        case "table":
            return [Segment(_table(node), block=True)]
        case _:
            return [Segment(node.markup)]


def _fence(info: str, content: str) -> Segment:
    """Not every platform shows the language, so anything else on the opening line joins the text."""
    if content.strip() and LANGUAGE.fullmatch(info):
        return Segment(content, block=True, language=info)
    return Segment("\n".join(filter(None, (info, content))), block=True)


def _inline(node: SyntaxTreeNode, style: Segment, indent: str) -> Iterator[Segment]:
    for child in node.children:
        match child.type:
            case "text":
                yield replace(style, text=child.content)
            case "softbreak" | "hardbreak":
                yield Segment("\n" + indent)
            case "code_inline":
                yield Segment(child.content, code=True)
            case "strong":
                yield from _inline(child, replace(style, bold=True), indent)
            case "em":
                yield from _inline(child, replace(style, italic=True), indent)
            case "s":
                yield from _inline(child, replace(style, strike=True), indent)
            case "link" | "image":
                yield from _link(child, style, indent)
            case _:
                yield from _inline(child, style, indent)


def _link(node: SyntaxTreeNode, style: Segment, indent: str) -> Iterator[Segment]:
    """The address is always shown, so that a label cannot disguise it."""
    address = str(node.attrs.get("href") or node.attrs.get("src") or "")
    label = list(_inline(node, style, indent))
    if not WEB_ADDRESS.fullmatch(address):
        # As likely to be code, such as `handlers[name](event)`.
        yield replace(style, text="![" if node.type == "image" else "[")
        yield from label
        yield replace(style, text=f"]({address})")
    elif text_of(label) in ("", address):
        yield replace(style, text=address, link=address)
    else:
        yield from label
        yield from (Segment(" ("), Segment(address, link=address), Segment(")"))


def _table(node: SyntaxTreeNode) -> str:
    rows = [
        [text_of(_inline(cell, Segment(""), "")) for cell in row.children]
        for section in node.children
        for row in section.children
    ]
    widths = [max(map(display_width, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join(
        " | ".join(
            cell + " " * (width - display_width(cell)) for cell, width in zip(row, widths, strict=True)
        ).rstrip()
        for row in rows
    )
