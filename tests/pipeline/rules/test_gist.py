import pytest

from config.words import plain, words_for
from pipeline.rules.gist import explained, gist

TRACEBACK = """Traceback (most recent call last):
  File "/srv/bot/clones/e1/sum.py", line 2, in <module>
    open(name)
    ~~~~^^^^^^
FileNotFoundError: No such file: '/srv/bot/clones/e1/sales.csv'"""


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (TRACEBACK, "FileNotFoundError: No such file: '…/sales.csv'"),
        ("TypeError: x\n    at f (/a/b.js:1:2)\n    at node:internal/main:3:4", "TypeError: x"),
        ("Merged edict/3 into main (1234567).", "Merged edict/3 into main."),
        ("已将 edict/3 合并到 main（0a1b2c3）。", "已将 edict/3 合并到 main。"),
        (f"fatal: bad object {'3f' * 20}", "fatal: bad object"),
        ("P1 T1: The disk is full", "The disk is full"),
        ("Not checked: R04: no audit", "Not checked: no audit"),
        ("It failed.\n1\n2\n3\n4", "It failed.\n3\n4"),
    ],
)
def test_the_cause_is_shown_and_the_whole_is_kept_for_details(text, shown):
    assert gist(text) == shown
    assert (explained(text)[-1].kind, explained(text)[-1].text) == ("detail", text)


@pytest.mark.parametrize(
    "text",
    [
        "Pull request: https://github.com/a/b/pull/3",
        "Choose another with /model (503), and see src/app/main.py",
        f"To take only the work: git cherry-pick {'3f' * 20}..edict/3",
    ],
)
def test_a_plain_cause_stays_as_it_is_and_needs_no_details(text):
    assert explained(text) == plain(text)


@pytest.mark.parametrize("language", ["en", "zh"])
def test_what_a_model_was_told_stays_behind_details(language):
    fault = words_for(language).line("model_call.invalid", notice="Mend this:\n- title: Field required")
    assert gist(fault) == fault.splitlines()[0] and "Mend this" not in gist(fault)
    assert "Field required" in explained(fault)[-1].text
