"""Rule B9: a question gets an answer with its sources, in a few calls and with no court."""

from base64 import b64decode
from io import BytesIO

import pytest
from PIL import Image

from tests.fakes.anthropic import call, say
from tests.support.household import household
from tests.support.repos import make_repo
from tests.support.scripts import turns
from tests.support.web import pdf

LOOK = call("look_into", question="What does it say?")


def test_a_pdf_and_then_a_project_are_asked_about(store, settings, tmp_path):
    repo = make_repo(tmp_path / "shop", {"auth.py": "def check_password(): ...\n", "terms.pdf": b"Its own"})
    with household(store, settings, projects={"shop": {"repo": str(repo)}}) as home:
        home.script(triage=LOOK, answer=say("Within 30 days (terms.pdf, page 2)."))
        terms = pdf("Shipping is free.", "Refunds: within 30 days.")
        home.owner.send_file("terms.pdf", terms, caption="What does this PDF say about refunds?")
        answer = home.owner.wait_for("Within 30 days (terms.pdf, page 2).")
        assert [request.phase for request in home.seen()] == ["triage", "answer"]
        assert "[Page 2 of 2]\nRefunds: within 30 days." in home.seen(phase="answer")[0].text
        assert [label for label, _ in answer.buttons] == ["Make it an edict"]

        search = turns(call("search_files", pattern="password"), say("auth.py:1; see https://a.example/x"))
        home.script(triage=call("look_into", question="Where?", project="shop"), answer=search)
        answer = home.owner.ask("where does shop check passwords?", "auth.py:1")
        assert "auth.py:1:def check_password" in home.results(phase="answer")[0]
        told = home.seen(phase="answer")[-1].text
        assert "\nterms.pdf (7 bytes)" in told and f".sansheng/terms.pdf ({len(terms)} bytes)" in told
        assert "never opened: https://a.example/x" in answer.text
        assert len(home.seen()) == 5 and home.edict() is None


def test_a_long_document_is_searched_rather_than_paged_through(store, settings):
    pages = [f"Clause {number}. " + "Words. " * 300 for number in range(1, 40)]
    with household(store, settings) as home:
        home.script(triage=LOOK, answer=turns(call("search_files", pattern="(?i)refund"), say("Never.")))
        home.owner.send_file("terms.pdf", pdf(*pages, "Refunds: never."), caption="Refunds?")
        home.owner.wait_for("Never.")
        assert "Refunds: never." not in home.seen(phase="answer")[0].text
        assert "terms.pdf:page 40:Refunds: never." in home.results(phase="answer")[0]


@pytest.mark.parametrize(("model", "sees"), [("claude-haiku-5-5", True), ("deepseek-flash", False)])
def test_a_photo_and_a_scan_reach_a_model_that_takes_pictures(store, settings, model, sees):
    photo, scan, page = BytesIO(), BytesIO(), Image.new("RGB", (30, 40), "white")
    Image.new("RGB", (40, 30), "red").save(photo, "JPEG")
    page.save(scan, "PDF", save_all=True, append_images=[page] * 4)
    with household(store, settings, model={"name": model}) as home:
        home.script(triage=LOOK)
        home.owner.send_file("scan.pdf", scan.getvalue())
        home.owner.send_photo(photo.getvalue(), caption="What are these?")
        home.owner.wait_for("Here is the answer.")
        [request] = home.seen(phase="answer")
        blocks = request.messages[0]["content"]
        sent = [b64decode(block["source"]["data"]) for block in blocks if block["type"] == "image"]
        assert "is a scan" in request.text
        if sees:
            assert [Image.open(BytesIO(data)).size for data in sent[:-1]] == [(1350, 1800)] * 4
            assert sent[-1] == photo.getvalue() and "read on from page 5" in request.text
        else:
            assert sent == [] and "is not shown" in request.text


def test_each_bad_file_is_named_and_the_question_is_kept(store, settings):
    files = {
        "scan.pdf": pdf("", ""),
        "locked.pdf": pdf("Secret", password="pw"),
        "torn.pdf": pdf("Whole")[:200],
        "nothing.pdf": b"",
        "huge.pdf": bytes(2**20 + 1),
    }
    with household(store, settings, limits={"attachment_mb": 1}) as home:
        home.script(triage=LOOK)
        for name, data in files.items():
            home.owner.send_file(name, data)
            home.owner.wait_for(name)
        assert home.seen() == []
        home.owner.ask("What do these say about refunds?", "Here is the answer.")
        chat, told = "\n".join(home.owner.texts), home.seen(phase="answer")[0].text
        assert "nothing.pdf is empty" in chat and "huge.pdf is too large" in chat
        for fault in (
            "scan.pdf has no text in it: it is a scan",
            "locked.pdf is encrypted",
            "torn.pdf is damaged",
        ):
            assert fault in told
        assert "What do these say about refunds?" in told
