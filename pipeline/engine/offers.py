"""Carries out what taizi offers: it sets a reminder at once, and shows any other command above a button."""

import re

from config.settings import Settings, zone
from config.text import one_line
from config.words import Text, Words, code, join, plain
from pipeline.engine import scheduling
from pipeline.rules import offers
from pipeline.rules.offers import Offered
from pipeline.rules.recurrence import next_runs
from pipeline.rules.time_parser import BadTime
from pipeline.rules.turn import Offer
from storage import dockets, outbox, schedules
from storage.records.chat import Button, Say, UserMessage
from storage.records.owner import CommandOffer
from storage.store import Reader, Table, Tx

OFFERS = Table("offered", CommandOffer)
KEPT_S = 7 * 86_400


def keep(tx: Tx, message: UserMessage, choices: list[list[str]]) -> list[str]:
    """Store commands, which may be too long for a button. Returns the button's command for each choice."""
    id = tx.next_id("offered")
    offer = CommandOffer(chat=message.chat, person=message.sender, choices=choices)
    tx.set(OFFERS.key(id), offer.model_dump_json().encode(), KEPT_S)
    return [f"/accept {id}"] if len(choices) == 1 else [f"/accept {id} {n + 1}" for n in range(len(choices))]


def make(tx: Tx, settings: Settings, words: Words, offer: Offer, now: float) -> None:
    message = offer.message
    try:
        commands = [offers.resolve(each, settings, words, now) for each in offer.form.commands]
    except BadTime as fault:
        # The time has passed since the model named it.
        outbox.post(tx, message.chat, Say(text=plain(str(fault))))
        return
    for each in commands:
        if each.reminder and each.timing:
            said = message.model_copy(update={"text": each.reminder, "files": []})
            outbox.post(tx, message.chat, scheduling.add(tx, settings, "reminder", each.timing, said, now))
    if waiting := [each for each in commands if not each.reminder]:
        shown = [
            join([code(each.command), _meaning(tx, settings, words, message, each, now)]) for each in waiting
        ]
        [accept] = keep(tx, message, [[each.command for each in waiting]])
        button = Button(label=words.line("button.accept"), command=accept)
        outbox.post(tx, message.chat, Say(text=join([words("desk.offered"), *shown]), buttons=[button]))


def _meaning(
    reader: Reader, settings: Settings, words: Words, message: UserMessage, offered: Offered, now: float
) -> Text:
    """What the command does, from the record. Its numbers alone would tell the reader nothing."""
    if offered.timing:
        return plain(next_runs(words, offered.timing, now, zone(settings)))
    name, _, rest = offered.command[1:].partition(" ")
    numbers = [int(digits) for digits in re.findall(r"\d{1,15}", rest)]
    if name == "decide" and len(numbers) > 1:
        decision = reader.get(dockets.DECISIONS, numbers[0])
        if decision and message.sender.may_govern(decision.owner) and 0 < numbers[1] <= len(decision.options):
            label = decision.options[numbers[1] - 1].label
            return words("desk.offered_answer", label=label, question=decision.text)
    if name in ("remind", "watch", "schedule") and numbers:
        schedule = reader.get(schedules.SCHEDULES, numbers[0])
        if schedule and message.sender.may_govern(schedule.message.sender):
            return plain(f"{schedule.id}. {one_line(schedule.message.text, 80)}")
    return words("desk.offered_budget" if name == "budget" and numbers else f"command.{name}.about")
