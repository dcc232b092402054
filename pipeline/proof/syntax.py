"""Syntax trees of source files and shell commands, by tree-sitter. Nothing that is parsed is run."""

from collections.abc import Iterable, Iterator
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Language, Node

Insertion = tuple[int, str]
"""A byte offset, and the text to put there."""

# The package and function of each grammar that is not `tree_sitter_NAME.language`.
GRAMMARS = {"typescript": ("typescript", "language_typescript"), "tsx": ("typescript", "language_tsx")}


def parse(language: str, source: bytes) -> "Node":
    from tree_sitter import Parser

    return Parser(_grammar(language)).parse(source).root_node


@cache
def _grammar(language: str) -> "Language":
    from tree_sitter import Language

    package, function = GRAMMARS.get(language, (language, "language"))
    return Language(getattr(import_module(f"tree_sitter_{package}"), function)())


def walk(root: "Node") -> Iterator["Node"]:
    """Every node, each before those inside it."""
    stack = [root]
    while stack:
        node = stack.pop()
        yield node
        stack += reversed(node.children)


def text_of(node: "Node | None") -> str:
    return (node.text or b"").decode(errors="replace") if node else ""


def insert(source: bytes, insertions: Iterable[Insertion]) -> bytes:
    """Texts for one offset go in in the order given."""
    pieces, done = [], 0
    for at, text in sorted(insertions, key=lambda insertion: insertion[0]):
        pieces += [source[done:at], text.encode()]
        done = at
    return b"".join([*pieces, source[done:]])


def rust_tests(source: bytes) -> list[range]:
    """Where a Rust file holds its own tests: the items marked `#[cfg(test)]` or `#[test]`."""
    spans, start = [], None
    for node in parse("rust", source).named_children if b"test" in source else []:
        if node.type == "attribute_item":
            if start is None and text_of(node).replace(" ", "").endswith(
                ("[cfg(test)]", "[test]", "::test]")
            ):
                start = node.start_byte
        elif start is not None and "comment" not in node.type:
            spans.append(range(start, node.end_byte))
            start = None
    return spans
