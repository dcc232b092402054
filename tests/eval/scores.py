"""Counts the results of the trials, and writes them as Markdown."""

from collections import Counter

from storage.records.report import Spend
from tests.eval.trial import Result


def grade(result: Result) -> str:
    if result.ending.delivered:
        return "solved" if result.right else "false delivery"
    return "right work refused" if result.right else "not solved"


def cost(spend: Spend) -> str:
    unpriced = f" and {spend.unpriced_tokens:,} unpriced tokens" if spend.unpriced_tokens else ""
    return f"${spend.usd:.3f}{unpriced}"


def line(contestant: str, result: Result) -> str:
    spent = f"{result.spend.calls} calls, {cost(result.spend)}"
    return f"{result.task}, {contestant}: {grade(result)} ({result.ending.word}), {spent}"


def table(results: dict[str, list[Result]]) -> str:
    columns = [_column(each) for each in results.values()]
    rows = [["", *results], ["---"] * (1 + len(results))]
    rows += [[name, *(column[name] for column in columns)] for name in columns[0]]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _column(results: list[Result]) -> dict[str, str]:
    def count(wanted: str) -> str:
        words = Counter(result.ending.word for result in results if grade(result) == wanted)
        split = words["proved"] or words["judged"]
        return f"{words.total()}" + (
            f" ({words['proved']} proved, {words['judged']} judged)" if split else ""
        )

    spend = sum((result.spend for result in results), Spend())
    return {
        "Tasks tried": str(len(results)),
        "Solved: delivered, and the withheld tests pass": count("solved"),
        "False deliveries: delivered, but they fail": count("false delivery"),
        "Right work refused: not delivered, but they pass": count("right work refused"),
        "Not delivered, and they fail": count("not solved"),
        "Calls": str(spend.calls),
        "Cost": cost(spend),
    }
