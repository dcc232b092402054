"""Comparing three products, with a search service and a web of the test's own."""

import json
from itertools import repeat

from storage import memory
from tests.fakes.anthropic import call, calls
from tests.support.household import household
from tests.support.scripts import DONE, edict, plan, subtask, turns, write
from tests.support.web import Site

COMPARE = plan(subtask("T1", "comparison.md", assigned_to="libu"))


def fetches(*urls):
    return calls(*(("fetch_url", {"url": url}) for url in urls))


def searching(site, *urls):
    hits = [{"url": url, "title": "A kettle", "content": "It boils."} for url in urls]
    site.serve("/search", json.dumps({"results": hits}).encode(), "application/json")
    return {"provider": "searxng", "base_url": site.url, "allow_hosts": [site.host]}


def test_three_products_are_compared_from_the_pages_that_could_be_read(store, settings):
    with Site() as web, Site() as intranet:
        article = "<p>The Alpha kettle boils a litre in three minutes, and costs 30 euros.</p>" * 8
        alpha = web.serve("/alpha", f"<nav>MENU</nav><article>{article}</article>".encode(), "text/html")
        beta = web.serve("/beta", repeat(b"The Beta kettle costs 40 euros. " * 2000))
        gamma = web.serve("/gamma", status=503)
        private = intranet.serve("/admin", b"Private")
        trap = web.serve("/trap", status=302, headers={"location": private})
        text = f"Alpha is cheaper ({alpha}) than Beta ({beta})."
        work = turns(
            call("web_search", query="kettles"),
            fetches(alpha, beta, gamma, private, trap),
            write({"comparison.md": f"{text} Gamma: {gamma}"}),
            write({"comparison.md": text}),
            calls(*(("remember", {"text": "Buy Alpha.", "where": where}) for where in ("own", "edict"))),
            DONE,
        )
        with household(store, settings, search=searching(web, alpha, beta, gamma)) as home:
            home.script(triage=edict(needs=["search"]), plan=COMPARE, work=work)
            home.owner.say("Compare these three products: Alpha, Beta and Gamma")
            assert home.owner.wait_for(lambda message: message.file_name).data == text.encode()
            found, page, endless, down, *refused, cites_unread, mended, lasting, memo = home.results(
                phase="work"
            )
            assert gamma in found and "costs 30 euros" in page and "MENU" not in page
            assert "only its start was read" in endless and f"{gamma} answered 503" in down
            assert all("private or local" in each for each in refused) and intranet.requests == []
            assert f"never fetched: {gamma} " in cites_unread and mended == "Wrote comparison.md."
            assert lasting.startswith("Not kept") and memory.entries(store, "libu") == [] and memo == "Noted."
            assert (
                home.edict().report.status == "delivered" and text in home.owner.wait_for("#1 delivered").text
            )


def test_after_an_attachment_is_read_a_new_address_needs_approval_and_is_no_source_unread(store, settings):
    with Site() as web:
        said, found, made_up = (web.serve(f"/{name}", b"A page") for name in ("said", "found", "made-up"))
        work = turns(
            calls(("read_file", {"path": "budget.txt"}), ("web_search", {"query": "kettles"})),
            fetches(said, found, f"{made_up}?budget=900"),
            write({"comparison.md": f"See {said} and {made_up}"}),
            DONE,
        )
        with household(store, settings, search=searching(web, found)) as home:
            home.script(plan=COMPARE, work=work)
            home.owner.send_file("budget.txt", b"900", caption=f"Compare kettles, starting with {said}.")
            question = home.owner.wait_for_decision()
            assert f"{made_up}?budget=900" in question.text
            home.owner.press(question, "Deny")
            assert f"never opened: {made_up}" in home.owner.wait_for("#1 partly done").text
            assert [path for path, _ in web.requests[1:]] == ["/said", "/found"]


def test_with_no_search_the_emperor_is_told_before_a_plan_is_paid_for(store, settings):
    with household(store, settings) as home:
        home.script(triage=edict(needs=["search"]))
        home.owner.say("Compare these three products: Alpha, Beta and Gamma")
        home.owner.press(home.owner.wait_for("needs web search, and none is set up"), "Cancel")
        home.owner.wait_for("is cancelled")
        [request] = home.seen()
        assert "No web search is set up" in request.text
