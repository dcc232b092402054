import random
import re
from itertools import combinations

from bot.board import edict_page, graph
from bot.board.rendering import prose


def test_any_plan_is_drawn_downwards_with_no_box_overlapped_or_crossed():
    chance = random.Random(8)
    for _ in range(200):
        ids = [f"T{n}" for n in range(chance.randint(1, 10))]
        needs = {id: chance.sample(ids[:n], min(n, chance.randint(0, 3))) for n, id in enumerate(ids)}
        drawn = graph.lay_out(needs)
        boxes = drawn.boxes
        assert all(0 <= x <= drawn.width - graph.WIDTH for x, _ in boxes.values())
        assert all(boxes[need][1] < boxes[id][1] for id in ids for need in needs[id])
        for (x, y), (other_x, other_y) in combinations(boxes.values(), 2):
            assert y != other_y or abs(x - other_x) > graph.WIDTH
        for queue_name, bottom in re.findall(r"([\d.]+) \d+V(\d+)", " ".join(drawn.edges.values())):
            passed = [x for x, y in boxes.values() if y + graph.HEIGHT == int(bottom)]
            assert passed and not any(x <= float(queue_name) <= x + graph.WIDTH for x in passed)


def test_implied_edges_and_dropped_subtasks_are_left_out():
    drawn = graph.lay_out({"C": ["A", "B", "B"], "B": ["A"], "A": ["gone"]})
    assert set(drawn.edges) == {("A", "B"), ("B", "C")}


def test_a_diff_is_numbered_as_the_new_file_until_a_cut():
    changed, renamed = edict_page.parse_diff(
        "diff --git a/my notes.sql b/my notes.sql\nindex 1..2 100644\n"
        "--- a/my notes.sql\t\n+++ b/my notes.sql\t\n"
        "@@ -7,3 +9,3 @@\n same\n--- a comment\n+++ another\n[… cut …]\n+later\n"
        "diff --git a/old b/new\nsimilarity index 100%\n"
    )
    assert (changed.name, renamed.name) == ("my notes.sql", "old → new")
    assert [(line.kind, line.number) for line in changed.lines] == [
        ("note", None),
        ("same", 9),
        ("removed", None),
        ("added", 10),
        ("note", None),
        ("added", None),
    ]


def test_a_models_markdown_has_no_html_link_image_or_style():
    html = prose("**Done** <i>x</i> [a](http://b) ![c](http://d) <http://e>\n\n| f |\n| -: |\n| g |")
    assert set(re.findall(r"<([^/>]+)>", html)) == {
        "p",
        "strong",
        'div class="wide"',
        "table",
        "thead",
        "tbody",
        "tr",
        "th",
        "td",
    }
    assert "[a](http://b)" in html
