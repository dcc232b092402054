"""One chaos run against the real `sansheng run`.

The seed fixes the orders, the sequence of kills and lasting faults, and the model's faults. Where in its
work a kill finds a process is left to the machine.
"""

import random
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field

from redis import RedisError

from config.settings import Settings
from pipeline.sandbox.registry import choose
from storage.connection import connect
from tests.chaos import disk, verdict
from tests.chaos.emperors import Emperors
from tests.chaos.flaky_chats import FLAKY, Spell, Weather, spells
from tests.chaos.flaky_model import FlakyModel
from tests.chaos.killer import SHARES, Killer
from tests.chaos.orders import PROJECT, SHAPES, Order
from tests.support.phones import PEOPLE, PLATFORMS
from tests.support.process import Bot
from tests.support.repos import make_repo

LONGEST_PAUSE_S = 0.2
WATCHED = 0.5
FULL_DISK_S = 8
RETRY_DELAYS_S = [0.1, 0.1, 0.2, 0.5, 1, 2, 4, 4, 4, 4]
"""Together they outlast a full disk."""
PATIENCE_S = 240


@dataclass(frozen=True)
class Plan:
    seed: int
    edicts: int
    kills: int
    lasting_s: float = 0
    """How long each lasting fault of a chat server lasts."""
    full_disks: int = 0
    """How often the disk is filled. The home folder must then be a `disk.small_disk`."""
    channels: tuple = tuple(PLATFORMS)
    shapes: tuple = tuple(SHAPES)


@dataclass(frozen=True)
class Kill:
    what: str
    pause_s: float
    watch: bool


class FullDisk:
    pass


class PatientBot(Bot):
    """On a busy machine a start alone can take half a minute, which is slow and no fault."""

    def until(self, condition, timeout=PATIENCE_S):
        return super().until(condition, timeout)


@dataclass
class Run:
    plan: Plan
    bot: Bot
    model: FlakyModel
    platforms: list
    emperors: Emperors
    killer: Killer
    faults: list = field(default_factory=list)
    calm: int = 0
    """How many of the first orders met no fault."""
    full_disks: list = field(default_factory=list)
    """When each began and ended, by the clock of the audit log."""
    seconds: float = 0

    @property
    def exchanges(self):
        """Those that met the faults."""
        return self.emperors.exchanges[self.calm :]

    @property
    def weathers(self):
        return {platform.name: platform.fake.weather for platform in self.platforms}

    def play(self, script, progress=lambda done, total: None):
        """Returns when all that was ordered has arrived."""
        for done, event in enumerate(script):
            progress(done, len(script))
            match event:
                case Order():
                    self._until(lambda: self.emperors.free)
                    self.emperors.give(event)
                case Kill(what, pause_s, watch):
                    time.sleep(pause_s)
                    self.emperors.read()
                    self.killer.kill(what, watch)
                case Spell(channel):
                    self.weathers[channel].begin(event, self.plan.lasting_s)
                case FullDisk():
                    began = time.time()
                    disk.keep_full(self.bot.home, FULL_DISK_S, self.emperors.read)
                    self.full_disks.append((began, time.time()))
        while waiting := self.emperors.waiting:
            self._until(lambda: self.emperors.waiting != waiting)

    def settle(self, store):
        def is_tidy():
            self.emperors.read()
            with suppress(RedisError):
                return not verdict.leftovers(store, self.plan.channels)
            return False

        self._until(is_tidy)

    def _until(self, condition):
        self.bot.until(condition, PATIENCE_S + self.plan.lasting_s)


def run(folder, plan, progress=lambda done, total: None):
    """The bot's home is `folder / "home"`. Its output and the owner's repository are kept beside it."""
    dice, began = random.Random(plan.seed), time.monotonic()
    chosen = shuffled({name: SHAPES[name].share for name in plan.shapes}, plan.edicts, dice)
    calm = sorted(set(chosen))
    orders = [Order(number, shape) for number, shape in enumerate(calm + chosen, 1)]
    repo = make_repo(folder / PROJECT, {"README.md": "# Shop\n", "test.sh": "test -s README.md\n"})
    with ExitStack() as stack:
        model = stack.enter_context(FlakyModel(plan.seed))
        platforms = [
            PLATFORMS[name](stack.enter_context(FLAKY[name](Weather(f"{plan.seed} {name}"))))
            for name in plan.channels
        ]
        bot = stack.enter_context(_bot(folder, repo, model, platforms)).start().ready()
        # Not `bot.store()`, which would start a store that has been killed.
        store = connect(Settings(home=bot.home), patience_s=0)
        killer = Killer(bot, store, model, random.Random(plan.seed), plan.channels)
        this = Run(plan, bot, model, platforms, Emperors(platforms), killer, calm=len(calm))
        try:
            this.play(orders[: len(calm)])
            for flaky in (model, *this.weathers.values()):
                flaky.rough = True
            this.play(_script(plan, orders[len(calm) :], dice), progress)
            this.settle(store)
        except AssertionError as impatience:
            cause = str(impatience).splitlines()[0][:200]
            this.faults.append(f"The run stalled, waiting for {this.emperors.waiting}: {cause}")
        store.redis.close()
        if code := bot.stop():
            this.faults.append(f"The bot exited with {code}")
        this.emperors.read()
        this.faults += verdict.of_run(this, repo)
    this.seconds = time.monotonic() - began
    return this


def shuffled(shares, count, dice):
    """`count` names in these proportions, and each at least once if there is room."""
    rest = dice.choices(list(shares), list(shares.values()), k=max(0, count - len(shares)))
    return dice.sample([*shares, *rest], count)


def _bot(folder, repo, model, platforms):
    # Like a service's journal, the output is not on the disk that fills.
    (folder / "home").mkdir(exist_ok=True)
    (folder / "home/output.txt").symlink_to(folder / "output.txt")
    chats = {each.name: each.credentials | {"emperors": list(map(each.id_of, PEOPLE))} for each in platforms}
    return PatientBot(
        folder / "home",
        model={"base_url": model.url},
        projects={PROJECT: {"repo": str(repo), "test": "sh test.sh"}},
        limits={"retry_delays_s": RETRY_DELAYS_S, "messages_per_minute": 1000},
        budget={"daily_usd": 1e6, "monthly_usd": 1e6},
        # The scripted commands are harmless, so a machine with no sandbox need not ask about each.
        sandbox={"mode": "none" if choose("auto").needs_approval else "auto"},
        **chats,
    )


def _script(plan, orders, dice):
    """The chats fill first. Each kind of fault is spread evenly over the other orders, to meet work."""
    kills = [
        Kill(what, dice.random() * LONGEST_PAUSE_S, dice.random() < WATCHED)
        for what in shuffled(SHARES, plan.kills, dice)
    ]
    lasting = spells(plan.channels) if plan.lasting_s else []
    dice.shuffle(lasting)
    chats = len(PEOPLE) * len(plan.channels)
    spread = (orders[chats:], kills, [FullDisk()] * plan.full_disks)
    timed = [((at + 0.5) / len(events), each) for events in spread for at, each in enumerate(events)]
    # These begin earlier, so that the last does not outlast the work.
    timed += [(0.85 * at / len(lasting), each) for at, each in enumerate(lasting)]
    return orders[:chats] + [event for _, event in sorted(timed, key=lambda pair: pair[0])]
