"""What to call an edict, its state and a subtask's. One stored state may stand for several situations."""

from config.words import Text, Words
from storage.records.edict import Edict, EdictCard, State, Subtask, SubtaskSummary


def heading(edict: Edict, words: Words) -> Text:
    """The first line of its receipt, which stays when that becomes the progress message."""
    project = words("accepted.project", name=edict.project) if edict.project else []
    return words("accepted.heading", id=edict.id, title=edict.title, project=project)


def state_label(edict: Edict | EdictCard) -> str:
    """Its name in the locales, under `state`."""
    only_code_runs = {step.agent for step in edict.steps.values()} == {"workshop"}
    if edict.parked and edict.parked.target is State.CANCELLED:
        return "cancelling"
    if edict.parked:
        return "delivering" if only_code_runs else "auditing"
    if edict.state is State.BLOCKED and edict.accepted and not edict.questions:
        return "delivering"
    return edict.state.value


def subtask_label(edict: Edict | EdictCard, subtask: Subtask | SubtaskSummary) -> str:
    """Its name in the locales, under `subtask_state`."""
    if subtask.waived:
        return "accepted"
    if subtask.state != "done" and edict.state is State.CANCELLED:
        return "cancelled"
    if subtask.state != "done" and (edict.state is State.DONE or edict.accepted):
        return "unfinished"
    return subtask.state
