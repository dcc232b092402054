"""The manual's links lead somewhere, and both READMEs list every page."""

import re

from tests.support.process import ROOT

READMES = sorted(ROOT.glob("README*.md"))
PAGES = sorted(ROOT.glob("docs/*.md"))


def prose(page):
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text(encoding="utf-8"))


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def local_links(page):
    return re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page))


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def test_every_link_leads_to_a_file_and_a_heading():
    links = [(page, link) for page in READMES + PAGES for link in local_links(page)]
    assert links
    assert [(page.name, link) for page, link in links if not leads_somewhere(page, link)] == []


def test_both_readmes_list_every_page():
    unlisted = {
        readme.name: {f"docs/{page.name}" for page in PAGES} - set(local_links(readme)) for readme in READMES
    }
    assert unlisted == {"README.md": set(), "README.zh-CN.md": set()}
