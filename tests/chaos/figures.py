"""A run's figures, as a Markdown table."""

from collections import Counter
from statistics import median

from tests.chaos.killer import SHARES


def table(outcome):
    killer, telegram = outcome.killer, outcome.telegram
    tries = list(outcome.model.tries.values())
    calls = sum(map(len, tries))
    repeated_calls = sum(not failed for each in tries for failed in each[:-1])
    sent = Counter((each.order, _identity(m)) for each in outcome.exchanges for m in each.messages)
    unacknowledged = sum(telegram.faults["unacknowledged", name] for name in ("sendMessage", "sendDocument"))
    rows = [
        (
            "Edicts whose report and files arrived",
            f"{sum(each.over for each in outcome.exchanges)} of {len(outcome.exchanges)}",
            "all",
        ),
        ("Faults found: lost, stuck, committed twice, left behind, crashed", len(outcome.faults), "0"),
        ("Kills", f"{killer.kills.total()}: " + ", ".join(f"{what} {killer.kills[what]}" for what in SHARES)),
        ("Model calls made to fail", _share(sum(map(sum, tries)), calls)),
        ("Chat calls made to fail", telegram.faults.total()),
        ("Model calls repeated because of a kill", _share(repeated_calls, calls)),
        ("Messages repeated", _share(sent.total() - len(sent), sent.total())),
        ("Messages that the chat server took and did not acknowledge", unacknowledged),
        ("Worker killed, to its step running again", _times(killer.takeovers_s), "1 s"),
        ("Worker killed in a model call, to that call made again", _times(killer.recalls_s), "1 s"),
        ("Everything killed, to the next model call", _times(killer.restarts_s), "10 s"),
        ("Length of the run", f"{outcome.seconds:.0f} s"),
    ]
    lines = [f"| {name} | {value} | {''.join(target)} |" for name, value, *target in rows]
    return "\n".join(["| Figure | Result | Target |", "|---|---|---|", *lines])


def _identity(message):
    """A progress message changes, and so does a decision's. Their first line stays."""
    return message.file_name or message.text.splitlines()[0]


def _share(part, whole):
    return f"{part} of {whole} ({part / max(whole, 1):.1%})"


def _times(seconds):
    if not seconds:
        return "not measured"
    return f"median {median(seconds):.2f} s, longest {max(seconds):.2f} s (n = {len(seconds)})"
