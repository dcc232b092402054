"""What the court records and says about calls to MCP servers (rule F8)."""

from config.text import cut
from config.words import code
from pipeline.rules import events as ev
from pipeline.rules import gist
from pipeline.rules.turn import EdictTurn, Turn
from storage.records.chat import Say
from storage.records.docket import Docket, Permission, Step

LOGGED_CHARS = 2_000
SHOWN_CHARS = 300


def begun(turn: Turn[Docket], step: Step, call: str) -> None:
    """The record comes before the call, and uses up the emperor's tap."""
    permission = Permission(need="mcp", subject=call)
    if permission in step.granted:
        step.granted.remove(permission)
        step.mcp_call = call
    turn.log(step.agent, "mcp_call", cut(" ".join(call.split()), LOGGED_CHARS))


def ended(turn: Turn[Docket], step: Step, result: str | None) -> None:
    """With no result, nobody knows whether the server acted."""
    call, step.mcp_call = step.mcp_call, None
    turn.log(step.agent, "mcp_result", "outcome unknown" if result is None else cut(result, LOGGED_CHARS))
    if result is None and call:
        where = turn.text("edict_prefix") if turn.edict_id else []
        turn.say("mcp.unknown", where=where, call=code(cut(call, SHOWN_CHARS)))
        if isinstance(turn, EdictTurn):
            turn.note_for_report("remark.mcp_unknown", tool=call.split()[0])


def cut_off(turn: Turn[Docket], before: Docket) -> None:
    """Tell of the calls in flight whose steps this turn has ended. No later attempt will."""
    for step in before.steps.values():
        if step.mcp_call and step.id not in turn.docket.steps:
            ended(turn, step.model_copy(), None)


def checked(turn: Turn[Docket], step: Step, outcome: ev.Outcome) -> None:
    del turn.docket.steps[step.id]
    match outcome:
        case ev.ServersChecked(text):
            turn.post(Say(text=text))
        case ev.Failed(detail=detail):
            turn.say("mcp.not_checked", detail=gist.explained(detail))
