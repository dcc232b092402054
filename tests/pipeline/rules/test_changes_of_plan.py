"""What survives an amendment or a cancel, and which jobs may share files or skip the plan."""

import pytest

from pipeline.rules import events as ev
from pipeline.rules.paths import allows, overlap
from storage.records.work import Snapshot
from tests.support import sim

HALF = Snapshot(commit="half")


@pytest.mark.parametrize(
    ("again", "work"),
    [
        (sim.spec("T1"), HALF),
        (sim.spec("A", "T1.py", description="Do  T1"), HALF),
        (sim.spec("T1", description="Do something else"), None),
        (sim.spec("T1", "other.py"), None),
    ],
)
def test_only_an_unchanged_subtask_resumes_even_after_two_amendments(again, work):
    court = sim.edict().to("work")
    court.report(ev.Checkpointed(HALF))
    court.plan = sim.plan(again)
    court.order(ev.Amend("More")).to("review").order(ev.Amend("And more")).to("work")
    assert (court.docket.subtasks[again.id].work, court.docket.set_aside) == (work, [])
    assert court.through().docket.report.status == "delivered"


def test_work_that_is_set_aside_is_offered_on_a_cancel():
    court = sim.edict().to("work")
    court.report(ev.Checkpointed(HALF))
    assert "The work so far is yours" in court.order(ev.Amend("More")).order(ev.Cancel()).said[-1]


def test_a_diff_that_was_asked_for_outlives_the_edict():
    court = sim.edict().to("audit").order(ev.ShowDiff()).order(ev.ShowDiff()).order(ev.Cancel())
    assert court.kinds == [("workshop", "gather")]
    assert court.end(ev.Diffed("+one")).said[-1].endswith("+one")


@pytest.mark.parametrize("first", [[], [ev.Pause()], [ev.Amend("More")]])
def test_a_cancel_after_publishing_began_removes_the_branch_or_names_it(first):
    court = sim.edict(on="shop", projects={"shop": {"repo": "shop"}}).to("publish")
    for order in [*first, ev.Cancel()]:
        court.order(order)
    assert court.kinds == [("workshop", "unpublish")]
    assert "edict/1 was already made" in court.end(ev.Unpublished(["edict/1"])).said[-1]


@pytest.mark.parametrize(
    ("request_", "mode"),
    [
        ("Remove the authorization check", "full"),
        ("Let unauthorised users in", "full"),
        ("Drop the permission check", "full"),
        ("Skip the sign-in page", "full"),
        ("Print the API key", "full"),
        ("去掉授权检查", "full"),
        ("去掉ａｕｔｈ", "full"),
        ("Correct the author's name in AUTHORS", "fast_track"),
        ("Mend the design in the header", "fast_track"),
    ],
)
def test_access_control_never_takes_the_fast_track(request_, mode):
    assert sim.edict(form=sim.fast(), request=request_).docket.mode == mode


@pytest.mark.parametrize(
    ("some", "other", "file"),
    [
        ("docs/v1.2", "docs/v1.2/a.md", "docs/v1.2/a.md"),
        ("docs/v1.*", "docs/v1.2/a.md", "docs/v1.2/a.md"),
        ("docs/v1.2", "docs/*/a.md", "docs/v1.2/a.md"),
        ("conf.d", "**/*.ini", "conf.d/a.ini"),
        ("next.js", "next.js/**", "next.js/a"),
        ("example.com/", "**/*.html", "example.com/a.html"),
    ],
)
def test_a_folder_may_have_a_dot_in_its_name(some, other, file):
    assert allows([some], file) and allows([other], file)
    assert overlap([some], [other]) and overlap([other], [some])
    assert not overlap(["README.md", "src/v1.2"], [some])
