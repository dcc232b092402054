"""Narrows a hollowed-out file to the functions that the work added or changed."""

from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from pipeline.proof.hollow import LANGUAGES, SCRIPT_FUNCTIONS
from pipeline.proof.syntax import parse, rust_tests

if TYPE_CHECKING:
    from tree_sitter import Node

FUNCTIONS = ("function_definition", "lambda", "method_declaration", "func_literal", "function_item")


def only_changed_emptied(path: str, before: bytes, after: bytes, emptied: bytes) -> bytes | None:
    """`emptied`, with the functions put back that are the same before and after. None if all of them are."""
    language = LANGUAGES.get(PurePosixPath(path).suffix.lower())
    if language is None:
        return emptied
    old, new, hollow = (list(_outermost(parse(language, each))) for each in (before, after, emptied))
    if len(new) != len(hollow):
        return emptied
    known, tests = {node.text for node in old}, rust_tests(after) if language == "rust" else []
    if all(node.text in known or any(node.start_byte in span for span in tests) for node in new):
        return None
    for whole, place in reversed(list(zip(new, hollow, strict=True))):
        if whole.text in known:
            emptied = emptied[: place.start_byte] + (whole.text or b"") + emptied[place.end_byte :]
    return emptied


def _outermost(root: "Node") -> Iterator["Node"]:
    stack = [root]
    while stack:
        node = stack.pop()
        if node.type in FUNCTIONS or SCRIPT_FUNCTIONS.fullmatch(node.type):
            yield node
        else:
            stack += reversed(node.named_children)
