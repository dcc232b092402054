"""The board in real Chromium."""

import pytest
from playwright.sync_api import expect

from bot.board.edict_page import standalone_page
from bot.board.login import login_link
from config.settings import BoardSettings
from storage import blobs, dockets
from tests.fakes.anthropic import call
from tests.support import scripts
from tests.support.board import CHROMIUM, chromium, serving
from tests.support.proxy import https_proxy

pytestmark = [pytest.mark.slow, pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not on PATH")]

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


def scrolled(page):
    return page.evaluate(
        "[document.querySelector('#graph').scrollLeft, document.querySelector('#log pre').scrollTop]"
    )


def test_behind_an_https_proxy_under_a_path_the_board_works_on_a_slow_phone(site, store, tmp_path):
    rows = "| 地区 | 负责人 | 本季度销售额 | 同比增长 | 主要原因 | 下一步 |\n" + "|---" * 6 + "|\n"
    rows += "| 华东地区 | 销售一部 | 一千二百万元 | 百分之十二 | 新客户增加 | 继续投入 |"
    site.model.script = scripts.ScriptedCourt(
        plan=scripts.plan(*(scripts.subtask(f"T{n}", f"{n}.txt") for n in range(1, 5))),
        report=call("submit_report", summary=rows, issues=[], recommendations=[]),
    )
    proxy = site.enter_context(https_proxy(tmp_path))
    settings = site.settings.model_copy(update={"board": BoardSettings(url=proxy.url)})
    proxy.upstream = site.enter_context(serving(store, settings))
    page = site.enter_context(chromium()).new_page(viewport=PHONE, ignore_https_errors=True)
    refused = []
    page.on("response", lambda reply: reply.status >= 400 and refused.append(reply.url))
    site.open_edict("Write four files")
    site.drain(until=lambda: any(each.finished for each in store.get(dockets.EDICTS, 1).subtasks.values()))

    page.goto(store.transact(lambda tx: login_link(tx, settings)))
    proxy.lose_a_post_reply = True
    page.get_by_role("button", name="Log in").click(no_wait_after=True)
    assert proxy.reply_lost.wait(60)
    page.get_by_role("button", name="Log in").click()
    expect(page).to_have_url(f"{proxy.url}/")
    assert [(each["secure"], each["httpOnly"]) for each in page.context.cookies()] == [(True, True)]

    page.locator("#stages a.edict").click()
    page.locator("#log summary").click()
    page.evaluate("document.querySelector('#graph').scrollLeft = 60")
    page.evaluate("document.querySelector('#log pre').scrollTop = 70")
    log_top = page.locator("#log").bounding_box()["y"]
    assert scrolled(page) == [60, 70]
    site.drain()
    expect(page.locator("#heading")).to_contain_text("Delivered")
    assert scrolled(page) == [60, 70]
    assert page.locator("#log").bounding_box()["y"] == pytest.approx(log_top, abs=2)

    with page.expect_download() as saving:
        page.locator("#files a").first.click()
    assert saving.value.path().read_text() == "# Hello from T1\n"
    page.get_by_role("link", name="Officials").click()
    page.get_by_role("link", name="Memorials").click()
    page.get_by_role("searchbox").fill("华东")
    page.keyboard.press("Enter")
    expect(page.locator("mark")).to_be_visible()
    page.locator("#found a").click()
    page.get_by_role("link", name="中文").click()
    expect(page).to_have_url(f"{proxy.url}/memorials/1?lang=zh")
    assert page.get_by_role("cell", name="一千二百万元").bounding_box()["height"] < 45
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    assert not refused

    page.locator(".tools button").click()
    expect(page.locator("#notice")).to_contain_text("/board")
    assert page.url == f"{proxy.url}/" and not proxy.strays
