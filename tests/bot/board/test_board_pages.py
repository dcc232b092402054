import time
from datetime import timedelta

import pytest

from bot.board import overview
from config.settings import local_time
from pipeline.rules.events import Pause
from pipeline.runtime.sweeper import expire_edicts
from storage import audit, blobs, dockets, ledger, preferences
from storage.records.docket import AgentHealth
from storage.records.owner import Preferences
from storage.records.report import AuditEntry, Handoff, Spend
from tests.fakes.anthropic import call, in_order
from tests.support import scripts
from tests.support.board import CHAT, EMPEROR, Html
from tests.support.scripts import ScriptedCourt

KEY = "ghp_" + "a1B2" * 9


def test_an_edict_shows_its_whole_course(site, web, store):
    first = scripts.subtask("T1", "报告.html")
    second = scripts.subtask("T2", "b.txt", assigned_to="libu", depends_on=["T1"])
    work = [call("run", command=f"echo {KEY}"), scripts.write({"报告.html": "<h1>Hi</h1>\n"}), scripts.DONE]
    site.model.script = ScriptedCourt(
        plan=in_order(scripts.plan(first), scripts.plan(first, second)),
        review=in_order(scripts.veto("Nobody documents it."), scripts.APPROVE),
        subtasks={"T1": scripts.turns(*work)},
    )
    site.open_edict("Write  a *greeting*", files=[blobs.put_file(store, "in/notes.txt", b"mine")])
    site.drain()

    reply = web.get("/edicts/1")
    page = Html(reply.text)
    assert "Delivered" in page["heading"] and "Write  a *greeting*" in reply.text
    assert "vetoed" in page["version-1"] and "Nobody documents it." in page["version-1"]
    assert "approved" in page["version-2"] and "<mark>Write b.txt</mark>" in reply.text
    assert "T1 · gongbu done" in page["graph"] and "T2 · libu done" in page["graph"]
    assert sum(attributes.get("class") == "edge" for _, attributes in page.tags) == 1
    assert "menxia → zhongshu the veto" in page["timeline"] and "shangshu → libu T2" in page["timeline"]
    assert "报告.html+1−0" in page["diff"] and "+<h1>Hi</h1>" in page["diff"]
    assert "Met" in page["evidence-2"] and "$ test -s b.txt" in page["evidence-2"]
    assert "echo ghp_a1…[masked]" in page["calls-gongbu"] and KEY not in reply.text
    assert f"{ledger.edict_spend(store, 1).tokens:,}" in page["cost"].partition("Total")[2]

    links = [each["href"] for _, each in page.tags if each.get("class") == "row file"]
    downloads = [web.get(reply.url.join(link)) for link in links]
    assert {each.content for each in downloads} == {b"mine", b"<h1>Hi</h1>\n", b"# Hello from T2\n"}
    assert {each.headers["Content-Type"] for each in downloads} == {"application/octet-stream"}
    names = [each.headers["Content-Disposition"] for each in downloads]
    assert "attachment; filename*=UTF-8''%E6%8A%A5%E5%91%8A.html" in names
    assert web.get("/edicts/1/files/2").status_code == 404

    saved = Html(web.get("/edicts/1.html").text)
    assert saved["plans"] == page["plans"] and saved["calls"] == page["calls"]
    assert not [tag for tag, _ in saved.tags if tag in ("script", "link", "form")]
    assert all(each.get("href", "#").startswith("#") for _, each in saved.tags)

    assert "0% (0/1)" in Html(web.get("/officials").text)["official-zhongshu"]
    assert "Nobody documents it." in web.get("/memorials/1").text
    assert "门下省 → 中书省 退回重拟" in Html(web.get("/edicts/1?lang=zh").text)["timeline"]

    expire_edicts(store, time.time() + 1)
    assert "None are stored" in Html(web.get("/edicts/1?lang=en").text)["calls"]
    for file in store.files.written():
        store.files.backend.delete(file.name)
    assert "is gone" in web.get("/edicts/1/files/0").text


def test_what_waits_comes_first_and_a_long_stage_is_cut(site, web):
    assert "The court is idle" in web.get("/").text
    for number in range(overview.SHOWN + 2):
        site.open_edict(f"Order number {number}")
    site.engine(lambda engine: engine.order(2, Pause(), EMPEROR, CHAT))

    page = Html(web.get("/").text)
    assert [each["id"] for tag, each in page.tags if tag == "section"][:2] == ["waiting", "stages"]
    assert "#2 is paused" in page["waiting"] and "/decide 1 1 Resume" in page["waiting"]
    assert "2 more" in page["stage-plan"] and "#22" not in page["stage-plan"]
    assert "#22" in Html(web.get("/?all").text)["stage-plan"]
    assert "/decide 1 1" in Html(web.get("/edicts/2").text)["waiting"]


def test_an_unchanged_page_is_not_sent_again(site, web):
    known = {"If-None-Match": web.get("/").headers["ETag"]}
    assert web.get("/", headers=known).status_code == 304
    site.open_edict("Write a greeting")
    assert web.get("/", headers=known).status_code == 200


@pytest.mark.parametrize("path", ["/", "/officials", "/memorials"])
def test_a_page_reads_no_more_as_finished_edicts_pile_up(site, web, store, path):
    def lookups(finished):
        site.archive(["An order"] * finished)
        before = store.redis.info("stats")["keyspace_hits"]
        assert web.get(path).status_code == 200
        return store.redis.info("stats")["keyspace_hits"] - before

    assert lookups(30) == lookups(120)


def test_memorials_are_searched_paged_read_and_downloaded(site, web):
    site.archive(["统计销售额 __init__.py", "Plot SALES & costs", *["Plot & fill"] * 26])

    def found(**query):
        return Html(web.get("/memorials", params=query).text)["found"]

    assert "Matter 1" in found(q="销售") and "Matter 2" not in found(q="销售")
    assert "<mark>SALES</mark>" in web.get("/memorials", params={"q": " ｓａｌｅｓ "}).text
    assert "No memorial matches" in found(q="(.*")
    assert 'href="?q=%26&amp;page=2"' in web.get("/memorials", params={"q": "&"}).text
    assert found(q="&", page=2).count("Matter") == 2 and "Older" not in found(q="&", page=2)
    assert "统计销售额 __init__.py" in web.get("/memorials/1").text
    download = web.get("/memorials/1.md")
    assert (
        download.text.startswith("# #1 Matter 1") and "attachment" in download.headers["Content-Disposition"]
    )


def test_a_search_matches_what_was_said_and_not_what_every_memorial_says(site, web):
    results = [{"criterion": name, "met": True, "evidence": "Seen in the teapot"} for name in ("C1", "order")]
    site.model.script = ScriptedCourt(audit=call("submit_audit", approve=True, results=results))
    site.open_edict("Write a greeting")
    site.drain()
    assert "All that you ordered" in web.get("/memorials/1.md").text
    for word in ("order", "evidence", "delivered", "judged", "menxia", "gongbu"):
        assert "No memorial matches" in web.get("/memorials", params={"q": word}).text, word
    for word in ("greeting", "teapot"):
        assert f"<mark>{word}</mark>" in web.get("/memorials", params={"q": word}).text


def test_officials_show_health_and_spending_by_day(web, store, settings):
    assert "No model has been called" in web.get("/officials").text
    today = local_time(settings, time.time()).date()

    def spend(usd, days_ago):
        spent = Spend(usd=usd, tokens=1500, calls=1, seconds=30)
        store.transact(lambda tx: ledger.record(tx, spent, "hubu", today - timedelta(days_ago)))

    spend(0, 2)
    assert "Tokens by day" in web.get("/officials").text
    spend(4, 2)
    spend(1, 5)
    court = dockets.court(store)
    court.health["hubu"] = AgentHealth(tripped=True, faults=[(0, "It timed out")])
    store.transact(lambda tx: dockets.save(tx, court))

    page = Html(web.get("/officials").text)
    assert [float(each["height"]) for tag, each in page.tags if tag == "rect"] == [40, 160]
    assert all(
        fact in page["official-hubu"] for fact in ("Suspended", "It timed out", "$5.00", "4,500", "1 min 30")
    )
    assert "Well" in page["official-gongbu"]


def test_the_language_follows_the_chat_until_the_browser_chooses(web, store):
    store.transact(lambda tx: preferences.save(tx, Preferences(language="zh")))
    assert "在办旨意" in web.get("/").text
    assert "Open edicts" in web.get("/?lang=en").text
    assert "Open edicts" in web.get("/").text and "Open edicts" in web.get("/?lang=../x").text


def test_bad_addresses_are_not_found_and_every_reply_has_the_policy(web):
    paths = ["/edicts/9", "/edicts/x", "/edicts/" + "9" * 40, "/memorials/1.md", "/static/none.css"]
    paths += [f"/memorials?page={page}" for page in ("0", "-1", "x", "", "9" * 40)]
    for path, status in [*((path, 404) for path in paths), ("/", 200), ("/static/live.js", 200)]:
        reply = web.get(path)
        policy = reply.headers["Content-Security-Policy"]
        assert reply.status_code == status, path
        assert "default-src 'none'" in policy and "unsafe" not in policy
        assert reply.headers["X-Content-Type-Options"] == "nosniff"
    assert web.post("/edicts/1").status_code == 405


def test_a_handoff_shows_without_its_exemption_and_an_older_one_as_it_was_logged(site, web, store):
    site.open_edict("Write a greeting")
    old = AuditEntry(
        ts=0, task=1, agent="taizi", action="handoff", origin="taizi", to="hubu", reason="T1 (P0)"
    )
    new = old.model_copy(update={"to": "libu", "handoff": Handoff(subtask="T1", item="redo")})
    store.transact(lambda tx: [audit.append(tx, each) for each in (old, new)])
    timeline = Html(web.get("/edicts/1").text)["timeline"]
    assert "taizi → hubu T1 (P0)" in timeline and "taizi → libu T1 to do again" in timeline
