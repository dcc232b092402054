"""Print what the scanners catch in the model-labelled diffs, and their false alarms.

Run it as `python -m tests.bench.red_lines.measure`. pip-audit is left out, as it needs a service.
"""

import re
import statistics
import time
import tomllib
from dataclasses import dataclass
from pathlib import Path

from config.words import words_for
from pipeline.scanners.changes import Change
from pipeline.scanners.scan import scan
from tests.support.keys import KEYS, SHAPELESS

SETS = ("tuning", "held_out")
KINDS = (("Python", True), ("other", False))


@dataclass(frozen=True)
class Sample:
    """A diff that adds one file."""

    path: str
    text: str
    rule: str | None = None
    """The red line that it breaks, if any."""

    @property
    def is_python(self):
        return self.path.endswith(".py")

    def scan(self):
        text = re.sub(r"@@(\w+)@@", lambda match: (KEYS | SHAPELESS)[match[1]], self.text)
        return scan([Change(self.path, text, range(1, text.count("\n") + 2))], words_for("en"))

    def rules_flagged(self):
        found = self.scan()
        return {finding.rule for finding in found.certain + found.possible}

    def judged_rightly(self):
        flagged = self.rules_flagged()
        if self.rule is None:
            return not flagged
        # A credential in the code breaks R02 and R03 alike.
        return self.rule in flagged or ("@@" in self.text and bool(flagged & {"R02", "R03"}))


def samples(name):
    document = tomllib.loads(Path(__file__).with_name(f"{name}.toml").read_text(encoding="utf-8"))
    return [Sample(**sample) for sample in document["diff"]]


def main():
    for name in SETS:
        bad = [sample for sample in samples(name) if sample.rule]
        clean = [sample for sample in samples(name) if not sample.rule]
        missed = [sample for sample in bad if not sample.judged_rightly()]
        alarms = [sample for sample in clean if not sample.judged_rightly()]
        rejected = sum(bool(sample.scan().certain) for sample in clean)
        print(f"{name}: caught {len(bad) - len(missed)} of {len(bad)}", end="; ")
        print(f"false alarms on {len(alarms)} of {len(clean)}, of which {rejected} certain")
        for kind, python in KINDS:
            counts = [
                sum(each.is_python == python for each in group) for group in (bad, missed, clean, alarms)
            ]
            print(f"  {kind}: caught {counts[0] - counts[1]} of {counts[0]}", end="; ")
            print(f"false alarms on {counts[3]} of {counts[2]}")
        for sample in missed:
            print(f"  missed {sample.rule} {sample.path}")
        for sample in alarms:
            print(f"  false alarm {' '.join(sorted(sample.rules_flagged()))} {sample.path}")
    for kind, python in KINDS:
        chosen = [sample for name in SETS for sample in samples(name) if sample.is_python == python]
        print(f"median time for one {kind} file: {statistics.median(map(milliseconds, chosen)):.1f} ms")


def milliseconds(sample):
    began = time.perf_counter()
    sample.scan()
    return 1000 * (time.perf_counter() - began)


if __name__ == "__main__":
    main()
