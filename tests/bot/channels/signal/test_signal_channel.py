import os
import time
from contextlib import ExitStack

import pytest

from bot.channels.protocol import BadCredentials, Refused, TooLarge, Unavailable
from config.settings import SignalSettings
from config.words import plain
from storage.records.chat import Chat
from tests.fakes.proxy import proxy_to
from tests.fakes.signal import ACCOUNT, GROUP, OWNER, STRANGER, FakeSignal
from tests.support.bare_channel import bare
from tests.support.waiting import until

CHAT = Chat(channel="signal", id=OWNER.uuid)


@pytest.fixture
def fake():
    with FakeSignal() as fake:
        yield fake


@pytest.fixture
def start(fake, tmp_path):
    # Imported here, so that collecting the tests does not pay for the SDK.
    from bot.channels.signal.channel import SignalChannel

    def start(quiet_s=60, **changes):
        channel = SignalChannel(SignalSettings(**fake.settings | changes), tmp_path, quiet_s)
        return stack.enter_context(bare(channel))

    with ExitStack() as stack:
        yield start


@pytest.fixture
def bot(fake, start):
    bot = start()
    bot.listen()
    return bot


def everything_received(fake, bot):
    fake.say("the end")
    until(lambda: bot.received and bot.received[-1].text == "the end")
    return bot.received[:-1]


def test_the_uuid_is_the_identity_and_a_number_is_an_alias_however_it_is_spelt(fake, start):
    bot = start(emperors=["+1 (555) 000-0101", 15550000101, "+15550000199"], guests=[STRANGER.uuid.upper()])
    bot.listen()
    fake.say("hello")
    fake.say("hello", STRANGER)
    assert [
        (inbound.sender, inbound.aliases) for inbound in (bot.wait_for_message(1), bot.wait_for_message(2))
    ] == [
        (OWNER.uuid, [OWNER.number, "+1 (555) 000-0101", "15550000101"]),
        (STRANGER.uuid, [STRANGER.uuid.upper()]),
    ]


def test_a_group_id_with_capitals_and_signs_is_answered_as_it_is(fake, bot):
    fake.say("hello", group=GROUP, mention=True)
    bot.say(bot.wait_for_message().chat, plain("Hello"))
    assert [sent.to for sent in fake.sent] == [GROUP]


def test_mentions_are_found_by_their_utf16_offsets(fake, bot):
    friend = {"name": "Friend", "uuid": STRANGER.uuid, "start": 3, "length": 1}
    us = {"number": ACCOUNT.number, "uuid": ACCOUNT.uuid, "start": 5, "length": 1}
    fake.say("😀 \ufffc \ufffc go", group=GROUP, mentions=[friend, us])
    fake.say("😀 \ufffc lunch?", group=GROUP, mentions=[friend])
    assert (bot.wait_for_message(1).text, bot.wait_for_message(1).addressed) == ("😀 @Friend go", True)
    assert not bot.wait_for_message(2).addressed


def test_of_what_the_account_writes_only_a_note_to_self_is_for_the_bot(fake, bot):
    fake.echo = True
    fake.say_from_phone("/status")
    bot.say(bot.wait_for_message().chat, plain("/cancel 1"))
    bot.say(CHAT, plain("to another emperor"))
    fake.say_from_phone("see you at six", to=STRANGER)
    fake.say_from_phone("/status", to=OWNER)
    fake.say_from_phone("/status", group=GROUP)
    fake.say("our own message, come back", ACCOUNT)
    assert [(each.sender, each.text) for each in everything_received(fake, bot)] == [
        (ACCOUNT.uuid, "/status")
    ]
    assert fake.sent[0].to == ACCOUNT.uuid


def test_an_unpaired_sender_may_be_answered_only_in_note_to_self(fake, bot):
    fake.say_from_phone("/pair TYPO")
    fake.say("/pair TYPO", STRANGER)
    assert [each.discreet for each in everything_received(fake, bot)] == [False, True]


def test_only_a_numeral_is_a_press(fake, bot):
    [id] = bot.say(CHAT, plain("Go on?"))
    fake.react(fake.sent[0], "👍")
    fake.react(fake.sent[0], "1️⃣", remove=True)
    fake.react(fake.sent[0], "2️⃣")
    assert [(each.kind, each.text, each.reply_to) for each in everything_received(fake, bot)] == [
        ("press", "2", id)
    ]


def test_an_edit_is_no_new_message(fake, bot):
    fake.edit(fake.say("/edict one"), "/edict two")
    assert [each.kind for each in everything_received(fake, bot)] == ["message", "edit"]


def test_housekeeping_is_neither_received_nor_a_dead_letter(fake, bot):
    fake.receipt()
    fake.say(None, expiresInSeconds=3600)
    fake.say(None, group=GROUP)
    fake.say(None, remoteDelete={"timestamp": 1})
    assert (everything_received(fake, bot), bot.dead_letters) == ([], [])


def test_a_voice_note_is_told_from_an_audio_file(fake, bot):
    fake.say(None, files=[(None, "audio/aac", b"voice")])
    fake.say(None, files=[("talk.mp3", "audio/mpeg", b"talk"), (None, "image/jpeg", b"photo")])
    (note,), (talk, photo) = (bot.wait_for_message(number).attachments for number in (1, 2))
    assert note.voice and not talk.voice
    assert (talk.name, photo.name, fake.downloads) == ("talk.mp3", "attachment-2.jpg", [])
    assert bot.run(bot.channel.download(photo, 5)) == b"photo"
    with pytest.raises(TooLarge):
        bot.run(bot.channel.download(photo, 4))


def test_a_file_keeps_its_name(fake, bot):
    bot.run(bot.channel.send_file(CHAT, "报告; v2.csv", b"a,b", "key"))
    assert fake.sent[0].files == {"报告_ v2.csv": b"a,b"}


def test_typing_is_shown(fake, bot):
    bot.run(bot.channel.typing(CHAT, "cause"))
    assert fake.typing == [OWNER.uuid]


def test_a_malformed_frame_is_set_aside_and_the_socket_stays(fake, bot):
    for frame in ("{", "[]", '{"error": "boom"}', '{"envelope": {"timestamp": 1, "dataMessage": "private"}}'):
        fake.push(frame)
    assert (everything_received(fake, bot), len(bot.dead_letters), fake.connections) == ([], 4, 1)
    assert bot.dead_letters[-1][1] == "malformed update (envelope.dataMessage)"


def test_a_clean_close_is_noticed(fake, start):
    listening = start().listen()
    fake.drop_sockets(1000)
    assert isinstance(listening.exception(60), Unavailable)


def test_a_socket_that_is_dead_but_open_is_noticed(fake, start):
    listening = start(quiet_s=0.2).listen()
    fake.freeze_sockets()
    assert "silent" in str(listening.exception(60))


def test_the_emperor_is_told_of_a_gap_even_across_a_restart(fake, start, tmp_path):
    first = start()
    listening = first.listen()
    fake.drop_sockets()
    listening.exception(60)
    os.utime(tmp_path / "signal-attached", (0, time.time() - 2 * 3600))
    second = start()
    second.listen()
    assert first.notices == []
    [notice] = second.notices
    assert second.words.duration(2 * 3600) in notice


@pytest.mark.parametrize(
    ("status", "error", "remedy"),
    [
        (429, "Failed to send message due to rate limiting", Unavailable),
        (400, "Failed to send message: java.net.UnknownHostException", Unavailable),
        (400, "Failed to send message: Unregistered user", Refused),
        (400, "The user a11ce000 is not registered.", Refused),
        (400, "User 15550000100 is not registered.", BadCredentials),
        (400, "Specified account does not exist", BadCredentials),
    ],
)
def test_a_refusal_is_classed_by_its_remedy_and_keeps_its_words(fake, bot, status, error, remedy):
    fake.fail(status, error)
    with pytest.raises(remedy, match=error):
        bot.say(CHAT, plain("Done"))


def test_a_refusal_with_no_reason_may_pass_however_often_it_comes(fake, bot):
    fake.fail(400, "Failed to send message", times=10)
    for _ in range(10):
        with pytest.raises(Unavailable):
            bot.say(CHAT, plain("Done"))


def test_a_failure_inside_a_success_is_a_failure(fake, bot):
    fake.unregistered.add(OWNER.uuid)
    with pytest.raises(Refused, match="UNREGISTERED"):
        bot.say(CHAT, plain("Done"))


def test_the_proxy_carries_sends_and_the_socket(fake, start, closed_port):
    with proxy_to(fake.port) as (address, requests):
        bot = start(base_url=f"http://{closed_port}", proxy=address)
        bot.listen()
        bot.say(CHAT, plain("Done"))
    assert f"CONNECT {closed_port} HTTP/1.1" in requests
    assert [sent.text for sent in fake.sent] == ["Done"]


def check(bot):
    return bot.run(bot.channel.check())


@pytest.mark.parametrize("answer", [(501, {"error": "no"}), (200, {}), (200, True)])
def test_a_bridge_that_lists_no_accounts_is_still_used(fake, start, answer):
    fake.accounts = answer
    bot = start()
    bot.listen()
    fake.say("hello")
    assert bot.wait_for_message().text == "hello"


def test_the_check_accepts_a_number_as_people_write_it(start):
    assert check(start(number="+1 555-000-0100")) == "+15550000100, on signal-cli-rest-api 0.101.0"


@pytest.mark.parametrize(
    ("attribute", "value", "named"),
    [
        ("mode", "normal", "normal mode.*MODE=json-rpc"),
        ("mode", "native", "native mode"),
        ("mode", "daemon", "signal-cli's own daemon"),
        ("version", "0.94", "0.101.0 or later"),
        ("account", OWNER, r"signal\.number"),
    ],
)
def test_the_wrong_bridge_is_named(fake, start, attribute, value, named):
    bot = start()
    setattr(fake, attribute, value)
    with pytest.raises(BadCredentials, match=named):
        check(bot)
    with pytest.raises(BadCredentials, match=named):
        bot.listen()


def test_an_address_that_is_no_bridge_is_named(fake, start, closed_port):
    with pytest.raises(BadCredentials, match="not signal-cli-rest-api"):
        check(start(base_url=fake.url + "/elsewhere"))
    with pytest.raises(Unavailable, match=r"signal\.base_url"):
        check(start(base_url=f"http://{closed_port}"))
