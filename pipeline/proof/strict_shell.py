"""Rewrites a check so that a failure anywhere inside it fails it."""

from itertools import pairwise

from pipeline.proof.syntax import Insertion, insert, parse, text_of, walk

# Put into each pipe. It drains the writer if the reader stops early: `pipefail` would count a broken pipe.
RELAY = " { cat 2>/dev/null || head -c 268435456 >/dev/null; } |"
# `yes` never ends, so it cannot be drained; its broken pipe is forgiven instead.
PRELUDE = '(set -o pipefail) 2>/dev/null && set -o pipefail; yes() { command yes "$@" 2>/dev/null || :; }; '


def strict(command: str) -> str:
    """A statement may fail only if the next one reads `$?`, or the check says `set +e` or `|| true`."""
    source = command.encode(errors="replace")
    root = parse("bash", source)
    insertions: list[Insertion] = [
        (node.end_byte, RELAY)
        for node in walk(root)
        if node.type in ("|", "|&") and node.parent and node.parent.type == "pipeline"
    ]
    if root.has_error or "set +e" in command:
        return f"{PRELUDE}set -e; {insert(source, insertions).decode()}"
    statements = [node for node in root.named_children if node.type != "comment"]
    for statement, following in pairwise([*statements, None]):
        if statement and not _reads_status(text_of(statement)):
            # `set -e` alone lets `a && b` and `! a` fail unnoticed.
            mode = "+e" if _reads_status(text_of(following)) else "-e"
            insertions.append((statement.start_byte, f"(exit $?) || exit; set {mode}; "))
    return PRELUDE + insert(source, insertions).decode()


def _reads_status(statement: str) -> bool:
    return "$?" in statement or "PIPESTATUS" in statement
