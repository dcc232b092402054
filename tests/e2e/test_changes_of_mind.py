"""Rules B5 and B10: an order that comes in pieces, and plain words about one that is running."""

from threading import Event

from tests.fakes.anthropic import call, say
from tests.support.household import household
from tests.support.scripts import DONE, edict, plan, subtask
from tests.support.waiting import until

NEVER = Event()


def test_three_quick_messages_become_one_edict(store, settings):
    pieces = ["write a clean-up script", "for files older than 30 days", "don't touch the database"]
    with household(store, settings) as home:
        home.script(triage=lambda request: edict() if pieces[-1] in request.text else edict().held(NEVER))
        home.owner.say(pieces[0])
        until(home.seen)
        home.owner.say(pieces[1])
        home.owner.say(pieces[2])
        home.owner.wait_for("#1 delivered")
        assert home.edict().request == "\n\n".join(pieces) and home.edict(2) is None
        assert all(home.edict().request in request.text for request in home.seen(edict=1))


def test_an_edict_is_asked_after_stopped_and_widened_in_plain_words(store, settings):
    script = subtask("T1", "csv2md.py", description="Write the converter")
    manual = subtask("T2", "README.md", assigned_to="libu", description="Write the manual", depends_on=["T1"])
    with household(store, settings) as home:
        owner = home.owner
        home.script(plan=plan(script, manual), subtasks={"T2": DONE.held(NEVER)})
        owner.say("Write a CSV converter, with a manual")
        [writing] = until(lambda: home.seen(subtask="T2"))

        home.script(triage=say("libu is at the manual."))
        owner.ask("how is it going?", "libu is at the manual.")
        told = home.seen(phase="triage")[-1].text
        assert "Write the converter: done" in told and "Write the manual: in_progress" in told

        calls = len(home.seen())
        owner.ask("Stop!", "#1 is paused")
        until(writing.abandoned.is_set)
        assert len(home.seen()) == calls and home.edict().held == "paused"

        home.script(
            triage=call("amend_edict", id=1, text="Read TSV too"),
            plan=plan(script, subtask("T3", "tsv.py", depends_on=["T1"]), manual),
        )
        owner.say("also support TSV")
        owner.wait_for("#1 delivered")
        until(lambda: owner.files.keys() == {"csv2md.py", "tsv.py", "README.md"})
        assert [request.turn for request in home.seen(phase="work", subtask="T1")] == [0, 1]
        assert "<emperor>\nalso support TSV\n</emperor>" in home.seen(subtask="T3")[0].text
