"""Removes the reasoning that a model wrote into its reply's text, as open models do behind many servers."""

import re
from collections.abc import Iterator
from itertools import pairwise

from pipeline.agents import literals

_TAG = r"(?:\w+:)?(?:think(?:ing)?|thoughts?|reasoning|reflection|(?:reasoning_)?scratchpad|思考)"
_NAME = rf"{_TAG}(?:_never_used\w*)?"
# In order: most models, Kimi, Magistral, OpenThinker, Command, gpt-oss, Gemma and Granite.
OPENERS = (
    rf"<{_NAME}(?:\s[^<>\n]{{0,80}})?>|◁think▷|\[THINK\]|<\|begin_of_thought\|>|<\|START_THINKING\|>"
    r"|<\|channel\|>analysis|<\|channel>thought|^Here is my thought process:"
)
CLOSERS = (
    rf"</{_NAME}\s*>|◁/think▷|\[/THINK\]|<\|end_of_thought\|>|<\|END_THINKING\|>"
    r"|<\|channel\|>(?:final[^<]*(?:<\|constrain\|>\w+)?<\|message\|>|(?=commentary))|assistantfinal"
    r"|<channel\|>|Here is my response:"
)
MARK = re.compile(rf"(?P<opens>{OPENERS})|{CLOSERS}", re.IGNORECASE)
CODE = re.compile(r"```.*?```|`[^`\n]+`", re.DOTALL)
QUOTING = re.compile(
    rf"{CODE.pattern}|<(?P<tag>[|｜\w:]*(?:parameter|arg_value))\b(?:(?!<(?P=tag)).)*?</(?P=tag)>"
    r"""|\w=(?P<quote>["'])(?:\\.|(?!(?P=quote))[^\\\n])*+(?P=quote)""",
    re.DOTALL,
)
# More than this is a model repeating itself.
MOST_MARKS = 500
ANSWER_MARKS = re.compile(
    r"<\|(?:(?:begin|end)_of_solution|(?:START|END)_(?:RESPONSE|TEXT)|return|end|im_end|eot_id)\|>"
    r"|<\|start\|>assistant|\A\s*<(?P<tag>answer|final|response)>(?P<inner>.*)</(?P=tag)>\s*\Z",
    re.DOTALL,
)
IN_A_SENTENCE = re.compile(r"(?:\w |[\u4e00-\u9fff])\0[ ,.;)，。、\u4e00-\u9fff]")
# What stands between two tags that are only being named: "<think> and </think>".
CONJUNCTION = re.compile(r"\s*(and|or|to|\.{3}|…|/|和|与)\s*")


def spoken(text: str) -> str:
    """The text without its thoughts. A tag in code, in a call's arguments or in a sentence about it stays.

    A thought that is never closed runs to the end. One that is never opened runs from the start, since
    some chat templates write the opening tag themselves.
    """
    text = text.strip()
    marks = list(MARK.finditer(text))
    if not 0 < len(marks) <= MOST_MARKS:
        return "" if marks else text
    quoted = [each.span() for each in QUOTING.finditer(text)]
    quoted += [(each.start, each.end) for each in literals.objects(text)]
    kept, at, depth = "", 0, 0
    named = set(_only_named(text, marks))
    for mark in marks:
        # A quotation that began in a thought ends with it, and hides no mark after it.
        is_quoted = any((at <= start or depth) and start < mark.start() < end for start, end in quoted)
        if mark in named or (is_quoted and not (depth and _ends_line(text, mark))):
            continue
        if mark["opens"]:
            kept += "" if depth else text[at : mark.start()]
            depth += 1
        elif depth:
            depth -= 1
        elif not mark[0].lower().startswith("here"):
            kept = ""
        else:
            continue
        at = mark.end()
    if not at:
        return text
    return ANSWER_MARKS.sub(lambda mark: mark["inner"] or "", kept + ("" if depth else text[at:])).strip()


def _ends_line(text: str, mark: re.Match[str]) -> bool:
    return not mark["opens"] and text[mark.end() : mark.end() + 1] in ("\n", "")


def _only_named(text: str, marks: list[re.Match[str]]) -> Iterator[re.Match[str]]:
    """The marks of a text that talks about them. In one that may hold an answer, every mark counts."""
    if "{" in text or "=" in text:
        return
    for first, second in pairwise(marks):
        if first["opens"] and first.start() and CONJUNCTION.fullmatch(text, first.end(), second.start()):
            yield from (first, second)
    if len({bool(mark["opens"]) for mark in marks}) == 1:
        for mark in marks:
            around = f"{text[max(mark.start() - 2, 0) : mark.start()]}\0{text[mark.end() : mark.end() + 1]}"
            if IN_A_SENTENCE.search(around) and (mark["opens"] or "\0 " in around or around[0].isascii()):
                yield mark
