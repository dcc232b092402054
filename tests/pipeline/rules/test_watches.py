"""A watch's runs, by the rules alone."""

from pipeline.rules import events as ev
from pipeline.rules import watches
from storage.records.chat import UserMessage
from storage.records.docket import Watch, WatchedAddress
from tests.support.sim import CHAT, EMPEROR, Sim

URL = "https://shop.example/prices"


def test_a_failure_is_told_once_and_again_after_a_run_that_found_no_change():
    message = UserMessage(chat=CHAT, sender=EMPEROR, text=URL)
    sim = Sim(Watch(key="w1", id=1, chat=CHAT, message=message, sources={URL: WatchedAddress()}))
    broken, told = ev.Failed("broken", "No sandbox."), []
    for outcome in (broken, broken, ev.SourcesRead({URL: ev.Unchanged()}), broken):
        watches.run(sim.turn())
        told.append(len(sim.end(outcome).said))
    assert told == [1, 1, 1, 2]
