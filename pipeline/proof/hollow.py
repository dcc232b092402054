"""Two ways to take the substance out of a file and leave its outline: blank it, or empty its functions."""

import json
import re
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from pipeline.proof.syntax import Insertion, insert, parse, rust_tests, text_of, walk

if TYPE_CHECKING:
    from tree_sitter import Node

PARSED_BYTES = 2 << 20
LANGUAGES = {
    **dict.fromkeys((".py", ".pyw", "python"), "python"),
    **dict.fromkeys((".js", ".mjs", ".cjs", ".jsx", "node"), "javascript"),
    **dict.fromkeys((".ts", ".mts", ".cts"), "typescript"),
    **dict.fromkeys((".sh", ".bash", ".zsh", "sh", "bash", "dash", "zsh"), "bash"),
    **{".tsx": "tsx", ".go": "go", ".rs": "rust"},
}
# Programs whose functions cannot be emptied. Any other file is taken for data, which has none.
OTHER_PROGRAMS = re.compile(
    r"\.(c|h|cc|cpp|cxx|hh|hpp|cu|m|mm|java|kts?|scala|groovy|clj|cs|fs|vb|swift|dart|zig|nim|d|v|rb|php|pl|pm"
    r"|lua|r|jl|exs?|erl|hs|ml|elm|lisp|el|scm|tcl|awk|ps1|f90|pas|sol|pyx|ipynb|vue|svelte|astro|coffee)"
)
SHEBANG = re.compile(rb"#!\S*?(?:env +(?:-\S+ +)*)?([a-z]+)[\d.]*(?:\s|$)")
BLANKS = bytes(byte if byte in b"\r\n" else 32 for byte in range(256))

# Functions still work while a module is being imported. Otherwise a stub whose module merely
# calls something as it loads would make a bare import look like a test.
PYTHON_CALLED = (
    'not any("importlib" in frame.f_code.co_filename for frame, _ in '
    '__import__("traceback").walk_stack(__import__("sys")._getframe()))'
)
SCRIPT_FUNCTIONS = re.compile(
    r"(generator_)?function(_declaration|_expression)?|arrow_function|method_definition"
)
# Returns the type's default if it has one. If not, the function runs as it is, which can only cost evidence.
RUST_RETURN = (
    " #[allow(warnings)] {{ struct Hollow<T>(Option<T>); trait Has<T> {{ fn hollow(&self) -> Option<T>; }}"
    " impl<T: Default> Has<T> for Hollow<T> {{ fn hollow(&self) -> Option<T> {{ Some(T::default()) }} }}"
    " trait Lacks<T> {{ fn hollow(&self) -> Option<T> {{ None }} }} impl<T> Lacks<T> for &Hollow<T> {{}}"
    " if let Some(hollow) = (&Hollow::<{type}>(None)).hollow() {{ return {value}; }} }}"
)


class CannotHollow(Exception):
    """The file may hold functions, and they cannot be found. The argument is its path."""


def blanked(path: str, source: bytes) -> bytes:
    """Spaces in place of all but the line ends and the file's own tests."""
    blank = bytearray(source.translate(BLANKS))
    for span in rust_tests(source) if path.endswith(".rs") else []:
        blank[span.start : span.stop] = source[span.start : span.stop]
    return bytes(blank)


def emptied(path: str, source: bytes) -> bytes:
    """With a return of nothing at the top of each function. Unchanged if there is none."""
    shebang = SHEBANG.match(source)
    kind = PurePosixPath(path).suffix.lower() or (shebang[1].decode() if shebang else "")
    language = LANGUAGES.get(kind)
    if language is None:
        if shebang or OTHER_PROGRAMS.fullmatch(kind):
            raise CannotHollow(path)
        return source
    if len(source) > PARSED_BYTES or (root := parse(language, source)).has_error:
        raise CannotHollow(path)
    return insert(source, EMPTIERS[language](root, path, source))


def _python(root: "Node", path: str, source: bytes) -> list[Insertion]:
    insertions: list[Insertion] = []
    for node in walk(root):
        if node.type not in ("function_definition", "lambda") or not (
            body := node.child_by_field_name("body")
        ):
            continue
        if node.type == "lambda":
            insertions += [(body.start_byte, f"None if {PYTHON_CALLED} else ("), (body.end_byte, ")")]
            continue
        statements = [each for each in body.named_children if each.type != "comment"]
        # A docstring stays first, as it may hold doctests.
        documented = [part.type for part in statements[0].children] == ["string"]
        if first := next(iter(statements[documented:]), None):
            line = source[source.rfind(b"\n", 0, first.start_byte) + 1 : first.start_byte]
            indent = line[: len(line) - len(line.lstrip())].decode()
            shares_line = "\n" + indent + " " if line.strip() else ""
            guard = f"if {PYTHON_CALLED}: return" + (shares_line or "\n" + indent)
            insertions.append(((statements[0] if shares_line else first).start_byte, shares_line + guard))
    return insertions


def _script(root: "Node", path: str, source: bytes) -> list[Insertion]:
    """JavaScript and TypeScript. As in Python, functions work while their module loads, unless it is run."""
    typed = LANGUAGES.get(PurePosixPath(path).suffix.lower()) in ("typescript", "tsx")
    world, nothing = ("(globalThis as any)", "undefined as never") if typed else ("globalThis", "undefined")
    loaded = f"{world}[{json.dumps(f'hollow {path}')}]"
    program = f"String(({world}.process || {{ argv: [] }}).argv[1]).replace(/^.*\\/|\\.\\w+$/g, '')"
    called = f"({loaded} || {program} === {json.dumps(PurePosixPath(path).stem)})"
    insertions: list[Insertion] = []
    for node in walk(root):
        if not SCRIPT_FUNCTIONS.fullmatch(node.type) or not (body := node.child_by_field_name("body")):
            continue
        if body.type != "statement_block":
            insertions += [(body.start_byte, f"{called} ? {nothing} : ("), (body.end_byte, ")")]
        elif text_of(node.child_by_field_name("name")) != "constructor":
            # A constructor that returned early would be an error, and not merely do nothing.
            value = "" if text_of(node).startswith("set ") else f" {nothing}"
            insertions.append((body.start_byte + 1, f" if {called} return{value};"))
    return [*insertions, (len(source), f"\n;{loaded} = true;\n")] if insertions else []


def _go(root: "Node", path: str, source: bytes) -> list[Insertion]:
    """Results are named `_`, so that a bare return gives their zero values."""
    insertions: list[Insertion] = []
    for node in walk(root):
        body, result = node.child_by_field_name("body"), node.child_by_field_name("result")
        is_function = node.type in ("function_declaration", "method_declaration", "func_literal")
        if not (is_function and body) or text_of(node.child_by_field_name("name")) == "init":
            continue
        if result and result.type != "parameter_list":
            insertions += [(result.start_byte, "(_ "), (result.end_byte, ")")]
        elif result:
            declared = [each for each in result.named_children if each.type != "comment"]
            insertions += [
                (each.start_byte, "_ ") for each in declared if not each.child_by_field_name("name")
            ]
        insertions.append((body.start_byte + 1, " if true { return };"))
    return insertions


def _rust(root: "Node", path: str, source: bytes) -> list[Insertion]:
    tests = rust_tests(source)
    insertions: list[Insertion] = []
    for node in walk(root):
        body, result = node.child_by_field_name("body"), node.child_by_field_name("return_type")
        if node.type != "function_item" or not body or any(node.start_byte in span for span in tests):
            continue
        type, value = text_of(result) or "()", "hollow"
        arguments = result.child_by_field_name("type_arguments") if result else None
        if arguments and re.match(r"(\w+::)*Result<", type):
            type, value = text_of(arguments.named_children[0]), "Ok(hollow)"
        fixed = re.search(r"\bconst\b", text_of(node).partition("fn ")[0]) or re.search(r"\bimpl\b|!", type)
        insertions.append((body.start_byte + 1, " " if fixed else RUST_RETURN.format(type=type, value=value)))
    return insertions


def _shell(root: "Node", path: str, source: bytes) -> list[Insertion]:
    if any(node.type == "function_definition" for node in walk(root)):
        raise CannotHollow(path)
    return []


EMPTIERS: dict[str, Callable[["Node", str, bytes], list[Insertion]]] = {
    "python": _python,
    "javascript": _script,
    "typescript": _script,
    "tsx": _script,
    "go": _go,
    "rust": _rust,
    "bash": _shell,
}
