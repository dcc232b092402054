"""Rules B1 to B10."""

import pytest

from pipeline.rules import events as ev
from pipeline.rules import triage
from pipeline.rules.plans import columns, is_title, title_from
from pipeline.rules.routing import step_for
from pipeline.rules.small_talk import may_be_an_order
from pipeline.rules.turn import Steer
from storage.records import forms
from storage.records.chat import File, Person
from storage.records.docket import EdictRequest
from storage.records.edict import State
from tests.support import sim
from tests.support.sim import EMPEROR, spec

GUEST = Person(channel="telegram", id="2", role="guest")
SHEET = File(name="sales.xlsx", blob="b", size=1)
ASK = forms.AskForm(question="Which shop?", options=["North", "South"])


def ticket(title="Mend the login page", **fields):
    return forms.EdictForm(title=title, summary="Mend it", **fields)


def test_b1_small_talk_can_become_an_edict_once_and_only_for_its_sender():
    desk = sim.desk().hear("Nice day for a script").end()
    number = int(desk.of(sim.Post)[-1].body.buttons[0].command.removeprefix("/promote "))
    for person in GUEST, EMPEROR, EMPEROR:
        triage.promote(desk.turn(), person, number)
    assert [found.message.text for found in desk.of(EdictRequest)] == ["Nice day for a script"]
    assert "not yours" in desk.said[1] and "already an edict" in desk.said[2]


def test_b1_what_may_have_been_an_order():
    talk = [
        "Good morning!",
        "thanks a lot 🙏",
        "👍",
        "how is it going?",
        "你好",
        "好的，辛苦了",
        "进展怎么样了",
        "can you hear voice notes?",
        "What can you do",
        "你可以听语音吗",
        "你能做什么？",
    ]
    orders = [
        "the login page is broken",
        "Can you sort my photos?",
        "can you see if the site is up?",
        "ok, do it",
        "能帮我订个计划吗？",
        "周报",
    ]
    assert [text for text in talk + orders if may_be_an_order(text)] == orders


@pytest.mark.parametrize("by_tap", [True, False])
def test_b2_a_tap_or_the_next_message_answers_a_question(by_tap):
    desk = sim.desk().hear("Mend the shop", files=[SHEET]).end(ASK)
    assert [option.label for option in desk.question.options] == ["North", "South"]
    desk.rule("answer") if by_tap else desk.hear("North")
    message = desk.step("triage").task.message
    assert (message.text, message.files, desk.docket.questions) == ("Mend the shop\n\nNorth", [SHEET], {})


def test_b3_the_ticket_keeps_the_raw_message_and_the_emperor_is_told_at_once():
    raw = "  预算 1.5 万元，用 Python 3.12 和 CI/CD，见 https://example.com/a?x=1\n" * 100
    (found,) = sim.desk().hear(raw, files=[SHEET]).end(ticket()).of(EdictRequest)
    assert (found.message.text, found.message.files) == (raw, [SHEET])
    assert "Edict #1 received" in sim.edict().said[0]


@pytest.mark.parametrize("title", ["修复登录页", "写脚本", "Fix it", "测试登录页", "Test the API"])
def test_b4_short_titles_that_name_a_job_pass(title):
    assert is_title(title)


@pytest.mark.parametrize(
    "title", ["", "修复", "Fix", "好的收到", "测试测试", "OK, ok!", "ＴＥＳＴＩＮＧ", "........"]
)
def test_b4_filler_and_narrow_titles_go_back_to_taizi(title):
    assert "title" in sim.desk().hear("Mend it").objections(ticket(title))[0]


def test_b4_a_title_that_stays_bad_does_not_cost_the_order():
    desk = sim.desk().hear("修复登录页" * 20).end(ev.Failed("invalid", "bad title", form=ticket("ok")))
    (found,) = desk.of(EdictRequest)
    assert found.form.title == title_from("修复登录页" * 20) and columns(found.form.title) <= 60


def test_b5_taizi_remembers_the_recent_chat_within_bounds():
    desk = sim.desk()
    for number in range(20):
        desk.hear(f"Message {number} " + "x" * 5000).end()
    history = desk.docket.history
    assert history[-2].text.startswith("Message 19") and history[-1].text == "Good morning."
    assert len(history) == triage.HISTORY_LINES and len(history[-2].text) < 1300


def test_b5_an_amendment_carries_the_emperors_own_words():
    desk = sim.desk().hear("also support TSV").end(forms.AmendForm(id=3, text="Read TSV too"))
    assert [(steer.edict, steer.order) for steer in desk.of(Steer)] == [
        (3, ev.Amend("also support TSV", [], "Read TSV too"))
    ]


@pytest.mark.parametrize(("text", "stops"), [("Stop!", True), (" 停。", True), ("stop using tabs", False)])
def test_b5_only_a_bare_stop_needs_no_model(text, stops):
    assert triage.means_stop(text) is stops


def test_b6_the_fast_track_skips_the_plan_and_the_audit_and_nothing_else():
    court, kinds = sim.edict(form=sim.fast()), []
    while court.running:
        kinds.append(court.step().task.kind)
        court.end()
    assert kinds == ["prepare", "review", "baseline", "work", "verify", "inspect", "merge", "integrate"]
    assert court.docket.report.status == "delivered"


@pytest.mark.parametrize(
    "form",
    [
        sim.fast("a", "b", "c", "d"),
        sim.fast("app/login.py"),
        sim.fast("Dockerfile"),
        sim.fast("../a.py"),
        sim.fast(assigned_to="libu_hr"),
    ],
)
def test_b6_what_is_too_big_or_too_risky_takes_the_full_process(form):
    court = sim.edict(form=form).end()
    assert (court.kinds, len(court.audit("fast_track_refused"))) == ([("zhongshu", "plan")], 1)


def test_b6_a_veto_sends_it_to_the_full_process_with_no_strike():
    court = sim.edict(form=sim.fast()).to("review").end(sim.VETO)
    assert (court.docket.mode, court.docket.strikes, court.kinds) == ("full", 0, [("zhongshu", "plan")])


def test_b6_work_that_outgrows_three_files_is_planned_in_full():
    court = sim.edict(form=sim.fast("src/**")).to("verify")
    court.end(court.verification(changed=["a", "b", "c", "d"]))
    assert (court.docket.mode, court.docket.state) == ("full", State.ZHONGSHU)


def test_b7_an_urgent_edict_goes_first_plans_briefly_and_reports_each_subtask():
    urgent = sim.edict(spec("T1"), spec("T2"), form=ticket(priority="P0")).to("plan")
    usual = sim.edict().to("plan")
    first, later = (step_for(each.docket, each.step(), each.settings).rank for each in (urgent, usual))
    assert first < later
    brief = sim.plan(approaches=[])
    assert not urgent.objections(brief) and usual.objections(brief)
    assert sum("gongbu has finished “" in text for text in urgent.through().said) == 2


def test_b8_a_direct_order_goes_at_once_is_filed_and_is_still_inspected():
    court = sim.edict(ministry="libu").end()
    assert (court.kinds, court.docket.subtasks["T1"].paths) == ([("libu", "work")], ["**"])
    assert court.audit("filed")[0].to == "shangshu"
    assert court.to("inspect").kinds == [("xingbu", "inspect")]
    assert "no criteria were checked" in court.through().said[-1]


def test_b9_a_question_is_looked_into_with_no_court_and_holds_up_no_other_message():
    desk = sim.desk().hear("What about refunds?").end(forms.LookForm(question="Refunds?")).hear("Hello")
    assert desk.kinds == [("taizi", "answer"), ("taizi", "triage")]
    desk.end(kind="answer")
    assert (desk.said, desk.of(EdictRequest)) == (["It is on page 2."], [])
    assert desk.of(sim.Post)[-1].body.buttons[0].label == "Make it an edict"


def test_b10_pieces_are_triaged_together_but_not_with_another_persons():
    desk = sim.desk().hear("Add search").hear("by title").hear("don't touch the database").hear("Hi", GUEST)
    assert desk.step().task.message.text == "Add search\n\nby title\n\ndon't touch the database"
    assert desk.end().step().task.message.text == "Hi"


def read_in_turn(desk):
    texts = []
    while desk.running:
        texts.append(desk.step().task.message.text)
        desk.end()
    return texts


@pytest.mark.parametrize("reminder", ["Oh, and remind me tomorrow at 9 to pay", "明天9点提醒我交房租"])
def test_b10_a_reminder_joins_neither_an_order_nor_a_question_about_one(reminder):
    assert read_in_turn(sim.desk().hear("Add search").hear(reminder)) == ["Add search", reminder]
    desk = sim.desk().hear("Mend the shop").end(ASK).hear(reminder)
    assert (read_in_turn(desk), desk.question.message.text) == ([reminder], "Mend the shop")


@pytest.mark.parametrize(
    "pieces", [("Remind me at 9", "sorry, remind me at 10"), ("Write a timer", "it should remind me hourly")]
)
def test_b10_a_correction_that_speaks_of_reminding_still_joins(pieces):
    assert read_in_turn(sim.desk().hear(pieces[0]).hear(pieces[1])) == ["\n\n".join(pieces)]


def test_b10_replies_about_two_edicts_are_read_apart():
    assert read_in_turn(sim.desk().hear("In blue", about=1).hear("Drop it", about=2)) == [
        "In blue",
        "Drop it",
    ]


def test_b10_taizi_splits_joined_messages_and_each_request_keeps_its_files_and_its_place():
    desk = sim.desk().hear("Write a poem").hear("a short one").hear("Chart this").hear("", files=[SHEET])
    desk.hear("Hi", GUEST).end(ev.MessagesSplit(frozenset({3}))).end(ticket()).end(ticket())
    orders = [(found.message.text, found.message.files) for found in desk.of(EdictRequest)]
    assert orders == [("Write a poem\n\na short one", []), ("Chart this", [SHEET])]
    assert (desk.said, read_in_turn(desk)) == ([], ["Hi"])


@pytest.mark.parametrize(
    "answer",
    [
        ticket(),
        forms.Prose(text="Done."),
        forms.LookForm(question="Which?"),
        forms.AmendForm(id=3, text="More"),
        forms.SteerForm(id=3, action="pause"),
        forms.OfferForm(commands=[forms.OfferedCommand(text="/status")]),
    ],
)
def test_b10_one_answer_to_two_possible_orders_is_never_silent(answer):
    desk = sim.desk().hear("Draw a cat").hear("Hold number 3").end(answer).through()
    assert sum("2 messages as one request" in text for text in desk.said) == 1


def test_b10_a_greeting_a_file_or_an_answer_is_no_second_request():
    desk = sim.desk().hear("Hello").hear("Mend the shop").hear("", files=[SHEET]).end(ASK).rule("answer")
    assert desk.end(ASK).hear("South").end(ticket()).said == []
    desk.hear("Mend the shop").end(ASK).hear("Write a poem").end(ticket())
    assert "as one request" in desk.said[0]


def test_b10_a_bare_file_calls_no_model_and_joins_that_persons_next_message():
    desk = sim.desk().hear("", files=[SHEET])
    assert (desk.running, "sales.xlsx" in desk.said[0]) == ([], True)
    assert desk.hear("Hi", GUEST).step().task.message.files == []
    assert desk.end().hear("Chart it").step().task.message.files == [SHEET]


@pytest.mark.parametrize(
    "order", ["Fix the bug and deploy it", "修好后部署到生产", "Search the web for prices"]
)
def test_a_need_that_is_not_set_up_is_named_before_a_plan_is_paid_for(order):
    court = sim.edict(request=order)
    assert (court.question.kind, court.running) == ("missing", [])
    assert court.rule("proceed").through().docket.state is State.DONE


def test_writing_about_deployment_needs_no_action():
    assert not sim.edict(request="Write a deploy script, and a deployment guide").docket.questions


def test_b10_a_file_sent_after_taizis_question_joins_the_tap_that_answers_it():
    desk = sim.desk().hear("Chart the sales").end(ASK).hear("", files=[SHEET]).rule("answer")
    assert desk.step().task.message.files == [SHEET]


def test_b5_an_amendments_files_stay_out_of_the_next_order():
    desk = sim.desk().hear("Use this", files=[SHEET]).end(forms.AmendForm(id=3, text="Use the sheet"))
    assert desk.hear("Write a poem").end(ticket()).of(EdictRequest)[0].message.files == []


def test_f6_an_old_message_is_promoted_with_the_role_that_its_sender_has_now():
    desk = sim.desk().hear("In shop, add search").end()
    triage.promote(desk.turn(), EMPEROR.model_copy(update={"role": "guest"}), 1)
    assert desk.of(EdictRequest)[0].message.sender.role == "guest"
