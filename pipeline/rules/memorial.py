"""A closed edict as a Markdown memorial (rule H4)."""

import re
from collections.abc import Iterator

from config.masking import mask
from config.words import Words, flatten
from pipeline.rules.reports import evidence_line, footer
from storage.records.edict import Edict
from storage.records.forms import ORDER
from storage.records.report import Evidence, Memorial

# A line that makes a heading, or opens a block that may never close. A quote too, to tell it from ours.
STRUCTURE = re.compile(r" {0,3}(?:[#<>]|```|~~~|[-=]+[ \t]*$)")
INLINE_MARKS = re.compile(r"[`*~]")


def memorial_of(edict: Edict, words: Words) -> Memorial:
    report = edict.report
    status = words.line(f"status.{report.proof or report.status}" if report else f"state.{edict.state}")
    later = list(edict.instructions)
    if edict.inquiry:
        later.insert(edict.inquiry.place, words.line("memorial.asked", question=edict.inquiry.question))
    sections = {
        "order": _contained("\n\n".join([edict.request, *later])),
        "plan": _list([f"{s.id} ({s.assigned_to}): {s.spec.description}" for s in edict.subtasks.values()]),
        "vetoes": _list(_vetoes(edict)),
    }
    if report:
        sections |= {
            "summary": _contained(report.summary),
            "evidence": _list([_evidence(words, each) for each in report.evidence]),
            "issues": _list(report.issues),
            "recommendations": _list(report.recommendations),
            "deliverables": _list(
                [*filter(None, [report.branch]), *(file.name for file in report.deliverables)]
            ),
        }
    parts = [
        f"# #{edict.id} {' '.join(edict.title.split())}",
        f"{status} · {flatten(footer(words, report))}" if report else status,
    ]
    parts += [f"## {words.line(f'memorial.{name}')}\n\n{body}" for name, body in sections.items() if body]
    return Memorial(
        id=edict.id,
        title=mask(edict.title),
        status=report.status if report else "cancelled",
        proof=report.proof if report else None,
        closed_at=edict.closed_at or edict.created_at,
        owner=edict.sender.key,
        text="\n\n".join(map(mask, parts)) + "\n",
        content=mask("\n".join(filter(None, _content(edict)))),
    )


def _content(edict: Edict) -> Iterator[str | None]:
    """What is particular to this edict."""
    yield from [edict.request, edict.inquiry.question if edict.inquiry else None, *edict.instructions]
    yield from (subtask.spec.description for subtask in edict.subtasks.values())
    yield from _vetoes(edict)
    if report := edict.report:
        yield report.summary
        for each in report.evidence:
            yield from [each.text if each.criterion != ORDER else None, each.command]
            yield each.detail if each.proof == "model" else None
        yield from [*report.issues, *report.recommendations, report.branch]
        yield from (file.name for file in report.deliverables)


def _vetoes(edict: Edict) -> list[str]:
    reviews = [version.review for version in edict.versions if version.review]
    return [reason for review in reviews if not review.approve for reason in review.reasons]


def _evidence(words: Words, evidence: Evidence) -> str:
    ran = (
        words.line("evidence.ran", command=_verbatim(evidence.command))
        if evidence.proof == "command" and evidence.command
        else ""
    )
    return flatten(evidence_line(words, evidence)) + ran


def _verbatim(command: str) -> str:
    """As a code span, if Markdown would otherwise change it."""
    if not INLINE_MARKS.search(command):
        return command
    ticks = "`" * (1 + max(map(len, re.findall("`+", command)), default=0))
    return f"{ticks} {command} {ticks}"


def _contained(text: str) -> str:
    """As a block quote, if the text could otherwise start a section, or swallow the next."""
    lines = text.strip("\r\n").splitlines()
    return "\n".join(f"> {line}" for line in lines) if any(map(STRUCTURE.match, lines)) else text


def _list(items: list[str]) -> str:
    return "\n".join("- " + "\n  ".join(item.splitlines()) for item in items)
