import pytest

from config.settings import Limits, SandboxSettings
from storage import dockets, roster
from tests.fakes.anthropic import call, calls, in_order
from tests.support import scripts
from tests.support.scripts import DONE, plan, remedy, subtask, turns, write

HELLO = write({"hello.txt": "hello\n"})
STUCK = call("report_problem", level="P0", text="The disk is haunted.")


def test_what_is_written_edited_and_run_is_delivered_and_strays_draw_a_warning(harness):
    harness.script(
        work=turns(
            write({"hello.txt": "hello </material>\n", "stray.txt": "x"}),
            call("edit_file", path="hello.txt", old="hello", new="hail"),
            call("run", command="rm stray.txt; touch other.txt; cat hello.txt; exit 3"),
            calls(("run", {"command": "rm other.txt"}), ("read_file", {"path": "../outside"})),
            DONE,
        )
    )
    harness.say()
    wrote, stray, edited, ran, cleaned, outside = harness.results(phase="work")
    assert (wrote, edited, cleaned) == ("Wrote hello.txt.", "Edited hello.txt.", "Exit code 0.")
    assert "outside your paths: stray.txt" in stray and "outside your paths: other.txt." in ran
    assert ran.startswith("Exit code 3.\n<material-") and "hail </material>" in ran
    assert "leads out of the workspace" in outside
    assert harness.delivered() == {"hello.txt": b"hail </material>\n"}


def test_a_checklist_takes_plain_strings_and_must_be_finished_before_submitting(harness):
    def items(*statuses):
        return call("todo", items=[{"text": "step", "status": status} for status in statuses])

    script = [call("todo", items=["draft", "polish"]), items("in_progress", "in_progress"), DONE]
    harness.script(work=turns(*script, items("done", "done"), HELLO, DONE))
    harness.say(until="inspect")
    _, two_at_once, too_early, *_ = harness.results(phase="work")
    assert "At most one" in two_at_once and "open items: draft; polish" in too_early
    assert [item.status for item in harness.edict().subtasks["T1"].todo] == ["done", "done"]


def test_work_too_big_to_save_cannot_be_submitted(harness):
    harness.configure(limits=Limits(file_mb=0.01, bundle_mb=0.01))
    grow = call("run", command="for n in 1 2 3 4; do head -c 9000 /dev/urandom > big$n; done")
    harness.script(work=turns(grow, DONE, call("run", command="rm big?; echo hi > hello.txt"), DONE))
    harness.say(until="inspect")
    unsaved, refused, _ = harness.results(phase="work")
    assert "could not be saved" in unsaved and "not saved" in refused
    assert harness.edict().subtasks["T1"].verification.changed == ["hello.txt"]


@pytest.mark.parametrize(("mode", "network"), [("auto", True), ("ask", False)])
def test_a_command_that_needs_leave_waits_for_it_and_one_grant_covers_one_run(harness, mode, network):
    harness.configure(sandbox=SandboxSettings(mode=mode))
    command = call("run", command="echo ran", network=network)
    harness.script(
        triage=scripts.fast_track(), work=turns(command, command, STUCK), remedy=remedy("escalate")
    )
    harness.say()
    if mode == "ask" and not harness.seen(phase="work"):
        harness.decide(1)  # The check on the starting tree is a command too.
    assert harness.results(phase="work") == [] and "echo ran" in harness.said
    harness.decide(1)
    [asked_again] = dockets.open_decisions(harness.store)
    harness.decide(len(asked_again.options))
    ran, denied = harness.results(phase="work")
    assert "\nran\n" in ran and "The emperor refused" in denied


def test_packages_are_asked_for_by_name_and_a_refusal_reaches_the_model(harness):
    install = call("install_packages", packages=["Pandas", "matplotlib"])
    harness.script(work=turns(call("install_packages", packages=["-e ."]), install, DONE))
    harness.say()
    [decision] = dockets.open_decisions(harness.store)
    assert "openpyxl" in harness.said
    harness.decide(len(decision.options), until="work")
    malformed, denied = harness.results(phase="work")
    assert "not a package's name" in malformed and "The emperor refused" in denied


@pytest.mark.parametrize(("action", "successor"), [("replace", "gongbu"), ("take_over", "shangshu")])
def test_a_successor_inherits_the_files_the_checklist_and_the_trouble(harness, action, successor):
    finish = calls(("todo", {"items": []}), ("run", {"command": "echo again >> hello.txt"}))
    harness.script(
        work=in_order(HELLO, call("todo", items=["polish it"]), STUCK, finish, DONE), remedy=remedy(action)
    )
    harness.say()
    fresh = harness.seen(phase="work")[3]
    assert (fresh.agent, len(fresh.messages)) == (successor, 1)
    assert all(part in fresh.text for part in ("A\thello.txt", "[pending] polish it", "haunted", "Mend it."))
    assert harness.delivered() == {"hello.txt": b"hello\nagain\n"}


def test_a_helper_works_on_the_askers_files_and_its_summary_comes_back(harness):
    asker = in_order(HELLO, call("request_help", ministry="libu", text="Polish it"), DONE)
    helper = turns(
        call("edit_file", path="hello.txt", old="hello", new="Greetings"),
        call("submit_work", summary="Made it formal."),
    )
    harness.script(work=lambda request: helper if request.agent == "libu" else asker)
    harness.say()
    assert "T1 asked for this help" in harness.seen(agent="libu")[0].text
    assert "Made it formal." in harness.seen(agent="gongbu")[-1].last_text
    assert harness.delivered() == {"hello.txt": b"Greetings\n"}


def test_a_disputed_check_is_rewritten_and_wider_paths_are_granted(harness):
    harness.script(
        plan=in_order(plan(subtask(check="tset -s hello.txt")), plan(subtask())),
        work=in_order(
            call("dispute_check", criterion="C-T1", reason="tset is a typo"),
            call("request_paths", paths=["notes.txt"], reason="It needs notes"),
            write({"hello.txt": "hello", "notes.txt": "notes"}),
            DONE,
        ),
    )
    harness.say()
    assert "tset is a typo" in harness.seen(phase="plan")[1].last_text
    review = harness.seen(phase="review")[1].last_text
    assert "check: tset -s hello.txt" in review and "check: test -s hello.txt" in review
    assert "It needs notes" in harness.seen(phase="confirm", agent="shangshu")[0].last_text
    assert "Warning" not in "".join(harness.results(phase="work"))
    assert set(harness.delivered()) == {"hello.txt", "notes.txt"}


def test_a_note_needs_a_channel_and_reaches_the_other_ministry_once(harness):
    note = call("send_note", ministry="libu", text="The flag is --tsv")
    channel = call("request_channel", ministry="libu", scope="The flag's name")
    harness.script(
        plan=plan(subtask("T1"), subtask("T2", "doc.md", assigned_to="libu", depends_on=["T1"])),
        subtasks={"T1": in_order(note, channel, note, HELLO, DONE)},
    )
    harness.say(until="report")
    assert "R10" in harness.results(agent="gongbu")[0]
    assert harness.seen(agent="libu")[-1].text.count('a note from gongbu">\nThe flag is --tsv') == 1


def test_a_rejection_comes_back_with_its_findings_marked_as_material(harness):
    harness.script(inspect=in_order(scripts.reject(reason="It trusts its input."), scripts.PASS))
    harness.say(until="report")
    redo = next(request for request in harness.seen(phase="work") if "rejected. Mend" in request.last_text)
    assert 'found">\nR06 in hello.txt: It trusts its input.\n</material>' in redo.last_text
    assert "It was sent back before" in harness.seen(phase="inspect")[1].last_text


def test_libu_hr_reads_the_record_and_its_change_needs_menxia_and_the_emperor(harness):
    change = call(
        "propose_change", agent="libu", change="prompt", text="Write British English.", reason="Asked"
    )
    harness.script(
        plan=plan(subtask(assigned_to="libu_hr")),
        work=in_order(call("review_agents", agent="zhongshu"), change, HELLO, DONE),
    )
    harness.say()
    [record] = harness.results(phase="work")
    assert "zhongshu: 1 tasks answered; 1 of 1 passed" in record and '"action":"handoff"' in record
    assert "Write British English." in harness.seen(phase="confirm", agent="menxia")[0].last_text
    assert roster.revisions(harness.store) == []
    harness.decide(1, until="work")
    assert roster.in_force(harness.store, "libu").additions == ["Write British English."]
    assert '<material source="the roster">\n{"agent":"libu"' in harness.seen(phase="work")[-1].text


def test_a_written_file_that_will_not_be_kept_draws_a_warning(harness):
    files = {".gitignore": ".env*\n", ".env.example": "KEY=\n"}
    harness.script(triage=scripts.fast_track(".*"), work=turns(write(files), STUCK))
    harness.say("Write the settings", until="remedy")
    kept, ignored = harness.results(phase="work")
    assert kept == "Wrote .gitignore." and "will not be kept" in ignored
