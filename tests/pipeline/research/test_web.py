import gzip
import json
from itertools import repeat
from threading import Event

import pytest

from pipeline.agents.tools.protocol import ToolError
from pipeline.agents.tools.web_access import fetch_url, web_search
from pipeline.research import ResearchError, trail
from pipeline.research.download import PAGE_BYTES, download
from pipeline.rules.events import NeedsApproval
from storage import ledger
from storage.records.docket import Permission
from tests.fakes.anthropic import FakeAnthropic, Reply, in_order, say
from tests.support.model_steps import Steps
from tests.support.ports import closed_address
from tests.support.web import Site, pdf


@pytest.fixture
def site():
    with Site() as site:
        yield site


@pytest.fixture
def model():
    with FakeAnthropic() as fake:
        yield fake


@pytest.fixture
def steps(store, settings, model, site):
    steps = Steps(store, settings, model)
    steps.configure(search={"allow_hosts": [site.host]})
    return steps


def kept(run, result):
    run.commit(result.effects)
    return result.content


def test_a_page_gives_its_main_text_and_goes_on_record(steps, site, store):
    article = (
        "<p>退款须在三十天内申请，逾期不再受理。</p>"
        + "<p>Refunds are paid to the card that was used.</p>" * 9
    )
    page = f"<html><body><nav>MENU</nav><article>{article}</article><script>CODE</script></body></html>"
    final = site.serve("/refunds", page.encode("gbk"), "text/html; charset=gbk")
    url, run = site.serve("/old", status=302, headers={"location": "/refunds"}), steps.run()
    text = kept(run, fetch_url(run, url))
    assert "退款须在三十天内申请" in text and "MENU" not in text and "CODE" not in text
    assert text.startswith("<material") and trail.unfetched(store, "e1", f"{url} {final}") == []


def test_a_pdf_is_read_by_its_type(steps, site):
    url = site.serve("/terms", pdf("No refunds"), "application/pdf")
    assert "[Page 1 of 1]\nNo refunds" in fetch_url(steps.run(), url).content


def test_a_long_page_is_read_in_parts(steps, site):
    url, run = site.serve("/long", b"a" * 24_000 + b"END"), steps.run()
    assert "offset 24000" in fetch_url(run, url).content
    assert "\nEND\n" in fetch_url(run, url, 24_000).content


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "127.1", "2130706433", "[::ffff:127.0.0.1]"])
def test_a_local_address_is_refused_however_it_is_reached(steps, site, host):
    with Site() as private:
        private.serve("/", b"Secret")
        url = f"http://{host}:{private.port}/"
        for address in (url, site.serve("/go", status=302, headers={"location": url})):
            with pytest.raises(ToolError, match="private or local"):
                fetch_url(steps.run(), address)
    assert private.requests == []


def test_a_name_is_sent_to_the_address_that_was_checked(steps, site):
    steps.configure(search={"allow_hosts": ["LocalHost"]})
    site.serve("/", b"Hello")
    assert "Hello" in fetch_url(steps.run(), f"http://localhost:{site.port}").content
    assert site.requests[0][1]["Host"] == f"localhost:{site.port}"


@pytest.mark.parametrize(
    ("page", "fault"),
    [
        ({"status": 503}, "answered 503"),
        ({"status": 302, "headers": {"location": "/"}}, "redirects more than"),
        ({"status": 302, "headers": {"location": "ftp://127.0.0.1/"}}, "not a valid http"),
        ({"body": b"ID3\0", "content_type": "audio/mpeg"}, "a kind that cannot be read"),
        ({"body": b"x" * 2000, "content_type": "application/pdf"}, "larger than"),
        ({"body": b"x", "headers": {"content-encoding": "gzip, gzip"}}, "compressed"),
        ({"body": b"not gzip", "headers": {"content-encoding": "gzip"}}, "could not be fetched"),
        ({}, "has no text"),
    ],
)
def test_a_page_that_cannot_be_read_is_named(steps, site, page, fault):
    steps.configure(limits={"attachment_mb": 0.001})
    with pytest.raises(ToolError, match=fault):
        fetch_url(steps.run(), site.serve("/", **page))


@pytest.mark.parametrize("url", ["", "http://", "http://[bad", "http://127.0.0.1:99999", "file://nothing"])
def test_a_malformed_address_is_an_error_for_the_model(steps, url):
    with pytest.raises(ToolError):
        fetch_url(steps.run(), url)


def test_endless_and_swelling_pages_are_bounded(steps, site):
    assert "endless" in fetch_url(steps.run(), site.serve("/flood", repeat(b"x" * 65536))).content
    bomb = site.serve("/bomb", gzip.compress(b"x" * 3 * PAGE_BYTES), headers={"content-encoding": "gzip"})
    assert len(download(steps.settings, bomb, Event()).data) == PAGE_BYTES
    drip = site.serve("/drip", (Event().wait(0.02) or b"x" for _ in repeat(None)))
    with pytest.raises(ResearchError, match="did not finish"):
        download(steps.settings, drip, Event(), seconds=0.1)


def test_after_a_private_read_a_new_address_waits_for_the_emperor(steps, site, store):
    url, named = site.serve("/new", b"New"), site.serve("/named", b"Named")
    permission = Permission(need="fetch", subject=url)
    steps.edict.instructions = [f"Also read {named}."]
    store.transact(lambda tx: trail.note_private(tx, "e1"))
    assert fetch_url(steps.run(), url) == NeedsApproval(permission)
    with pytest.raises(ToolError, match="refused"):
        fetch_url(steps.run(denied=[permission]), url)
    assert site.requests == []
    assert "New" in fetch_url(steps.run(granted=[permission]), url).content
    assert "Named" in fetch_url(steps.run(), named).content


@pytest.mark.parametrize("provider", ["searxng", "brave", "model"])
def test_each_search_gives_addresses_that_need_no_approval(steps, site, model, store, provider, monkeypatch):
    # A service on this machine is reached directly.
    monkeypatch.setenv("http_proxy", f"http://{closed_address()}")
    hits = [{"url": "https://shop.example/a", "title": "Kettle"}, {"title": "No address"}]
    site.serve("/search", json.dumps({"results": hits}).encode())
    site.serve("/res/v1/web/search", json.dumps({"web": {"results": hits}}).encode())
    found = Reply(({"type": "web_search_tool_result", "tool_use_id": "s", "content": hits},))
    model.script = in_order(found.using(0, 0, server_tool_use={"web_search_requests": 1}))
    steps.configure(search={"provider": provider, "base_url": site.url, "api_key": "search-key"})
    run = steps.run()
    run.commit(lambda tx: trail.note_private(tx, "e1"))
    assert "Kettle\nhttps://shop.example/a" in kept(run, web_search(run, "水壶 & tea", "work"))
    assert not trail.needs_approval(store, "e1", "https://shop.example/a", "")
    if provider == "model":
        # A provider that counts no tokens is charged an estimate of them, besides the search.
        assert ledger.edict_spend(store, 1).usd == pytest.approx(0.01, abs=0.0002)
        assert model.requests[0].tools == ["web_search"]
    else:
        [(path, headers)] = site.requests
        assert "q=%E6%B0%B4%E5%A3%B6+%26+tea" in path
        assert headers["X-Subscription-Token"] == ("search-key" if provider == "brave" else None)


@pytest.mark.parametrize(
    ("search", "cure"),
    [
        ({"provider": "none"}, "search.provider"),
        ({"provider": "model"}, "search.provider"),
        ({"provider": "brave"}, "search.api_key"),
        ({"provider": "searxng"}, "json is among the formats"),
        ({"provider": "searxng", "base_url": None}, "search.base_url"),
        ({"provider": "brave", "api_key": "k", "base_url": "http://127.0.0.1:PORT"}, "PORT.*search.base_url"),
    ],
)
def test_a_search_that_cannot_run_names_the_setting(steps, site, model, search, cure):
    site.serve("/search", status=403)
    model.script = in_order(say("I cannot search."))
    steps.configure(search={"base_url": site.url} | search)
    with pytest.raises(ToolError, match=cure):
        web_search(steps.run(), "kettle", "work")
