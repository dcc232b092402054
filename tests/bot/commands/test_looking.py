import socket
import time

from config.words import plain
from storage import dockets, outbox
from storage.records.chat import Chat, Say
from storage.records.docket import AgentHealth
from storage.records.messages import DeadLetter, Outbound
from tests.fakes.anthropic import in_order
from tests.support.scripts import APPROVE, veto


def test_a_delivered_edict_can_be_looked_at_from_every_side(bot, store, owner, guest):
    bot.script.phases["review"] = in_order(veto("It ignores empty input."), APPROVE)
    owner.ask("/edict 修复登录页 and greet the Café", "#1")
    owner.ask("/plan 1", "no plan yet")
    bot.work(until=lambda: store.get(dockets.EDICTS, 1).strikes)
    assert "It ignores empty input." in owner.ask("/plan 1", "not approved").text
    bot.work()
    owner.wait_for("hello.txt")
    calls = len(bot.model.requests)

    status = owner.ask("/status 1", "Hand-offs").text
    assert "taizi (triage) → zhongshu (planning) → menxia (review) → zhongshu → menxia → shangshu" in status
    assert owner.ask("/plan 1", "Plan for #1").styled("pre") == ["test -s hello.txt"]
    assert " → Done: the audit passed" in owner.ask("/audit 1", "Audit log of #1").text
    owner.ask("/details 99", "no such details")
    assert "#1" in owner.ask("/audit", "Audit log").text
    assert "Nothing waits" in owner.ask("/board", ": 1").text
    cost = f"${store.get(dockets.EDICTS, 1).report.cost_usd:.4f}"
    owner.ask("/cost 1", cost)
    owner.ask("/cost", f"Today: {cost} of $20.00")
    ranking = owner.ask("/agents", "Ranking").text
    assert "first pass 0%" in ranking and "first pass 100%" in ranking
    assert "修复登录页" in owner.ask("/court", "Finished in the last 24 hours: 1").text

    owner.press(owner.ask("/memorials 登录 CAFÉ", "#1"), 1)
    assert "修复登录页" in owner.wait_for("memorial-1.md").data.decode()
    owner.ask("/memorials 注册", "No memorial")
    guest.ask("/memorials 登录", "No memorial")
    guest.ask("/memorials 1", "No memorial")
    owner.say("/files 1")
    assert owner.wait_for(lambda message: message.file_name == "hello.txt").data == b"# Hello from T1\n"
    assert len(bot.model.requests) == calls


def test_resend_gives_another_chats_message_only_to_an_emperor_in_private(store, owner):
    secret = Outbound(id="a", chat=Chat(channel="signal", id="other"), body=Say(text=plain("A login link")))
    entry = DeadLetter(at=time.time(), channel="signal", reason="refused", outbound=secret)
    store.transact(lambda tx: outbox.add_dead_letter(tx, entry))
    owner.fake.user(group=-1).ask("/resend 1", "No such message")
    for wrong in ("2", "soon"):
        owner.ask(f"/resend {wrong}", "No such message")
    owner.say("/resend #1")
    assert owner.wait_for("message-1.txt").data == b"A login link"


def test_status_shows_what_waits_what_was_set_aside_and_a_past_fault(store, owner):
    owner.say("/edict Write a greeting")
    owner.say("/pause 1")
    owner.wait_for_decision()

    def trouble(tx):
        outbox.add_dead_letter(
            tx, DeadLetter(at=time.time(), channel="telegram", reason="a shapeless update")
        )
        outbox.note_health(tx, "telegram", "The line went dead.")
        outbox.note_health(tx, "telegram", None)

    store.transact(trouble)
    status = owner.ask("/status", "Open edicts: 1").text
    for part in ("/decide 1", "a shapeless update", "reconnected", "The line went dead."):
        assert part in status


def test_a_long_list_is_cut_to_the_newest(owner):
    for number in range(1, 13):
        owner.say(f"/edict Write chapter {number}")
    status = owner.ask("/status", "Open edicts: 12").text
    assert "#12 " in status and "#2 " not in status and "2 more" in status


def test_agents_names_a_tripped_breaker_and_its_fault(store, owner):
    court = dockets.court(store)
    court.health["hubu"] = AgentHealth(faults=[(1, "It kept timing out.")], tripped=True)
    store.transact(lambda tx: dockets.save(tx, court))
    assert "It kept timing out." in owner.ask("/agents", "breaker has tripped").text


def test_court_asks_open_questions_again(owner):
    owner.say("/edict Write a greeting")
    owner.say("/pause 1")
    first = owner.wait_for_decision()
    owner.ask("/court", "Waiting for you: 1")
    assert owner.wait_for_decision().buttons == first.buttons


def test_the_boards_link_is_given_only_in_private_and_if_its_port_is_not_taken(bot):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        owner = bot.open(board={"port": port, "url": "http://127.0.0.1:7891"})
        assert "/login/" not in owner.ask("/board", f"cannot listen on 127.0.0.1, port {port}").text
    assert "http://" not in bot.telegram.user(group=-100).ask("/board", "private chat").text
    owner.ask("/board", "http://127.0.0.1:7891/")


def test_page_sends_the_edict_as_one_file(owner):
    owner.say("/edict Write a greeting")
    owner.say("/page 1")
    assert b"Write a greeting" in owner.wait_for("edict-1.html").data


def test_a_waiting_question_is_listed_by_its_heading(bot, store, owner):
    bot.script.phases["review"] = veto("It ignores empty input.")
    owner.ask("/edict Write a greeting", "#1")
    bot.work()
    assert "needs your ruling: Write a greeting\n" in owner.ask("/status", "Waiting for you: 1").text


def test_the_audit_log_names_agents_states_and_actions_in_the_bots_language(bot):
    owner = bot.open(language="zh")
    owner.ask("/edict 写一句问候语", "#1")
    bot.work(until=lambda: bot.model.requests)
    text = owner.ask("/audit 1", "审计日志").text
    for part in ("太子 登记旨意", "已登记 → 准备中", "太子 → 中书省"):
        assert part in text
