"""A run's figures, as a Markdown table."""

from collections import Counter
from statistics import median


def table(run):
    killer, weathers, emperors = run.killer, run.weathers.values(), run.emperors.all
    tries = list(run.model.tries.values())
    calls = sum(map(len, tries))
    repeated_calls = sum(not failed for each in tries for failed in each[:-1])
    shown = [times for emperor in emperors for times in emperor.shown.values() if times]
    faults = sum((each.faults for each in weathers), Counter())
    spells = [spell for each in weathers for spell in each.spells]
    rows = [
        (
            "Edicts whose report and files arrived",
            f"{sum(each.over for each in run.exchanges)} of {len(run.exchanges)}",
            "all",
        ),
        ("Edicts by channel", _counts(Counter(each.channel for each in run.exchanges))),
        ("Edicts merged into a project", sum(each.merged for each in run.exchanges)),
        ("Faults found: lost, stuck, committed twice, untold, left behind, crashed", len(run.faults), "0"),
        ("Kills", f"{killer.kills.total()}: {_counts(killer.kills)}"),
        ("Workers killed in a step", _share(killer.workers_at_work, killer.kills["worker"])),
        (
            f"Chat faults that lasted {run.plan.lasting_s:g} s",
            f"{len(spells)}, of which {sum(spell.hits > 0 for spell in spells)} met a call",
        ),
        ("Times that the disk was full", len(run.full_disks)),
        ("Model calls made to fail", _share(sum(map(sum, tries)), calls)),
        ("Chat calls made to fail", f"{faults.total()}: {_counts(faults)}"),
        ("Notices of a delay", sum(len(each.told_of_delay_at) for each in emperors)),
        ("Notices of a message set aside", sum(len(each.notices) for each in emperors)),
        ("Model calls repeated because of a kill", _share(repeated_calls, calls)),
        ("Reports and files shown more than once", _share(sum(times > 1 for times in shown), len(shown))),
        ("Worker killed, to its step running again", _times(killer.takeovers_s), "1 s"),
        ("Worker killed in a model call, to that call made again", _times(killer.recalls_s), "1 s"),
        ("Everything killed, to the next model call", _times(killer.restarts_s), "10 s"),
        ("Length of the run", f"{run.seconds:.0f} s"),
    ]
    lines = [f"| {name} | {value} | {''.join(target)} |" for name, value, *target in rows]
    return "\n".join(["| Figure | Result | Target |", "|---|---|---|", *lines])


def _counts(counter):
    return ", ".join(f"{name} {count}" for name, count in counter.most_common())


def _share(part, whole):
    return f"{part} of {whole} ({part / max(whole, 1):.1%})"


def _times(seconds):
    if not seconds:
        return "not measured"
    return f"median {median(seconds):.2f} s, longest {max(seconds):.2f} s (n = {len(seconds)})"
