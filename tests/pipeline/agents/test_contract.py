"""Answers and calls that keep to the contract are taken, however a model spells them."""

import pytest

from pipeline.agents.parsing import Flaw, parse
from pipeline.agents.tools.checklist import TodoArguments
from storage.records import forms
from tests.fakes.anthropic import call, calls
from tests.support import scripts
from tests.support.scripts import turns, write


def read(model, **arguments):
    form = parse(model, arguments, "{problems}")
    assert not isinstance(form, Flaw), form.text
    return form


def test_an_optional_field_may_be_null_at_any_depth():
    criterion = {"id": "C1", "text": "It works", "check": None}
    subtask = scripts.subtask(depends_on=None, parallel_group=None, acceptance_criteria=[criterion])
    plan = read(
        forms.Plan, objective="Do", approaches=[], subtasks=[subtask], rollback="Undo", responses=None
    )
    assert (plan.subtasks[0].depends_on, plan.criteria[0].check) == ([], None)


def test_a_number_may_stand_for_an_id():
    subtask = scripts.subtask(
        2, depends_on=[1], parallel_group=1, acceptance_criteria=[{"id": 7, "text": "x"}]
    )
    spec = read(forms.SubtaskSpec, **subtask)
    assert (spec.id, spec.depends_on, spec.acceptance_criteria[0].id) == ("2", ["1"], "7")


def test_a_choice_may_be_in_either_case():
    track = {"assigned_to": "Gongbu", "paths": ["a"], "acceptance_criteria": []}
    form = read(forms.EdictForm, title="Mend it", summary="", priority="p0", fast_track=track)
    assert (form.priority, form.fast_track.assigned_to) == ("P0", "gongbu")


@pytest.mark.parametrize("agent", ["shangshu", "", None])
def test_a_remedy_that_reassigns_nothing_needs_no_ministry(agent):
    assert read(forms.RemedyForm, action="take_over", subtask="T1", note="", assigned_to=agent)


@pytest.mark.parametrize(
    ("item", "status"),
    [
        ("Write it", "pending"),
        ("- [ ] Write it", "pending"),
        ("[x] Write it", "done"),
        ("- [in_progress] Write it", "in_progress"),
        ("✅ Write it", "done"),
        ({"text": "Write it", "status": None}, "pending"),
        ({"text": "Write it", "done": True}, "done"),
        ({"text": "Write it", "done": False}, "pending"),
        ({"task": "Write it", "completed": True}, "done"),
        ({"content": "Write it", "status": "completed", "activeForm": "Writing it"}, "done"),
        ({"id": 1, "title": "Write it", "status": "in-progress"}, "in_progress"),
        ({"id": "1", "title": "Write it", "status": "not-started"}, "pending"),
        ({"description": "Write it", "state": "In Progress"}, "in_progress"),
        ({"item": "Write it", "status": "todo"}, "pending"),
    ],
)
def test_a_checklist_item_may_take_any_usual_shape(item, status):
    assert read(TodoArguments, items=[item]).items == [forms.TodoItem(text="Write it", status=status)]


@pytest.mark.parametrize("items", ["- [x] Draft\n\n- [ ] Polish\n", {"Draft": "done", "Polish": "pending"}])
def test_a_checklist_may_be_one_text_or_a_table(items):
    assert [(item.text, item.status) for item in read(TodoArguments, items=items).items] == [
        ("Draft", "done"),
        ("Polish", "pending"),
    ]


@pytest.mark.parametrize("item", [{"text": "Write it", "status": "abandoned"}, {"status": "done"}, 7])
def test_a_checklist_item_that_cannot_be_read_is_sent_back(item):
    assert "items.0" in parse(TodoArguments, {"items": [item]}, "{problems}").text


def test_odd_characters_in_calls_and_answers_cost_no_step(harness):
    odd = "a\0b\ud83d"
    attempts = calls(
        ("run", {"command": f"echo {odd}"}),
        ("read_file", {"path": odd}),
        ("write_file", {"path": odd, "content": odd}),
        ("edit_file", {"path": odd, "old": odd, "new": odd}),
        ("list_files", {"path": odd}),
        ("list_files", {"glob": odd}),
        ("search_files", {"pattern": odd}),
        ("search_files", {"pattern": "a", "path": f"{odd}.pdf"}),
        ("install_packages", {"packages": [odd]}),
        ("report_problem", {"level": "P2", "text": odd}),
        ("remember", {"text": odd}),
    )
    job = scripts.subtask(f"任务 1/{odd}", description=odd, acceptance_criteria=[{"id": odd, "text": odd}])
    harness.script(
        triage=scripts.edict(f"Write {odd}"),
        plan=scripts.plan(job),
        work=turns(attempts, write({"hello.txt": odd}), call("submit_work", summary=odd)),
    )
    harness.say("Write a\0b")
    assert not harness.seen(phase="remedy") and harness.edict().report.status == "delivered"
    assert harness.delivered() == {"hello.txt": "a\0b\ufffd".encode()}
