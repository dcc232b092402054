"""The commands that open or steer an edict, such as /edict, /decide and /cancel. Each calls the engine."""

from bot.commands.call import Call, Refusal
from bot.commands.overview import waiting_decisions
from bot.commands.registry import command
from bot.commands.targets import CHOICES, agent_named, edict_named, last_number, visible_edict
from config.roles import MINISTRIES
from config.text import one_line
from pipeline.rules.events import (
    Amend,
    Cancel,
    Hasten,
    Kill,
    Order,
    Pause,
    Resume,
    Retry,
    SendFiles,
    ShowDiff,
)
from storage.dockets import DECISIONS
from storage.records.chat import UserMessage
from storage.records.edict import Edict


@command(guests=True)
def edict(call: Call) -> None:
    call.engine.open_edict(_order_text(call))


@command()
def direct(call: Call) -> None:
    agent = agent_named(call, MINISTRIES)
    ministry = next(each for each in MINISTRIES if each == agent)
    call.engine.open_edict(_order_text(call), ministry=ministry)


@command(guests=True, listed=False)
def promote(call: Call) -> None:
    call.engine.promote(call.message.chat, call.message.sender, last_number(call))


@command(guests=True, listed=False)
def wait(call: Call) -> None:
    call.engine.wait_longer(call.message.chat, call.message.sender, last_number(call))


@command(guests=True, listed=False)
def transcribe(call: Call) -> None:
    call.engine.transcribe_again(call.message.chat, call.message.sender, last_number(call))


@command(guests=True)
def debate(call: Call) -> None:
    if not call.arguments:
        raise Refusal(call.words("debate.no_question"), call.usage)
    call.engine.debate(_order_text(call))


@command(guests=True)
def decide(call: Call) -> None:
    if not call.arguments:
        waiting = waiting_decisions(call)
        if not waiting:
            raise Refusal(call.words("commands.no_decisions"))
        for each in waiting[:CHOICES]:
            call.engine.ask_again(each, call.message.chat)
        return
    typed = call.arguments.rest
    number, option = call.arguments.number(), call.arguments.number()
    if number is None or (option is None and call.arguments):
        raise Refusal(call.words("commands.bad_decision", typed=one_line(typed)), call.usage)
    if option is not None:
        call.engine.decide(number, option, call.message.model_copy(update={"text": call.arguments.rest}))
        return
    decision = call.tx.get(DECISIONS, number)
    if decision is None or decision.outcome is not None or not call.message.sender.may_govern(decision.owner):
        raise Refusal(call.words("commands.no_such_decision", id=number))
    call.engine.ask_again(decision, call.message.chat)


@command(guests=True)
def amend(call: Call) -> None:
    # In a reply the whole text is the amendment, though it may begin with a number, unless `#N` leads.
    replying = call.message.about is not None and not call.arguments.peek().startswith(("#", "＃"))
    if replying and call.arguments.peek() != str(call.message.about):
        number = call.message.about
    else:
        number = call.arguments.number()
    if number is None:
        raise Refusal(call.words("commands.amend_which"), call.usage)
    target = visible_edict(call, number)
    _order(call, target, Amend(_order_text(call).text, call.message.files))


@command(guests=True)
def cancel(call: Call) -> None:
    _order(call, edict_named(call), Cancel())


@command()
def pause(call: Call) -> None:
    _order(call, edict_named(call), Pause())


@command()
def resume(call: Call) -> None:
    _order(call, edict_named(call), Resume())


@command()
def retry(call: Call) -> None:
    _order(call, edict_named(call), Retry())


@command()
def urgent(call: Call) -> None:
    _order(call, edict_named(call), Hasten())


@command()
def kill(call: Call) -> None:
    number = call.arguments.number()
    agent = agent_named(call, suffix="" if number is None else str(number))
    target = edict_named(call, prefix=f"/kill {agent}") if number is None else visible_edict(call, number)
    _order(call, target, Kill(agent))


@command(guests=True)
def files(call: Call) -> None:
    _order(call, edict_named(call, closed_too=True), SendFiles())


@command(guests=True)
def diff(call: Call) -> None:
    _order(call, edict_named(call, closed_too=True), ShowDiff())


def _order(call: Call, target: Edict, order: Order) -> None:
    call.engine.order(target.id, order, call.message.sender, call.message.chat)


def _order_text(call: Call) -> UserMessage:
    if not call.arguments:
        raise Refusal(call.words("commands.text_missing"), call.usage)
    return call.message.model_copy(update={"text": call.arguments.rest})
