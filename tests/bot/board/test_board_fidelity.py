"""What the pages say is what happened: counts, changes, sections, periods and labels."""

import re
import time
from datetime import timedelta

import pytest

from bot.board.edict_page import parse_diff, standalone_page
from bot.board.rendering import prose
from config.settings import local_time
from pipeline.rules.events import Cancel
from storage import dockets, ledger, outbox
from storage.records.report import Memorial, Spend
from tests.fakes.anthropic import call, in_order
from tests.support import scripts
from tests.support.board import CHAT, EMPEROR, Html
from tests.support.keys import KEYS
from tests.support.scripts import ScriptedCourt

TABLE = "**结论：**可以上线\n\n| 地区 | 销售额 |\n|---|--:|\n| 华东 | 12 |"


def marks(html, version):
    article = html.partition(f'id="version-{version}"')[2].partition("</article>")[0]
    return [re.sub("<(?!/?del)[^>]+>", "", each) for each in re.findall("<mark>(.*?)</mark>", article)]


def test_changes_of_plan_are_marked_and_a_long_file_is_counted_whole(site, web):
    kept = scripts.subtask("T1", "long.txt")
    site.model.script = ScriptedCourt(
        plan=in_order(
            scripts.plan(kept, scripts.subtask("T2", "b.txt")), scripts.plan(kept | {"assigned_to": "libu"})
        ),
        review=in_order(scripts.veto(), scripts.APPROVE),
        work=scripts.writes({"long.txt": "".join(f"This is line {n} of the file.\n" for n in range(5000))}),
    )
    site.open_edict("Write a long file")
    site.drain()
    html = web.get("/edicts/1").text
    assert marks(html, 1) == []
    assert marks(html, 2) == ["<del>gongbu</del>", "libu", "Dropped", "<del>Write b.txt</del>"]
    assert "long.txt+5000−0" in Html(html)["diff"]


def test_a_diff_that_was_cut_without_its_counts_gives_a_lower_bound():
    (file,) = parse_diff("diff --git a/x b/x\n@@ -0,0 +1,9 @@\n+a\n[… 20 characters cut …]\n+b\n")
    assert file.count("added") == "2…"


def test_a_memorial_keeps_the_order_whole_and_renders_the_summary(site, web):
    order = "Fill in this form:\n\n## Result\n\nnone yet\n\n## Evidence\n\n```\n**as typed**"
    site.model.script = ScriptedCourt(
        work=scripts.turns(
            scripts.write({"hello.txt": "Hello"}), call("submit_work", summary=f"## The order\n\n{TABLE}")
        )
    )
    site.open_edict(order)
    site.drain()
    html = web.get("/memorials/1").text
    headings = re.findall("<h2>(.*?)</h2>", html)
    assert len(headings) == len(set(headings))
    assert re.findall("(?m)^## (.*)", web.get("/memorials/1.md").text) == headings
    assert Html(html)["order"] == " ".join(order.split())
    for page in (html, web.get("/edicts/1").text):
        assert "<strong>结论：</strong>可以上线" in page and "<td>华东</td>" in page


def test_a_veto_is_rendered_in_the_question_the_review_and_the_timeline(site, web):
    site.model.script = ScriptedCourt(review=scripts.veto("**问题：**没有测试"))
    site.open_edict("Write a greeting")
    site.drain()
    page = Html(web.get("/edicts/1").text)
    for part in (page["waiting"], page["plans"], page["timeline"].removesuffix(page["log"])):
        assert "问题：没有测试" in part and "**" not in part


def test_code_in_prose_is_not_taken_for_emphasis():
    assert prose("Run __init__.py on *.py and *.md for 2*3*4") == (
        "<p>Run __init__.py on *.py and *.md for 2*3*4</p>\n"
    )


def test_an_officials_cost_names_its_period(web, store, settings):
    today = local_time(settings, time.time()).date()
    for usd, day in [(4, today - timedelta(40)), (1, today)]:
        store.transact(lambda tx, usd=usd, day=day: ledger.record(tx, Spend(usd=usd, calls=1), "hubu", day))
    assert "Cost, all time$5.00 Cost this month$1.00" in Html(web.get("/officials").text)["official-hubu"]


@pytest.mark.parametrize(("ruling", "label"), [("accept", "accepted as it was"), ("cancel", "cancelled")])
def test_a_subtask_is_labelled_by_what_the_emperor_ruled(site, web, store, ruling, label):
    site.model.script = ScriptedCourt(inspect=scripts.reject())
    site.open_edict("Write a greeting")
    site.drain()
    if ruling == "cancel":
        site.engine(lambda engine: engine.order(1, Cancel(), EMPEROR, CHAT))
    else:
        site.decide(1, 1 + [each.action for each in store.get(dockets.DECISIONS, 1).options].index(ruling))
    site.drain()
    assert Html(web.get("/edicts/1").text)["graph"].endswith(f"T1 · gongbu {label}")


def test_a_key_is_masked_wherever_it_was_written(site, web, store):
    key = KEYS["stripe"]
    said = f"Uses **{key}** and `{key}`, " + "then " * 12 + key
    criteria = [scripts.criterion("C1", f"test -s hello.txt && echo {key}", said)]
    first = scripts.subtask(description=said, acceptance_criteria=criteria)
    results = [{"criterion": name, "met": True, "evidence": said} for name in ("C1", "C-T2", "order")]
    site.model.script = ScriptedCourt(
        plan=scripts.plan(first, scripts.subtask("T2", "b.txt"), objective=said),
        review=in_order(scripts.veto(said), scripts.APPROVE),
        subtasks={"T1": scripts.turns(scripts.write({"hello.txt": "Hi"}), call("submit_work", summary=said))},
        report=call("submit_report", summary=said, issues=[said], recommendations=[said]),
        audit=call("submit_audit", approve=True, results=results),
    )
    site.open_edict(said)
    shown = {"the open board": web.get("/").text}
    site.drain()
    for path in ("/", "/edicts/1", "/memorials", "/memorials?q=uses", "/memorials/1", "/memorials/1.md"):
        shown[path] = web.get(path).text
    shown["/page"] = standalone_page(store, site.settings, store.get(dockets.EDICTS, 1)).decode()
    shown["the chat"] = "".join(letter.model_dump_json() for letter in outbox.waiting(store, CHAT))
    assert "delivered" in shown["the chat"]
    for place, text in shown.items():
        assert key[:12] not in text and key[-8:] not in text and "[masked]" in text, place


def test_a_key_in_an_older_memorial_is_masked_when_it_is_read():
    key = KEYS["aws"]
    old = Memorial(id=1, title=key, status="delivered", closed_at=0, owner="", text=f"# #1\n\n{key}\n")
    assert key not in old.model_dump_json()
