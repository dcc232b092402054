import pytest

from pipeline.rules.turn import Post
from storage.records.chat import File, Send
from tests.support import sim


def sent(court):
    return [(each.file.name, each.original) for post in court.of(Post) if isinstance(each := post.body, Send)]


@pytest.mark.parametrize(
    ("order", "made", "expected"),
    [
        ("Report on sales", "a.csv chart.png make.py report.pdf", "report.pdf chart.png a.csv"),
        ("写个脚本画销量图", "chart.png make.py", "chart.png make.py"),
        ("Make a shop", "app.py index.html logo.png", "logo.png app.py index.html"),
        ("Sum the sales", "sum.py total.txt", "sum.py total.txt"),
    ],
)
def test_documents_come_first_and_the_scripts_that_made_them_stay_behind(order, made, expected):
    files = [File(name=name, blob=name, size=1) for name in made.split()]
    court = sim.edict(request=order).to("integrate")
    court.end(court.integration(files=files)).through()
    assert sent(court) == [(name, False) for name in expected.split()]
    assert ("under Details: make.py" in court.said[-1]) == (len(expected) < len(made))
