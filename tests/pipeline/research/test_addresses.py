import pytest

from pipeline.research import trail
from pipeline.research.addresses import is_public, links


@pytest.mark.parametrize(
    "address",
    [
        *("127.0.0.1", "0.0.0.0", "10.1.2.3", "172.16.0.1", "192.168.1.1", "169.254.1.1", "100.64.0.1"),
        *("224.0.0.1", "255.255.255.255", "::", "::1", "fe80::1", "fd00::1", "fec0::1", "ff02::1"),
        *("::ffff:127.0.0.1", "::127.0.0.1", "64:ff9b::10.0.0.1", "2002:7f00:1::", "2001::1"),
    ],
)
def test_private_and_local_addresses_are_not_public(address):
    assert not is_public(address)


@pytest.mark.parametrize("address", ["93.184.216.34", "2606:2800:220:1::1", "64:ff9b::93.184.216.34"])
def test_addresses_on_the_internet_are_public(address):
    assert is_public(address)


def test_links_are_found_without_what_surrounds_them():
    text = (
        "See [it](https://a.example/x_(y)), <https://b.example/?q=1>. 见https://c.example/页，还有"
        "**https://d.example** (https://e.example/z). [https://f.example](https://f.example)"
    )
    hosts = ["a.example/x_(y)", "b.example/?q=1", "c.example/页", "d.example", "e.example/z", "f.example"]
    assert links(text) == [f"https://{host}" for host in hosts]


@pytest.mark.parametrize(
    ("url", "needed"),
    [
        ("https://found.example/page#part", False),
        ("https://said.example/a?x=1", False),
        ("https://bare.example/", False),
        ("https://found.example/page?secret=1", True),
        ("https://said.example/a", True),
        ("https://secret.bare.example", True),
        ("https://are.example", True),
    ],
)
def test_after_a_private_read_only_known_addresses_need_no_approval(store, url, needed):
    words = "见https://said.example/a?x=1这一页, and bare.example."
    store.transact(lambda tx: trail.note(tx, "e1", "found", ["https://found.example/page"]))
    assert not trail.needs_approval(store, "e1", url, words)
    store.transact(lambda tx: trail.note_private(tx, "e1"))
    assert trail.needs_approval(store, "e1", url, words) == needed
    assert not trail.needs_approval(store, "e2", url, words)


def test_a_cited_page_must_have_been_fetched_and_not_just_found(store):
    store.transact(lambda tx: trail.note(tx, "e1", "found", ["https://b.example"]))
    store.transact(
        lambda tx: trail.note(tx, "e1", "fetched", ["https://a.example/%E9%A1%B5", "http://c.example"])
    )
    text = "https://A.example/页#top, https://b.example and https://c.example上说, https://c.example/另"
    assert trail.unfetched(store, "e1", text) == ["https://b.example", "https://c.example/另"]
    store.transact(lambda tx: trail.drop(tx, "e1"))
    assert len(trail.unfetched(store, "e1", text)) == 4


def test_an_example_in_code_and_a_link_that_was_there_before_are_no_citations(store):
    text = (
        "`curl http://a.example`\n```sh\ncurl http://b.example\n```\nhttps://old.example https://new.example"
    )
    assert trail.unfetched(store, "e1", text, before="See https://old.example.") == ["https://new.example"]
