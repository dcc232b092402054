"""The board in real Chromium."""

import pytest
from playwright.sync_api import expect

from bot.board.edict_page import standalone_page
from storage import blobs, dockets
from tests.fakes.anthropic import call
from tests.support import scripts
from tests.support.board import CHROMIUM, chromium

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not on PATH")

HOSTILE = '"></title></pre></svg><img src=x onerror=window.hit=1><script>window.hit=1</script> {{7*7}} '
HOSTILE += "[a](javascript:window.hit=1) " + "W" * 90
FILE = "<img src=x>.html"
PHONE = {"width": 360, "height": 740}
expect.set_options(timeout=60_000)


def hostile_court():
    criteria = [scripts.criterion("C1", f"ls # {HOSTILE}", HOSTILE), scripts.criterion("C2", None, HOSTILE)]
    subtask = scripts.subtask("T1", FILE, description=HOSTILE, acceptance_criteria=criteria)
    results = [{"criterion": each["id"], "met": True, "evidence": HOSTILE} for each in criteria]
    return scripts.ScriptedCourt(
        plan=scripts.plan(subtask, objective=HOSTILE, rollback=HOSTILE, risk_notes=[HOSTILE]),
        review=scripts.veto(HOSTILE),
        work=scripts.turns(scripts.write({FILE: HOSTILE}), call("submit_work", summary=HOSTILE)),
        report=call("submit_report", summary=HOSTILE, issues=[HOSTILE], recommendations=[HOSTILE]),
        audit=call("submit_audit", approve=True, results=results),
    )


def assert_inert_and_fitting(page):
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    assert page.evaluate("window.hit") is None
    assert page.locator("body :is(img, script, a[href^=javascript])").count() == 0
    assert "</svg><img src=x" in page.inner_text("main")
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"], page.url


def test_the_emperor_logs_in_watches_an_edict_advance_and_finds_hostile_text_inert(site, store, tmp_path):
    site.model.script = hostile_court()
    page = site.enter_context(chromium()).new_page(viewport=PHONE)
    asked, complaints = [], []
    page.on("request", lambda request: asked.append(request.url))
    page.on("pageerror", complaints.append)
    page.on("console", lambda said: "Content Security Policy" in said.text and complaints.append(said.text))

    page.goto(site.link())
    page.get_by_role("button", name="Log in").click()
    expect(page.locator("#stages")).to_contain_text("The court is idle")

    site.open_edict(HOSTILE, files=[blobs.put_file(store, "<img src=y>.txt", b"notes")])
    expect(page.locator("#stage-plan")).to_contain_text("#1")
    site.drain()
    expect(page.locator("main > :first-child")).to_contain_text("/decide 1 1")
    assert page.title().startswith("(1)")
    assert_inert_and_fitting(page)

    page.locator("#stage-ruling a").click()
    expect(page.locator("#graph")).to_contain_text("waiting")
    page.locator("#log summary").click()
    site.decide(1, 1)
    site.drain()
    expect(page.locator("#heading")).to_contain_text("Delivered")
    expect(page.locator("#graph")).to_contain_text("done")
    expect(page.locator("#log pre")).to_be_visible()
    assert page.locator("#waiting").count() == 0
    assert page.eval_on_selector_all("section", "all => all.map(each => each.id)")[1:] == [
        href[1:] for href in page.eval_on_selector_all("#contents a", "all => all.map(each => each.hash)")
    ]
    assert_inert_and_fitting(page)

    with page.expect_download() as saving:
        page.locator("#files a").click()
    assert saving.value.path().read_text() == HOSTILE

    page.get_by_role("link", name="Memorials").click()
    page.get_by_role("searchbox").fill("onerror=window.hit=1><script>")
    page.keyboard.press("Enter")
    expect(page.locator("mark")).to_be_visible()
    assert_inert_and_fitting(page)
    page.locator("#found a").click()
    page.get_by_role("link", name="中文").click()
    expect(page.locator("nav")).to_contain_text("奏折")
    assert_inert_and_fitting(page)
    assert all(url.startswith(site.url) for url in asked)

    saved = tmp_path / "edict-1.html"
    saved.write_bytes(standalone_page(store, site.settings, store.get(dockets.EDICTS, 1)))
    asked.clear()
    page.goto(saved.as_uri())
    assert_inert_and_fitting(page)
    backgrounds = set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2
    assert asked == [saved.as_uri()] and not complaints
