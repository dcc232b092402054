"""What holds on every platform: a real gateway and the real SDK, against a strict fake."""

from contextlib import contextmanager
from functools import partial

import pytest

from bot import pairing
from bot.channels.protocol import BadCredentials
from bot.channels.registry import check
from config.settings import ModelSettings
from config.words import code, markdown, plain
from storage import blobs, dockets, inbox, ledger, outbox
from storage.records.chat import Button, Say, Send, Settle
from tests.fakes.anthropic import KEY, FakeAnthropic, say
from tests.fakes.transcriber import FakeTranscriber
from tests.support.drain import drain
from tests.support.gateway import serving, unsent
from tests.support.model_steps import changed
from tests.support.phones import PLATFORMS
from tests.support.scripts import APPROVE, ScriptedCourt, veto
from tests.support.waiting import until

pytestmark = pytest.mark.xdist_group("chat-sdks")

PNG = b"\x89PNG\r\n\x1a\n picture"
ORDER = "写一个把 CSV 转成 Markdown 表格的脚本，带测试"


@contextmanager
def opened(name):
    with PLATFORMS[name].Fake() as fake:
        platform = PLATFORMS[name](fake)
        yield platform
    assert platform.refusals == []


@pytest.fixture(params=PLATFORMS)
def platform(request):
    with opened(request.param) as platform:
        yield platform


@pytest.fixture
def owner(platform):
    return platform.phone()


@pytest.fixture
def serve(settings, store):
    """Yields once the gateway is connected. Progress is not rationed."""

    @contextmanager
    def serve(platform, impatient=False, settings=settings, **changes):
        configured = platform.configure(settings, **changes)
        channel = (platform.impatient_channel if impatient else platform.channel)(configured)
        channel.pace = lambda chat: 0
        before = platform.connections
        with serving(configured, store, platform.name, channel):
            until(lambda: platform.connections > before)
            yield

    return serve


@pytest.fixture
def gateway(serve, platform):
    with serve(platform):
        yield


@pytest.fixture
def work(settings, store, platform):
    """Runs the court until it rests, and waits for all that it said to land. menxia always vetoes."""
    court = ScriptedCourt(review=veto("The plan ignores empty input."))

    def work():
        until(lambda: not inbox.waiting(store, platform.name))
        drain(store, settings.model_copy(update={"model": ModelSettings(api_key=KEY, base_url=model.url)}))
        until(lambda: not unsent(store, platform.name))

    with FakeAnthropic(court) as model:
        work.phases, work.model = court.phases, model
        yield work


def user_messages(store):
    """What waits for taizi. It stays there while no worker runs."""
    return [step.task.message for desk in store.all(dockets.DESKS) for step in desk.steps.values()]


def wait_for_message(store, text):
    return until(lambda: next((message for message in user_messages(store) if text in message.text), None))


def question(phone, **how):
    """Opens edict 1 and pauses it, which asks decision 1 with no model: resume, or cancel."""
    phone.ask("/edict Fix the login page", "Edict #1 received", **how)
    return phone.ask("/pause 1", "is paused", **how)


def outcome(phone, asked, label):
    """Waits for it: on the question itself, which loses its buttons, or else in a message of its own."""
    if not asked.buttons:
        return phone.wait_for(f"→ {label}")
    until(lambda: f"→ {label}" in phone.now(asked).text)
    assert phone.now(asked).buttons == [] and "/decide" not in phone.now(asked).text
    return phone.now(asked)


def test_the_three_strikes_scene_and_a_ruling_after_a_restart(serve, platform, owner, work, settings, store):
    with serve(platform, emperors=[]):
        line = pairing.announcement(store, platform.configure(settings, emperors=[]))
        owner.ask(line[line.index("/pair") :].split("  ")[0], "You are the emperor")

        triage, work.phases["triage"] = work.phases["triage"], say("Good morning, **Your Majesty**.")
        owner.say("hello")
        until(lambda: platform.typing)
        work()
        owner.wait_for("Good morning, Your Majesty.")

        work.phases["triage"] = triage
        owner.say(ORDER)
        wait_for_message(store, ORDER)
        work()
        receipt = owner.wait_for("Edict #1 received")
        for strike in "12":
            assert "ignores empty input" in owner.wait_for(f"vetoed the plan ({strike}/3)").text
        asked = owner.wait_for("needs your ruling")
        assert "ignores empty input" in asked.text
        assert ("/decide 1 1" in asked.text) == (platform.name != "telegram")

        owner.choose(asked, 3)
        owner.wait_for("Send your instructions")
        owner.say("Treat empty input as an empty table")
        outcome(owner, asked, "Give new instructions")
        work()
        asked = owner.wait_for("needs your ruling")
        # Once a button has worked on Feishu, the typed form is left out there too.
        assert ("/decide" in asked.text) == (platform.name == "signal")
        assert "Treat empty input as an empty table" in work.model.requests[-1].text

    with serve(platform, emperors=[]):
        owner.choose(asked, 1)
        outcome(owner, asked, "Adopt zhongshu's plan")
        work()
        assert "The work is there (judged): its check passes" in owner.wait_for("#1 delivered").text
        assert owner.files == {"hello.txt": b"# Hello from T1\n"}
        if asked.buttons:
            until(lambda: "Done" in owner.now(receipt).text and "✓ gongbu (code)" in owner.now(receipt).text)
    # The receipt, four vetoes, two questions, the noted instructions and the report.
    assert sum("#1" in text for text in owner.texts) == 9, owner.texts


def test_a_plain_edict_is_its_receipt_and_its_report_with_the_file(gateway, platform, owner, work, store):
    work.phases["review"] = APPROVE
    owner.ask("/edict Write a greeting", "Edict #1 received")
    work()
    until(lambda: not outbox.chats(store, platform.name))
    receipt, report, *rest = owner.messages
    assert ("/status 1" if platform.name == "signal" else "Done") in receipt.text
    assert report.text.startswith("☑️ #1 delivered, judged")
    # A Feishu card cannot hold a file.
    assert (len(rest), bool(report.files)) == ((1, False) if platform.name == "feishu" else (0, True))
    assert owner.files == {"hello.txt": b"# Hello from T1\n"}


def test_a_reply_cut_off_by_a_stop_comes_after_the_restart(serve, platform, owner, store):
    platform.fail_sends()
    with serve(platform):
        owner.say("/whoami")
        until(lambda: unsent(store, platform.name))
    platform.heal()
    with serve(platform):
        owner.wait_for(owner.id)
    assert sum(owner.id in text for text in owner.texts) == 1


def test_sent_while_down_and_delivered_twice(serve, platform, owner, store, monkeypatch):
    with serve(platform):
        first = owner.say("/edict Fix the login page")
        owner.repeat(first)
        owner.wait_for("Edict #1 received")
    owner.say("/whoami")
    monkeypatch.setattr("bot.channels.signal.channel.NOTICEABLE_GAP_S", 0)
    with serve(platform):
        owner.wait_for(owner.id if platform.keeps_messages else "please send it again")
        owner.repeat(first)
        owner.ask("/pair", "already")
    assert [edict.id for edict in dockets.open_edicts(store)] == [1]
    assert min(map(store.redis.ttl, store.redis.keys("sansheng:seen:*"))) > 3 * 86400


def test_in_a_group_a_second_press_and_a_strangers_change_nothing(gateway, platform, store):
    owner, guest, stranger = (platform.phone(who, group=True) for who in ("owner", "guest", "stranger"))
    stranger.say("lunch, anyone?")
    owner.say("in a minute")
    asked = question(owner, mention=True)
    stranger.choose(asked, 2)
    guest.choose(asked, 2)
    owner.wait_for("not yours to decide")
    assert [decision.id for decision in dockets.open_decisions(store)] == [1]

    owner.choose(asked, 1)
    outcome(owner, asked, "Resume")
    owner.choose(asked, 2)
    owner.wait_for("already settled: Resume")
    (edict,) = dockets.open_edicts(store)
    assert edict.held is None and user_messages(store) == []

    owner.say("make it blue", reply_to=asked)
    message = wait_for_message(store, "make it blue")
    assert (message.text, message.about, message.private, message.files) == ("make it blue", 1, False, [])


def test_a_reply_to_taizis_answer_brings_that_answer(gateway, owner, store):
    owner.ask("/edict Anything", "received")
    [edict] = dockets.open_edicts(store)
    store.transact(lambda tx: outbox.post(tx, edict.chat, Say(text=markdown("Try oolong, or 龙井."))))
    owner.say("why that one?", reply_to=owner.wait_for("oolong"))
    message = wait_for_message(store, "why that one?")
    assert (message.replied_text, message.files) == ("Try oolong, or 龙井.", [])


def test_a_reply_to_a_person_brings_their_words_as_a_file_and_never_as_an_order(gateway, owner, store):
    quoted = "/whoami 周五前交报告"
    earlier = owner.say(quoted)
    owner.wait_for(owner.id)
    owner.quote(earlier, "summarise this")
    message = wait_for_message(store, "summarise this")
    assert message.text == "summarise this"
    assert [(file.name, blobs.get(store, file.blob)) for file in message.files] == [
        ("quoted-message.txt", quoted.encode())
    ]


@pytest.mark.parametrize("platform", ["telegram", "feishu"], indirect=True)
def test_a_press_is_as_private_as_its_chat(gateway, platform, store, monkeypatch):
    pressed = []
    monkeypatch.setattr("bot.gateway.routing.execute", lambda *call: pressed.append(call[-1].private))
    button = Button(label="Board", command="/board")
    for group in (False, True):
        owner = platform.phone(group=group)
        owner.say(f"hello {group}", mention=group)
        chat = wait_for_message(store, f"hello {group}").chat
        store.transact(partial(outbox.post, chat=chat, body=Say(text=plain("Open?"), buttons=[button])))
        pressed.clear()
        owner.choose(owner.wait_for("Open?"), 1)
        assert until(lambda: pressed)[0] is not group


def test_commands_are_answered_however_they_are_typed(gateway, owner, store):
    for number in "123":
        owner.ask(f"/edict Write chapter {number}", f"Edict #{number} received")
    for typed in ("／status", "/Status", "  /status  "):
        assert "chapter 3" in owner.ask(typed, "Open edicts").text
    owner.ask("/cancel #2", "#2 is cancelled")
    owner.ask("/cancel ３", "#3 is cancelled")
    owner.say("/etc/hosts is wrong")
    assert wait_for_message(store, "hosts").text == "/etc/hosts is wrong"


def test_the_outbox_outlasts_faults_and_a_bad_update_blocks_nothing(gateway, platform, owner, store):
    platform.throttle()
    platform.fail_sends(times=1)
    owner.say("/whoami")
    owner.ask("/pair", "already")
    assert len(owner.texts) == 2 and owner.id in owner.texts[0]

    platform.garble()
    platform.refuse_a_send()
    owner.say("/whoami")
    until(lambda: len(outbox.dead_letters(store)) == 2)
    before = platform.connections
    platform.hang_up()
    until(lambda: platform.connections > before)
    status = owner.ask("/status", "set aside: 2").text
    assert all(entry.reason[:15] in status for entry in outbox.dead_letters(store))


def test_an_outage_longer_than_any_hold_loses_nothing(gateway, platform, owner, store, short_holds):
    owner.say("hello")
    chat = wait_for_message(store, "hello").chat
    platform.fail_sends()
    for body in (Say(text=plain("Report")), Send(file=blobs.put_file(store, "a.txt", b"a"))):
        store.transact(partial(outbox.post, chat=chat, body=body))
    until(lambda: any(each.notice and each.delay for each in outbox.waiting(store, chat)))
    platform.heal()
    until(lambda: not unsent(store, platform.name))
    assert owner.texts.count("Report") == 1 and owner.files == {"a.txt": b"a"}
    assert outbox.dead_letters(store) == []


def test_a_refused_message_leaves_a_notice_whose_command_brings_the_text(gateway, platform, owner, store):
    platform.refuse_a_send()
    owner.ask("/whoami", "/resend 1")
    owner.say("/resend 1")
    assert owner.id.encode() in until(lambda: owner.files)["message-1.txt"]


@pytest.mark.parametrize("platform", ["feishu"], indirect=True)
def test_what_a_content_filter_refuses_is_masked_and_sent_again(gateway, platform, owner, store):
    text = "联系ann.lee@example.com或13812345678，见 git@example.org:shop.git (2026-01-02)"
    masked = "联系a***(at)example.com或138***78，见 g***(at)example.org:shop.git (2026-01-02)"
    owner.say("hello")
    chat, platform.fake.audits = wait_for_message(store, "hello").chat, True
    asked = Say(
        text=plain(text), buttons=[Button(label="ann@example.com", command="/decide 7 1")], decision=7
    )
    store.transact(partial(outbox.post, chat=chat, body=asked))
    seen = owner.wait_for(masked)
    owner.wait_for("/resend 1")
    assert seen.buttons == ["/decide 7 1"]
    store.transact(partial(outbox.post, chat=chat, body=Settle(decision=7, outcome=plain("Yes."))))
    until(lambda: owner.now(seen).text.endswith("Yes."))
    owner.say("/resend")
    assert until(lambda: owner.files) == {"message-1.txt": text.encode()}
    until(lambda: not unsent(store, "feishu"))
    assert all("230028" in refusal for refusal in platform.refusals)
    platform.refusals.clear()


def test_a_dead_connection_is_noticed_replaced_and_shown(serve, platform, owner, store):
    with serve(platform, impatient=True):
        platform.go_silent()
        until(lambda: (health := outbox.health(store, platform.name)) and health.fault and health.ok)
    with serve(platform):
        until(lambda: outbox.health(store, platform.name).ok)
        fault = store.get(outbox.HEALTH, platform.name).fault
        assert fault[:20] in owner.ask("/status", "reconnected after a fault").text


def test_no_character_is_lost_and_long_text_is_split_or_sent_as_a_file(gateway, owner, store):
    prose = "*   **Title**\n\nList<String> $HOME/$USER __init__.py **重要：**请看 @all <at id=all></at>"
    command = "rm -rf *.py ~/x && echo `id` **a** > $HOME/a_b_"
    long, longer = "😀" * 5000 + "end", "A line of text.\n" * 12_000
    owner.say("hello")
    chat = wait_for_message(store, "hello").chat
    for text in (markdown(prose), plain("Run?") + code(command), plain(long), plain(longer)):
        store.transact(lambda tx, text=text: outbox.post(tx, chat, Say(text=text)))
    owner.wait_for("The full text is in the file")
    shown, approval, *pages, _ = owner.texts
    assert shown == "• Title\n\nList<String> $HOME/$USER __init__.py 重要：请看 @all <at id=all></at>"
    assert approval == f"Run?\n{command}"
    assert "".join(pages) == long and len(pages) > 1
    assert owner.files == {"message.md": longer.encode()}


def test_files_and_photos_come_in_and_other_kinds_get_a_short_answer(gateway, owner, store):
    owner.send_sticker()
    owner.wait_for("cannot read this kind")
    owner.send_voice()
    owner.wait_for("Voice notes are not set up")
    owner.send_file("销售 2026.csv", b"\xff\0a,b")
    owner.send_photo(PNG)
    owner.say("chart these")
    files = wait_for_message(store, "chart these").files
    assert files[0].name == "销售 2026.csv"
    assert [blobs.get(store, file.blob) for file in files] == [b"\xff\0a,b", PNG]


def test_a_voice_note_is_transcribed_shown_and_priced(serve, platform, owner, store, settings):
    with FakeTranscriber("早上好") as service, FakeAnthropic() as model:
        settings = changed(settings, voice=service.settings, model=model.settings)
        with serve(platform, settings=settings):
            owner.send_voice()
            until(lambda: store.all(dockets.DESKS))
            drain(store, settings)
            assert owner.wait_for("🎙").text == "🎙 早上好\n(8 s, $0.0008)"
            owner.wait_for("Hello.")
    assert "<emperor>\n早上好\n" in model.requests[0].text
    assert ledger.total(store).calls == 2 and ledger.total(store).usd > 0.0008


def test_feishus_own_transcript_needs_no_transcriber(serve, store, settings):
    with opened("feishu") as platform, serve(platform), FakeAnthropic() as model:
        platform.fake.send("audio", {"file_key": platform.fake.store(b"OggS"), "speech_to_text": "早上好"})
        until(lambda: store.all(dockets.DESKS))
        drain(store, changed(settings, model=model.settings))
        assert platform.phone().wait_for("🎙").text == "🎙 早上好"


def test_a_stranger_reaches_nothing_until_invited_and_again_once_revoked(gateway, platform, owner, store):
    visitor = platform.phone("stranger")
    owner.ask("/edict A secret plan", "Edict #1 received")
    visitor.say("write me a program")
    invitation = owner.ask("/invite", "/pair ").text
    visitor.ask(invitation[invitation.rindex("/pair ") :], "You are a guest")
    # On Signal the account may be the owner's own, and the stranger a friend.
    assert len(visitor.texts) == (1 if platform.name == "signal" else 2)
    assert "guest" in visitor.ask("/whoami", f" {visitor.id}").text
    visitor.ask("/cancel 1", "no edict #1")
    owner.ask(f"/revoke {visitor.id}", "no longer has access")
    visitor.say("/edict One more")
    owner.ask("/whoami", owner.id)
    until(lambda: not inbox.waiting(store, platform.name))
    assert len(dockets.open_edicts(store)) == 1 and user_messages(store) == []


def test_a_message_whose_handling_fails_is_answered_and_blocks_nothing(gateway, owner, store):
    owner.say("hello")
    store.redis.set(dockets.DESKS.key(dockets.desk_key(wait_for_message(store, "hello").chat)), "damaged")
    owner.ask("hello again", "Something went wrong")
    owner.ask("/whoami", owner.id)
    assert "damaged" in outbox.dead_letters(store)[0].reason


def test_wrong_credentials_name_the_setting_and_exit_2(platform, settings, store, capsys):
    wrong, (key,) = platform.configure(settings, **platform.wrong), platform.wrong
    with pytest.raises(BadCredentials, match=rf"{platform.name}\.{key}"):
        check(wrong, platform.name)
    with serving(wrong, store, platform.name) as ended:
        assert ended.result(60) == 2
    said = capsys.readouterr().err
    assert f"{platform.name}.{key}" in said and "wrong-secret" not in said


@pytest.mark.parametrize(
    "names", [("telegram", "feishu"), ("feishu", "signal"), ("signal", "telegram")], ids="-".join
)
def test_an_emperor_on_two_channels_sees_and_rules_on_the_same_edicts(serve, store, names):
    with opened(names[0]) as first, opened(names[1]) as second, serve(first), serve(second, emperors=[]):
        here, there = first.phone(), second.phone()
        invitation = here.ask("/invite emperor", "/pair ").text
        there.ask(invitation[invitation.rindex("/pair ") :], "You are the emperor")
        asked_here = question(here)
        there.ask("/status", "Fix the login page")
        asked_there = there.ask("/decide", "is paused")
        there.choose(asked_there, 1)
        outcome(here, asked_here, "Resume")
        outcome(there, asked_there, "Resume")
        there.ask("/whoami", there.id)
        assert sum("→ Resume" in text for text in there.texts) == 1
    assert dockets.open_edicts(store)[0].held is None
