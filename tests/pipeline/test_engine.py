"""The rules, committed to a real store. Steps are ended by hand, with no worker."""

import pytest

from config.settings import Settings
from config.words import flatten
from pipeline.engine.engine import Engine
from pipeline.rules import events as ev
from pipeline.rules import planning
from storage import audit, dockets, outbox, steps
from storage.records import forms
from storage.records.chat import Chat, File, Person, Say, UserMessage
from storage.records.docket import Overspend, Permission
from storage.records.edict import State
from tests.support import sim
from tests.support.sim import CHAT, EMPEROR, VETO

GUEST = Person(channel="telegram", id="2", role="guest")
GUEST_CHAT = Chat(channel="telegram", id="2")
FEISHU = Chat(channel="feishu", id="oc_1")


class Court:
    def __init__(self, store, settings):
        self.store, self.settings = store, settings

    def configure(self, **tables):
        self.settings = Settings.model_validate(dict(self.settings) | tables)

    def do(self, action):
        return self.store.transact(lambda tx: action(Engine(tx, self.settings)))

    def open_edict(self, text="Write the converter", sender=EMPEROR, chat=CHAT):
        self.do(lambda engine: engine.open_edict(UserMessage(chat=chat, sender=sender, text=text)))

    def receive(self, text, sender=EMPEROR, chat=CHAT, **fields):
        self.do(lambda engine: engine.receive(UserMessage(chat=chat, sender=sender, text=text, **fields)))

    def decide(self, id, option, by=EMPEROR, chat=CHAT):
        self.do(lambda engine: engine.decide(id, option, UserMessage(chat=chat, sender=by, text="")))

    def edict(self, id=1):
        return self.store.get(dockets.EDICTS, id)

    def step(self, docket):
        return self.store.get(steps.STEPS, sim.Sim(dockets.load(self.store, docket)).step().id)

    def end(self, outcome=None, docket="e1"):
        player, step = sim.Sim(dockets.load(self.store, docket)), self.step(docket)
        outcome = outcome or player.success(player.step())
        event = ev.Answered(outcome) if isinstance(outcome, forms.Form) else outcome
        self.do(lambda engine: engine.begin(step))
        self.do(lambda engine: engine.finish(step, event))

    def to(self, kind, id=1):
        while (running := sim.Sim(self.edict(id)).running) and running[0].task.kind != kind:
            self.end(docket=f"e{id}")
        return self

    def strike_out(self, id=1):
        for _ in range(3):
            self.to("review", id).end(VETO, f"e{id}")

    def said(self, chat=CHAT):
        return [
            flatten(each.body.text) for each in outbox.waiting(self.store, chat) if isinstance(each.body, Say)
        ]

    def actions(self):
        return [entry.action for entry in audit.entries(self.store)]


@pytest.fixture
def court(store, settings):
    return Court(store, settings)


def test_a1_an_illegal_move_changes_nothing_is_audited_and_asks_the_emperor(court, monkeypatch):
    court.open_edict()
    court.to("review")
    monkeypatch.setattr(planning, "adopt", lambda turn, *_: turn.move(State.DONE, "menxia", "why not"))
    court.end()
    (entry,) = (entry for entry in audit.entries(court.store, 1) if entry.action == "state_rejected")
    assert (entry.agent, entry.origin, entry.to) == ("menxia", "Menxia", "Done")
    assert (court.edict().state, court.edict().versions[-1].review) == (State.MENXIA, None)
    assert [decision.kind for decision in dockets.open_decisions(court.store)] == ["stalled"]


def test_a8_state_audit_steps_and_messages_commit_together_or_not_at_all(court):
    before = set(court.store.redis.keys())

    def crash(engine):
        engine.open_edict(UserMessage(chat=CHAT, sender=EMPEROR, text="Write the converter"))
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        court.do(crash)
    assert set(court.store.redis.keys()) == before
    court.open_edict()
    assert court.step("e1") and court.said() and court.actions() == ["create", "state"]


@pytest.mark.parametrize(
    "meanwhile", [None, ev.Pause(), ev.Cancel(), ev.Amend("Also TSV"), ev.Kill("zhongshu")]
)
def test_a_step_commits_once_and_not_after_it_is_revoked(court, meanwhile):
    court.open_edict()
    step = court.to("plan").step("e1")
    court.do(lambda engine: engine.order(1, meanwhile, EMPEROR, CHAT)) if meanwhile else court.end()
    before = court.edict()
    with pytest.raises(steps.Fenced):
        court.do(lambda engine: engine.finish(step, ev.Answered(sim.plan())))
    assert court.edict() == before


def test_h4_a_finished_edict_leaves_a_memorial_and_no_step(court):
    court.open_edict()
    court.to("review").end(VETO)
    court.to("the end")
    text = court.store.get(dockets.MEMORIALS, 1).text
    assert all(part in text for part in ("# #1 Write the converter", "No rollback.", "(ran: true)"))
    assert (court.store.all(steps.STEPS), dockets.open_edicts(court.store)) == ([], [])


def test_the_first_valid_answer_wins_from_any_chat(court):
    court.open_edict()
    court.strike_out()
    court.decide(9, 1)
    court.decide(1, 5)
    assert "no decision 9" in court.said()[-2] and "options 1 to 4" in court.said()[-1]
    court.decide(1, 1, chat=FEISHU)
    court.decide(1, 4)
    assert "already settled: Adopt zhongshu's plan" in court.said()[-1]
    assert (court.edict().state, court.said(FEISHU)) == (State.ASSIGNED, ["→ Adopt zhongshu's plan"])


def test_instructions_are_taken_from_that_persons_next_message_only(court):
    court.open_edict()
    court.strike_out()
    court.decide(1, 3)
    court.receive("Lovely weather", Person(channel="telegram", id="3"))
    assert court.edict().state is State.BLOCKED
    court.receive("Use the csv module")
    assert (court.edict().state, court.edict().instructions) == (State.ZHONGSHU, ["Use the csv module"])


def test_f6_a_guest_rules_on_their_own_edicts_only(court):
    court.open_edict()
    court.open_edict(sender=GUEST, chat=GUEST_CHAT)
    court.strike_out(1)
    court.strike_out(2)
    court.do(lambda engine: engine.order(1, ev.Cancel(), GUEST, GUEST_CHAT))
    for decision in 1, 2:
        court.decide(decision, 4, GUEST, GUEST_CHAT)
    assert (court.edict(1).state, court.edict(2).state) == (State.BLOCKED, State.CANCELLED)
    assert {"order_refused", "decision_refused"} <= set(court.actions())


def test_f6_a_guest_gets_no_project_and_grants_nothing(court):
    court.configure(projects={"shop": {"repo": "shop"}}, telegram={"emperors": ["1"]})
    court.open_edict("In shop, add search")
    court.open_edict("In shop, add search", GUEST, GUEST_CHAT)
    assert (court.edict(1).project, court.edict(2).project) == ("shop", None)
    court.to("work", 2).end(ev.NeedsApproval(Permission(need="network", subject="curl")), "e2")
    court.decide(1, 1, GUEST, GUEST_CHAT)
    assert [decision.chat for decision in dockets.open_decisions(court.store)] == [CHAT]


@pytest.mark.parametrize(
    "obstacle",
    [
        ev.Failed("credentials", "Set model.api_key"),
        ev.OverBudget(Overspend(scope="daily", period="2026-12-25", unit="usd", spent=20, base=20)),
    ],
)
def test_edicts_that_meet_one_obstacle_share_one_question(court, obstacle):
    for id in 1, 2, 3:
        court.open_edict()
        court.to("plan", id).end(obstacle, f"e{id}")
    court.do(lambda engine: engine.order(1, ev.Cancel(), EMPEROR, CHAT))
    (decision,) = dockets.open_decisions(court.store)
    court.decide(decision.id, 1)
    assert [court.edict(id).held for id in (2, 3)] == [None, None]


def test_b5_stop_pauses_at_once_with_no_model(court):
    court.open_edict()
    court.open_edict()
    court.receive("Stop!", about=2)
    assert [court.edict(id).held for id in (1, 2)] == [None, "paused"]
    assert not dockets.desk(court.store, CHAT).steps


def test_b5_an_amendment_to_a_finished_edict_follows_up_on_it(court):
    court.open_edict()
    court.to("the end").receive("Make the chart blue")
    court.end(forms.AmendForm(id=1, text="Blue bars"), dockets.desk_key(CHAT))
    assert (court.edict(2).follows, court.edict(2).request) == (1, "Make the chart blue")
    assert [line.text for line in dockets.desk(court.store, CHAT).history].count("Make the chart blue") == 1


def test_past_the_limit_an_order_is_refused_and_kept(court):
    court.configure(limits={"open_edicts": 1})
    court.open_edict()
    court.open_edict("Write another")
    assert court.edict(2) is None and "the limit" in court.said()[-1]
    button = outbox.waiting(court.store, CHAT)[-1].body.buttons[0]
    court.to("the end").do(lambda engine: engine.promote(CHAT, EMPEROR, int(button.command.split()[1])))
    assert court.edict(2).request == "Write another"


def test_b5_words_that_taizi_passes_to_an_edict_that_does_not_exist_are_kept(court):
    court.receive("Make the chart blue")
    court.end(forms.AmendForm(id=7, text="Blue bars"), dockets.desk_key(CHAT))
    (button,) = outbox.waiting(court.store, CHAT)[-1].body.buttons
    court.do(lambda engine: engine.promote(CHAT, EMPEROR, int(button.command.split()[1])))
    assert "no edict #7" in court.said()[0] and court.edict().request == "Make the chart blue"


def test_a1_a_ruling_that_the_rules_refuse_is_asked_again(court, monkeypatch):
    court.open_edict()
    court.strike_out()
    with monkeypatch.context() as patch:
        patch.setattr(planning, "adopt", lambda turn, *_: turn.move(State.DONE, "emperor", "why not"))
        court.decide(1, 1)
    (decision,) = dockets.open_decisions(court.store)
    court.decide(decision.id, 1)
    assert court.edict().state is State.ASSIGNED


def test_g7_one_raise_of_the_days_budget_frees_all_that_it_held(court):
    daily = ev.OverBudget(Overspend(scope="daily", period="2026-12-25", unit="usd", spent=20, base=20))
    for id, obstacle in enumerate([daily, sim.SPENT], 1):
        court.open_edict()
        court.to("plan", id).end(obstacle, f"e{id}")
    court.receive("Hello", chat=FEISHU)
    court.end(daily, dockets.desk_key(FEISHU))
    court.decide(1, 1)
    assert (court.edict(1).held, dockets.desk(court.store, FEISHU).held) == (None, None)
    assert [(decision.id, decision.edict) for decision in dockets.open_decisions(court.store)] == [(2, 2)]


def test_an_order_refused_at_the_limit_keeps_its_ticket(court):
    court.configure(limits={"open_edicts": 1}, projects={"shop": {"repo": "shop"}})
    court.open_edict()
    court.receive("Add search to the store")
    court.end(forms.EdictForm(title="Add search", summary="By title", project="shop"), dockets.desk_key(CHAT))
    court.to("the end").do(lambda engine: engine.promote(CHAT, EMPEROR, 1))
    assert (court.edict(2).project, court.edict(2).summary) == ("shop", "By title")


def test_a_scheduled_edict_takes_no_waiting_file_and_moves_no_chat(court):
    court.receive("", files=[File(name="sales.xlsx", blob="b", size=1)])
    court.receive("Hello", chat=FEISHU)
    court.do(
        lambda engine: engine.open_scheduled(UserMessage(chat=CHAT, sender=EMPEROR, text="Write the digest"))
    )
    assert (court.edict().attachments, dockets.court(court.store).chat) == ([], FEISHU)


@pytest.mark.parametrize("order", [ev.Kill("gongbu"), ev.Cancel(), ev.Amend("In French", [])])
def test_an_approved_mcp_call_that_an_order_cuts_off_has_an_unknown_outcome(court, order):
    court.open_edict()
    edict = sim.edict().to("work")
    edict.step().mcp_call = "shop__refund {}"
    court.store.transact(lambda tx: dockets.save(tx, edict.docket))
    for _ in range(2 if order == ev.Cancel() else 1):
        court.do(lambda engine: engine.order(1, order, EMPEROR, CHAT))
    results = [each.reason for each in audit.entries(court.store, 1) if each.action == "mcp_result"]
    assert results == ["outcome unknown"]
    assert any("shop__refund" in remark for remark in court.edict().remarks)
