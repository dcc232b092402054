"""What a benchmark returns, and how it is printed."""

import math
from dataclasses import dataclass

PER_UNIT = {"ms": 1e-3, "s": 1, "MB": 1e6, "bytes": 1}


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    """In seconds or bytes, whatever the unit in which it is shown. So too `baseline` and `at_most`."""
    unit: str
    baseline: float
    against: str
    """What the baseline is."""
    at_most: float | None = None
    times: float | None = None
    """A target that is a multiple of the baseline."""

    def row(self):
        result, target, limit = self._show(self.value), "", self.at_most
        if self.times:
            result += f" ({self.value / self.baseline:.2f} times)"
            target, limit = f"{self.times:g} times", self.times * self.baseline
        elif limit:
            target = f"{limit / PER_UNIT[self.unit]:,g} {self.unit}"
        met = "" if limit is None else "yes" if self.value <= limit else "**no**"
        return [self.name, result, target, met, f"{self._show(self.baseline)}, {self.against}"]

    def _show(self, value):
        digits = {"ms": 1, "s": 2}.get(self.unit, 0)
        return f"{value / PER_UNIT[self.unit]:,.{digits}f} {self.unit}"


@dataclass(frozen=True)
class Table:
    header: list
    rows: list

    def __str__(self):
        lines = [self.header, ["---"] * len(self.header), *self.rows]
        return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def markdown(results):
    """One table of all the figures, and then the other tables."""
    rows = [each.row() for each in results if isinstance(each, Figure)]
    tables = [Table(["Figure", "Result", "Target", "Met", "Baseline"], rows)] if rows else []
    return "\n\n".join(map(str, tables + [each for each in results if isinstance(each, Table)]))


def p95(samples):
    return sorted(samples)[math.ceil(0.95 * len(samples)) - 1]
