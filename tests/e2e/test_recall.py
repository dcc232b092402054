"""Questions about the past: old edicts, their files, the earlier chat, replies and standing preferences."""

import time
from datetime import date, timedelta

from storage import archive, blobs, dockets
from storage.records.chat import Chat, Person
from storage.records.edict import Edict, State
from storage.records.report import Memorial
from tests.fakes.anthropic import call, calls, say
from tests.fakes.telegram import OWNER
from tests.support.household import household
from tests.support.scripts import turns
from tests.support.waiting import until
from tests.support.web import Site, pdf

GUEST = 77
LOOK = call("look_into", question="What was it?")


def close_edict(store, id, sender, request, files=(), days_ago=0):
    at, person = time.time() - days_ago * 86400, Person(channel="telegram", id=str(sender))
    same = {"id": id, "title": f"Job {id}", "closed_at": at}
    edict = Edict(
        key=f"e{id}",
        chat=Chat(channel="telegram", id="1"),
        sender=person,
        summary="",
        request=request,
        created_at=at,
        state=State.DONE,
        attachments=[blobs.put_file(store, name, data) for name, data in dict(files).items()],
        **same,
    )

    def save(tx):
        dockets.save(tx, edict)
        dockets.mark_closed(tx, edict, at)
        memorial = Memorial(status="done", owner=person.key, text=request, content=request, **same)
        tx.put(dockets.MEMORIALS, id, memorial)

    store.transact(save)


def look_up(home, user, *tool_calls, text="What was it?", answer="So it was."):
    """The results of the calls, and the answer as it reached the chat."""
    home.script(triage=LOOK, answer=turns(calls(*tool_calls), say(answer)))
    reply = user.ask(text, answer)
    return home.seen(phase="answer")[-1].results, reply.text


def search(query="", **more):
    return "search_history", {"query": query, **more}


def test_archived_edicts_and_their_files_are_found_read_and_named(store, settings):
    files = {
        "方案.txt": "会上敲定：定价每月二十九元，不设免费档。".encode("gbk"),
        "deal.pdf": pdf("Cover", "Refunds: 14 days"),
    }
    close_edict(store, 1, OWNER, "Write up the meeting", files, days_ago=30)
    for id in range(2, 30):
        close_edict(store, id, OWNER, "Decide on a greeting")
    list(archive.move_resting(store, time.time()))
    assert store.redis.get(dockets.EDICTS.key(1)) is None
    with household(store, settings) as home:
        (found,), reply = look_up(home, home.owner, search("decide pricing 我们的定价"))
        assert "file 方案.txt" in found.partition("\n")[0] and "二十九元" in found
        assert reply.startswith("So it was.\n\nLooked in: edict #1, ")
        results, reply = look_up(
            home,
            home.owner,
            search("refund"),
            search(until=str(date.today() - timedelta(days=7))),
            ("read_edict", {"id": 1}),
            ("read_edict", {"id": 1, "file": "方案.txt"}),
            ("read_edict", {"id": 1, "file": "lost.txt"}),
            search("zebra", since="last week"),
            answer="14 days (#1).",
        )
    in_pdf, by_date, record, file, missing, bad_date = results
    assert "page 2:Refunds: 14 days" in in_pdf and reply == "14 days (#1)."
    assert by_date.count("<material") == 1 and "Write up the meeting" in by_date
    assert "Files: 方案.txt, deal.pdf" in record and "不设免费档" in file
    assert "no such file" in missing and "since" in bad_date


def test_a_guest_reaches_only_their_own_and_a_group_hears_nothing_private(store, settings):
    close_edict(store, 1, OWNER, "The code word is heron", {"a.txt": b"word: heron"})
    close_edict(store, 2, GUEST, "My word is wren")
    with household(store, settings, guests=[GUEST]) as home:
        guest, group = home.telegram.user(GUEST, "Guest"), home.telegram.user(group=-100)
        home.script(triage=say("Noted."))
        home.owner.ask("Another word is crane", "Noted.")
        guest.ask("My other word is finch", "Noted.")
        everything = search("word"), search(), ("read_chat", {"exchange": 1}), ("read_chat", {"exchange": 2})
        everything += (("read_edict", {"id": 1}), ("read_edict", {"id": 1, "file": "a.txt"}))

        def birds(user, **more):
            results = " ".join(look_up(home, user, *everything, **more)[0])
            return {bird for bird in ("heron", "wren", "crane", "finch") if bird in results}

        assert birds(guest) == {"wren", "finch"}
        assert birds(home.owner) == {"heron", "wren", "crane"}
        assert birds(group, text="@sansheng_bot What was it?") == {"heron", "wren"}


def test_after_recall_an_address_from_the_past_waits_for_a_tap(store, settings):
    with Site() as site, household(store, settings, search={"allow_hosts": [site.host]}) as home:
        url = site.serve("/prices", b"29")
        close_edict(store, 1, OWNER, f"The prices are at {url}")
        home.script(triage=LOOK, answer=turns(calls(search("prices")), call("fetch_url", url=url), say("29")))
        home.owner.say("What were the prices?")
        assert url in home.owner.wait_for_decision().text and site.requests == []
    assert "remember" not in home.seen(phase="answer")[-1].tools


def test_a_reply_and_its_quote_reach_both_of_taizis_phases(store, settings):
    with household(store, settings) as home:
        home.script(triage=say("Try oolong or sencha."))
        earlier = home.owner.ask("Which tea?", "oolong")
        home.script(triage=LOOK, answer=say("It is grassy."))
        home.owner.say("Why this one?", reply_to=earlier, quote={"text": "sencha", "position": 14})
        home.owner.wait_for("grassy")
    for request in home.model.requests[-2:]:
        assert '"your earlier message">\nTry oolong or sencha.\n' in request.text
        assert '"the quote">\nsencha\n' in request.text


def test_what_taizi_was_told_to_remember_reaches_an_edict_that_skips_taizi(store, settings):
    with household(store, settings, guests=[GUEST]) as home:
        home.script(triage=turns(call("remember", text="Write reports in German"), say("Gern.")))
        home.owner.ask("Remember: write reports in German", "Gern.")
        home.owner.say("/edict Write a greeting")
        home.telegram.user(GUEST, "Guest").say("/edict Write a greeting")
        until(lambda: {each.edict for each in home.seen(phase="work")} == {1, 2})
    told = {(r.phase, home.edict(r.edict).sender.role) for r in home.model.requests[2:] if "German" in r.text}
    assert {("plan", "emperor"), ("review", "emperor"), ("work", "emperor")} <= told
    assert all(role == "emperor" for _, role in told)
