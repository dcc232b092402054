import pytest

from bot.commands.registry import commands
from storage import audit, dockets
from storage.records.edict import State
from tests.fakes.anthropic import error, say
from tests.support.waiting import until


def edict(store, id=1):
    return until(lambda: store.get(dockets.EDICTS, id))


def buttons(message):
    return [command for _, command in message.buttons]


def test_start_and_help_list_what_each_role_may_do(owner, guest):
    greeting = owner.ask("/start", "in session").text
    assert len(greeting.splitlines()) <= 12 and greeting.count("• ") == 3
    assert "/budget" in owner.ask("/help", "/status").text
    for_guest = guest.ask("/help", "/status").text
    assert "/edict" in for_guest and "/budget" not in for_guest
    owner.ask("/help /schedule", "daily 9:00")


def test_a_mistyped_command_offers_the_right_one_with_its_argument(owner):
    assert buttons(owner.ask("/stauts 3", "Did you mean /status")) == ["/status 3"]
    assert owner.ask("/edcit " + "长" * 40, "Did you mean /edict").buttons == []
    owner.ask("/xyzzy", "There is no command")


def test_a_guest_is_refused_every_admin_command(store, guest):
    admin = [name for name, command in commands().items() if not command.guests]
    assert {"budget", "model", "direct", "project", "invite", "memory", "audit", "kill"} <= set(admin)
    for name in admin:
        guest.ask(f"/{name} 1", "Only an emperor")
    assert [entry.action for entry in audit.entries(store)] == ["command_refused"] * len(admin)


def test_a_guest_sees_and_steers_only_their_own_edicts(store, owner, guest):
    owner.ask("/edict The secret merger", "#1")
    guest.ask("/edict A poem about rain", "#2")
    listing = guest.ask("/status", "Open edicts: 1").text
    assert "rain" in listing and "merger" not in listing and "Telegram" not in listing
    for typed in ("/status 1", "/plan 1", "/page 1", "/files 1", "/diff 1", "/cancel 1", "/amend 1 more"):
        guest.ask(typed, "There is no edict #1")
    assert buttons(guest.ask("/cancel", "Which edict")) == ["/cancel 2"]
    assert edict(store).open


def test_edict_and_direct_keep_the_order_as_typed(bot, store, owner):
    order = "预算 1.5 万元，  用 Python ３.12\n  见 https://example.com/a?x=1"
    owner.ask(f"／Edict {order}", "#1")
    owner.ask(f"/direct 户部{order}", "#2")
    assert edict(store).request == edict(store, 2).request == order
    assert edict(store, 2).versions[0].plan.subtasks[0].assigned_to == "hubu"
    assert bot.model.requests == []


def test_a_typed_ruling_is_answered_and_a_pressed_one_only_shown(store, owner):
    owner.ask("/edict Write a poem", "#1")
    owner.ask("/pause 1", "is paused")
    owner.ask("/decide 1 1", "→ Resume")
    owner.press(owner.ask("/pause 1", "is paused"), 1)
    until(lambda: not edict(store).held)
    owner.ask("/whoami", "emperor")
    assert owner.texts.count("→ Resume") == 1


def test_a_forwarded_command_is_only_a_message(store, owner):
    owner.ask("/edict Write a poem", "#1")
    owner.say("/cancel 1", forward_origin={"type": "hidden_user", "sender_user_name": "A", "date": 1})
    until(lambda: dockets.desk(store, edict(store).chat).steps)
    assert edict(store).open


def test_an_order_with_a_part_missing_or_wrong_opens_nothing(store, owner):
    owner.ask("/edict  ", "is missing")
    assert len(owner.ask("/direct", "Which agent").buttons) == 6
    assert buttons(owner.ask("/direct gongbo fix it", "gongbo")) == ["/direct gongbu fix it"]
    owner.ask("/direct menxia fix it", "not an agent that can be named here")
    owner.ask("/direct gongbu", "is missing")
    assert dockets.open_count(store) == 0


def test_cancel_takes_a_number_a_reply_or_a_choice(store, owner):
    owner.ask("/cancel", "No open edicts")
    receipts = [owner.ask(f"/edict Write chapter {n}", f"#{n}") for n in (1, 2, 3)]
    owner.ask("/cancel 1 2", "one number")
    owner.ask("/cancel three", "three")
    owner.ask("/cancel 9", "There is no edict #9")
    assert dockets.open_count(store) == 3
    owner.say("/cancel ＃１")
    owner.say("/cancel", reply_to=receipts[1])
    choices = owner.ask("/cancel", "Which edict")
    assert buttons(choices) == ["/cancel 3"]
    owner.press(choices, 1)
    until(lambda: dockets.endings(store)["Cancelled"] == 3)


def test_pause_resume_and_urgent_change_the_edict(store, owner):
    owner.say("/edict Write a greeting")
    owner.say("/pause 1")
    until(lambda: edict(store).held == "paused")
    owner.say("/resume 1")
    owner.say("/urgent 1")
    until(lambda: (edict(store).held, edict(store).priority) == (None, "P0"))


def test_decide_asks_again_and_takes_an_answer(store, owner):
    owner.ask("/decide", "Nothing waits")
    owner.say("/edict Write a greeting")
    owner.say("/pause 1")
    asked = buttons(owner.wait_for_decision())
    for typed in ("/decide", "/decide 1"):
        owner.say(typed)
        assert buttons(owner.wait_for_decision()) == asked
    owner.ask("/decide 1 yes", "the option's")
    owner.ask("/decide 5", "no open question 5")
    owner.say("/decide #1 ２")
    until(lambda: edict(store).state is State.CANCELLED)


def test_amend_takes_the_edict_from_a_number_or_a_reply(store, owner):
    receipt = owner.ask("/edict Write a greeting", "#1")
    owner.ask("/amend also in French", "Start with the edict's number")
    owner.say("/amend 1 also  TSV")
    owner.say("/amend 2 copies, please", reply_to=receipt)
    until(lambda: edict(store).instructions == ["also  TSV", "2 copies, please"])


def test_promote_makes_small_talk_an_edict(bot, store, owner):
    bot.script.phases["triage"] = say("Good morning.")
    owner.say("a haiku would be nice")
    bot.telegram.wait_until_confirmed()
    owner.ask("/whoami", "4242")
    bot.work()
    owner.press(owner.wait_for("Good morning."), 1)
    assert edict(store).request == "a haiku would be nice"


@pytest.mark.parametrize("typed", ["/kill 中书省 1", "/kill 1 Zhongshu"])
def test_kill_hands_the_step_to_a_successor(bot, store, owner, typed):
    owner.ask("/edict Write a greeting", "#1")
    bot.work(until=lambda: edict(store).state is State.ZHONGSHU)
    before = edict(store).steps.keys()
    assert buttons(owner.ask("/kill zhongshu", "Which edict")) == ["/kill zhongshu 1"]
    assert "/kill zhongshu 1" in buttons(owner.ask("/kill 1", "Which agent"))
    owner.say(typed)
    until(lambda: edict(store).steps.keys() != before)
    assert [step.agent for step in edict(store).steps.values()] == ["zhongshu"]


def test_an_approved_plan_can_wait_for_the_emperors_tap(bot, store):
    owner = bot.open(court={"confirm_plan": True})
    owner.ask("/edict Write a greeting", "#1")
    bot.work()
    question = owner.wait_for_decision()
    assert "Write hello.txt" in question.text and not bot.model.seen(phase="work")
    owner.press(question, 1)
    until(lambda: not dockets.open_decisions(store))
    bot.work(until=lambda: bot.model.seen(phase="work"))
    assert bot.model.seen(phase="work")


def test_retry_runs_a_delayed_step_now(bot, store):
    owner = bot.open(limits={"retry_delays_s": [600]})
    bot.script.phases["plan"] = error(529)
    owner.ask("/edict Write a greeting", "#1")
    bot.work()
    assert all(step.not_before for step in edict(store).steps.values())
    owner.say("/retry 1")
    until(lambda: not any(step.not_before for step in edict(store).steps.values()))


def test_a_template_becomes_an_edict_with_its_parameters(bot, store):
    owner = bot.open(projects={"shop": {"repo": "/nowhere"}})
    listing = owner.ask("/templates", "Weekly report")
    owner.press(listing, "Email")
    owner.wait_for("to=a colleague")
    owner.ask("/templates emial hello", "Did you mean email")
    owner.ask("/templates email to=Ann", "still needs: purpose")
    owner.ask("/templates review src focsu=speed", "Did you mean focus")
    owner.ask("/templates review src project=shpo", "Did you mean shop")
    owner.ask('/templates Review the {x} in a?b=1  Focus＝"speed, size" project=Shop', "#1")
    assert edict(store).request.startswith("Review this code: the {x} in a?b=1\nConcentrate on speed, size.")
    assert edict(store).project == "shop"


def test_a_broken_template_is_named_and_hides_no_other(bot, store, owner):
    folder = bot.settings.home / "templates"
    folder.mkdir()
    (folder / "bad.toml").write_text("order = no quotes")
    (folder / "tidy.toml").write_text('order = "Tidy the repository"')
    listing = owner.ask("/templates", "bad.toml").text
    assert "tidy" in listing and "weekly" in listing
    owner.ask("/templates bad", "not valid TOML")
    owner.press(owner.ask("/templates tidy", "Tidy the repository"), 1)
    assert edict(store).request == "Tidy the repository"


def test_a_chinese_template_goes_by_its_title(bot, store):
    bot.open(language="zh").say("/templates 周报 搜索上线，周期＝第 12 周")
    assert edict(store).request.startswith("写一份第 12 周的周报")
    assert edict(store).request.endswith("要点：搜索上线")


def test_more_time_cannot_be_given_to_a_message_that_did_not_time_out(owner):
    owner.ask("/wait 7", "That message is already an edict, or is too old")


def test_a_chat_holds_three_debates_and_a_forgotten_recording_is_not_tried(bot, owner):
    for _ in range(3):
        owner.ask("/debate Tea or coffee?", "are debating")
    owner.ask("/debate Rice or noodles?", "3 debates are already under way")
    owner.ask("/transcribe 7", "too old")
