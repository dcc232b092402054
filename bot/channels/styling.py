"""From the outbox's text to runs. Markdown is read timidly: what might be meant literally stays as typed."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markdown_it.tree import SyntaxTreeNode

from bot.channels.runs import Run, merged, text_of
from config.words import Text

MAX_NESTING = 40
WEB_ADDRESS = re.compile(r"https?://[\w-]+(\.[\w-]+)+(:\d+)?([/?#]\S*)?")
LANGUAGE = re.compile(r"[A-Za-z][A-Za-z0-9+#-]{0,15}")
SELF_LINK = re.compile(r"\[(https?://[^\s\[\]]+)\]\(\1\)")
MARKS = "*`~#>|-:![]()\\"
"""All that may be read as markup, and so not be shown."""


def styled(text: Text) -> list[Run]:
    runs: list[Run] = []
    for span in text:
        match span.kind:
            case "own" | "plain":
                runs.append(Run(span.text, bold=span.bold, live=span.kind == "own"))
            case "code":
                runs.append(Run(span.text, block=True))
            case "markdown":
                runs += _markdown(span.text)
    return merged(_blocks_apart([run for run in runs if run.text]))


def _blocks_apart(runs: list[Run]) -> Iterator[Run]:
    for index, run in enumerate(runs):
        if index:
            before = runs[index - 1]
            opens = run.block and (before.block or not before.text.endswith("\n"))
            if opens or (before.block and not run.text.startswith("\n")):
                yield Run("\n")
        yield run


def _markdown(source: str) -> list[Run]:
    runs = _blocks(SyntaxTreeNode(_parser().parse(source)).children, "\n\n", "")
    # The parser drops a few things, such as a table's surplus cells and very deep nesting.
    return runs if _keeps_text(source, runs) else [Run(source)]


def _keeps_text(source: str, runs: list[Run]) -> bool:
    shown = iter("".join(run.language + run.text for run in runs))
    wanted = "".join(SELF_LINK.sub(r"\1", source).split())
    return all(character in shown for character in wanted if character not in MARKS)


@cache
def _parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"html": False, "maxNesting": MAX_NESTING})
    parser.enable(["table", "strikethrough"])
    # Each of these would eat characters that prose about code is full of.
    parser.disable(["entity", "escape", "reference", "lheading", "code", "autolink"])
    parser.inline.ruler.before("emphasis", "literal_marks", _literal_marks)
    parser.inline.ruler.before("literal_marks", "chinese_bold", _chinese_bold)
    parser.normalizeLink = lambda url: url  # type: ignore[method-assign]
    return parser


def _literal_marks(state: StateInline, silent: bool) -> bool:
    """Underscores (`__init__.py`), and stars in sums, globs and signatures (`2*3*4`, `*.py`), are text."""
    found = re.compile(r"_+|\*+").match(state.src, state.pos, state.posMax)
    if found is None:
        return False
    before, after = state.src[: found.start()][-1:], state.src[found.end() :]
    in_word = re.fullmatch(r"[A-Za-z0-9)]", before) and re.match(r"[A-Za-z0-9(]", after)
    in_glob = before == "/" or re.match(r"/|\.[A-Za-z]|_", after)
    if not (found[0][0] == "_" or in_word or in_glob):
        return False
    if not silent:
        state.pending += found[0]
    state.pos = found.end()
    return True


def _chinese_bold(state: StateInline, silent: bool) -> bool:
    """CommonMark sees no bold in `**重要：**请看`, where punctuation is inside and no space outside."""
    found = re.compile(r"\*\*([^\s*`\[][^*`\[\n]*?(?<!\s))\*\*(?!\*)").match(
        state.src, state.pos, state.posMax
    )
    if found is None or not any(_width(character) == 2 for character in found[1]):
        return False
    if state.src[: state.pos].count("**") % 2:
        return False
    if not silent:
        state.push("strong_open", "strong", 1)
        state.push("text", "", 0).content = found[1]
        state.push("strong_close", "strong", -1)
    state.pos = found.end()
    return True


def _blocks(nodes: Iterable[SyntaxTreeNode], gap: str, indent: str) -> list[Run]:
    runs: list[Run] = []
    for node in nodes:
        block = _block(node, indent)
        if runs and block:
            runs.append(Run(gap if block[0].block else gap + indent))
        runs += block
    return runs


def _block(node: SyntaxTreeNode, indent: str) -> list[Run]:
    match node.type:
        case "paragraph" | "heading":
            return list(_inline(node, Run("", bold=node.type == "heading"), indent))
        case "fence":
            return [_fence(node.info.strip(), node.content.removesuffix("\n"))]
        case "bullet_list" | "ordered_list":
            return _blocks(node.children, "\n", indent)
        case "list_item":
            # A diff's + and - look like bullets, so they are kept.
            marker = f"{node.info}{node.markup} ".replace("*", "•")
            return [Run(marker), *_blocks(node.children, "\n", indent + "   ")]
        case "blockquote":
            return [Run("> "), *_blocks(node.children, "\n", indent + "> ")]
        case "table":
            return [Run(_table(node), block=True)]
        case _:
            return [Run(node.markup)]


def _fence(info: str, content: str) -> Run:
    """Not every platform shows the language, so anything else on the opening line joins the text."""
    if content.strip() and LANGUAGE.fullmatch(info):
        return Run(content, block=True, language=info)
    return Run("\n".join(filter(None, (info, content))), block=True)


def _inline(node: SyntaxTreeNode, style: Run, indent: str) -> Iterator[Run]:
    for child in node.children:
        match child.type:
            case "text":
                yield replace(style, text=child.content)
            case "softbreak" | "hardbreak":
                yield Run("\n" + indent)
            case "code_inline":
                yield Run(child.content, code=True)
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


def _link(node: SyntaxTreeNode, style: Run, indent: str) -> Iterator[Run]:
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
        yield from (Run(" ("), Run(address, link=address), Run(")"))


def _table(node: SyntaxTreeNode) -> str:
    rows = [
        [text_of(_inline(cell, Run(""), "")) for cell in row.children]
        for section in node.children
        for row in section.children
    ]
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join(
        " | ".join(
            cell + " " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)
        ).rstrip()
        for row in rows
    )


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)
