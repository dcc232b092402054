"""Keeps a briefing from repeating itself, or what its conversation has been told already."""

import re
from hashlib import sha256

from storage.records.edict import Edict

THE_ORDER = "(The emperor's order, as above.)"
THE_SUMMARY = "(What taizi understood, as above.)"
THE_SUBTASK = "(As its subtask says.)"


class Shown:
    """The named pieces of text that a conversation has been sent, each as it was last sent."""

    def __init__(self) -> None:
        self.digests: dict[str, str] = {}

    def is_new(self, name: str, text: str = "") -> bool:
        """Whether this has to be sent. From now on it counts as sent."""
        key = _digest(name)
        last, self.digests[key] = self.digests.get(key), _digest(text)
        return last != self.digests[key]

    def new_in_diff(self, diff: str) -> tuple[str, bool]:
        """The diff of the files that differ from when they were last sent, and whether any is left out."""
        files = [each for each in re.split(r"(?m)^(?=diff --git )", diff) if each]
        new = [each for each in files if self.is_new(each.partition("\n")[0], each)]
        return "".join(new), len(new) < len(files)


def abridged(edict: Edict, replanning: bool) -> Edict:
    """A copy for prompts, in which a text that only repeats the order or its summary points to it.

    One who is `replanning` must repeat the merged subtasks word for word, and so gets those as they are.
    """
    edict = edict.model_copy(deep=True)
    pointers = {_gist(edict.summary): THE_SUMMARY, _gist(edict.request): THE_ORDER}
    pointers.pop("", None)
    if _gist(edict.summary) == _gist(edict.request):
        edict.summary = ""
    for version in edict.versions:
        # These are shown whole. Of the approved plan, some phases get the objective and no description.
        if any(_gist(spec.description) == _gist(version.plan.objective) for spec in version.plan.subtasks):
            version.plan.objective = THE_SUBTASK
    plans = [version.plan for version in edict.versions] + ([edict.plan] if edict.plan else [])
    for plan in plans:
        plan.objective = pointers.get(_gist(plan.objective), plan.objective)
    kept = {id for id, subtask in edict.subtasks.items() if replanning and subtask.merged}
    for spec in [*(s for plan in plans for s in plan.subtasks), *(s.spec for s in edict.subtasks.values())]:
        if spec.id not in kept:
            spec.description = pointers.get(_gist(spec.description), spec.description)
    return edict


def _gist(text: str) -> str:
    return text.strip().rstrip(".。")


def _digest(text: str) -> str:
    return sha256(text.encode(errors="replace")).hexdigest()[:16]
