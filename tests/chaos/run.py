"""One chaos run against the real `sansheng run`.

The seed fixes the orders, the sequence of kills and the model's faults. Where in its work a kill finds a
process is left to the machine.
"""

import random
import time
from contextlib import suppress
from dataclasses import dataclass

from redis import RedisError

from config.settings import Settings
from pipeline.sandbox.registry import choose
from storage.connection import connect
from tests.chaos import verdict
from tests.chaos.emperors import Emperors
from tests.chaos.flaky import FlakyModel, FlakyTelegram
from tests.chaos.killer import SHARES, Killer
from tests.chaos.orders import SHAPES, Order
from tests.support.process import Bot

CHATS = 8
"""And so the most edicts that are open at once."""
LONGEST_PAUSE_S = 0.3
WATCHED = 0.8
PATIENCE_S = 120


@dataclass
class Outcome:
    faults: list
    exchanges: list
    """Those that met the faults."""
    killer: Killer
    model: FlakyModel
    telegram: FlakyTelegram
    seconds: float


def shuffled(shares, count, dice):
    """`count` names in these proportions, and each at least once if there is room."""
    rest = dice.choices(list(shares), list(shares.values()), k=max(0, count - len(shares)))
    return dice.sample([*shares, *rest], count)


def run(home, seed, edicts, kills, shapes=tuple(SHAPES), progress=lambda done, total: None):
    dice, began = random.Random(seed), time.monotonic()
    chosen = shuffled({name: SHAPES[name].share for name in shapes}, edicts, dice)
    calm = sorted(set(chosen))
    orders = [Order(number, shape) for number, shape in enumerate(calm + chosen, 1)]
    script = _interleaved(orders[len(calm) :], shuffled(SHARES, kills, dice), dice)
    with FlakyModel(seed) as model, FlakyTelegram(seed) as telegram:
        emperors = Emperors(telegram, CHATS)
        with _bot(home, model, telegram, emperors).start().ready() as bot:
            # Not `bot.store()`, which would start a store that has been killed.
            store = connect(Settings(home=home), patience_s=0)
            killer = Killer(bot, store, model, random.Random(seed))
            faults = []
            try:
                _play(orders[: len(calm)], bot, emperors, killer, lambda *_: None)
                model.rough = telegram.rough = True
                _play(script, bot, emperors, killer, progress)
                bot.until(lambda: _is_tidy(store, emperors), PATIENCE_S)
            except AssertionError as impatience:
                faults.append(f"The run stalled, waiting for {emperors.waiting}: {str(impatience)[:300]}")
            store.redis.close()
            if code := bot.stop():
                faults.append(f"The bot exited with {code}")
            faults += verdict.of_the_stopped_bot(bot, model, telegram)
            emperors.read()
            with bot.store() as store:
                faults += verdict.of_edicts(store, emperors.exchanges, emperors.exchanges[: len(calm)])
                faults += verdict.leftovers(store)
    return Outcome(faults, emperors.exchanges[len(calm) :], killer, model, telegram, time.monotonic() - began)


def _bot(home, model, telegram, emperors):
    return Bot(
        home,
        model={"base_url": model.url},
        telegram={"token": telegram.token, "base_url": telegram.url, "emperors": emperors.ids},
        limits={"retry_delays_s": [0.1] * 10},
        budget={"daily_usd": 1e6, "monthly_usd": 1e6},
        # The scripted commands are harmless, so a machine with no sandbox need not ask about each.
        sandbox={"mode": "none" if choose("auto").needs_approval else "auto"},
    )


def _interleaved(orders, victims, dice):
    """The chats fill first. The kills are spread evenly over the other orders, so that they meet work."""
    kills = [(what, dice.random() * LONGEST_PAUSE_S, dice.random() < WATCHED) for what in victims]
    first, later = orders[:CHATS], orders[CHATS:]
    timed = [((at + 0.5) / len(events), e) for events in (later, kills) for at, e in enumerate(events)]
    return first + [event for _, event in sorted(timed, key=lambda pair: pair[0])]


def _play(script, bot, emperors, killer, progress):
    for done, event in enumerate(script):
        progress(done, len(script))
        match event:
            case Order():
                bot.until(lambda: emperors.free, PATIENCE_S)
                emperors.give(event)
            case what, pause_s, watch:
                time.sleep(pause_s)
                emperors.read()
                killer.kill(what, watch)
    while waiting := emperors.waiting:
        bot.until(lambda: emperors.waiting != waiting, PATIENCE_S)


def _is_tidy(store, emperors):
    emperors.read()
    with suppress(RedisError):
        return not verdict.leftovers(store)
    return False
