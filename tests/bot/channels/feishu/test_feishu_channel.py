import os
from contextlib import ExitStack

import pytest

from bot.channels import registry
from bot.channels.protocol import (
    BadCredentials,
    ContentRefused,
    MarkupRefused,
    Page,
    Refused,
    TooLarge,
    Unavailable,
)
from bot.channels.segments import Segment
from bot.commands.dispatch import parse
from config.settings import FeishuSettings, Settings
from config.words import markdown, plain
from storage.records.chat import Button, Chat
from tests.fakes.feishu import BOT, GROUP, OWNER, FakeFeishu
from tests.fakes.proxy import proxy_to
from tests.support.bare_channel import bare
from tests.support.waiting import until

pytestmark = pytest.mark.xdist_group("chat-sdks")

CHAT = Chat(channel="feishu", id=GROUP)
PNG = b"\x89PNG\r\n\x1a\n picture"
APPROVE = [Button(label="Approve", command="/decide 1 1")]


@pytest.fixture
def fake():
    with FakeFeishu() as fake:
        yield fake


@pytest.fixture
def start(fake, tmp_path):
    def start(**changes):
        settings = Settings(home=tmp_path, feishu=FeishuSettings(**fake.settings | changes))
        return stack.enter_context(bare(registry.create(settings, "feishu")))

    with ExitStack() as stack:
        yield start


@pytest.fixture
def bot(start):
    bot = start()
    bot.listen()
    return bot


def test_an_event_is_acknowledged_only_once_it_is_stored(fake, bot):
    bot.store_is_up.clear()
    fake.say("hello")
    bot.wait_for_message()
    assert fake.unacknowledged
    bot.store_is_up.set()
    until(lambda: not fake.unacknowledged)


def test_an_event_in_fragments_is_put_together(fake, bot):
    fake.say("长" * 20_000)
    assert bot.wait_for_message().text == "长" * 20_000


def test_a_command_after_a_mention_is_a_command(fake, bot):
    fake.say("/status", group=GROUP, mention=True)
    assert bot.wait_for_message().addressed and parse(bot.wait_for_message().text).name == "status"


def test_the_bots_mention_goes_and_other_mentions_get_their_names(fake, bot):
    others = [{"key": f"@_user_{n}", "id": {"open_id": f"ou_{n}"}, "name": f"N{n}"} for n in (2, 10)]
    ours = {"key": "@_user_1", "id": {"open_id": BOT}, "name": "Sansheng"}
    fake.send("text", {"text": "@_user_1 ask @_user_10 and @_user_2"}, group=GROUP, mentions=[ours, *others])
    fake.send("text", {"text": "@_user_2 @_all lunch?"}, group=GROUP, mentions=others)
    assert (bot.wait_for_message(1).text, bot.wait_for_message(1).addressed) == ("ask @N10 and @N2", True)
    assert not bot.wait_for_message(2).addressed


@pytest.mark.parametrize("wrapped", [False, True], ids=["bare", "in a locale"])
def test_a_post_keeps_its_screenshot_and_its_code_block(fake, bot, wrapped):
    lines = [
        [{"tag": "text", "text": "fix "}, {"tag": "a", "text": "this", "href": "https://example.com/x"}],
        [{"tag": "img", "image_key": fake.store(PNG, "img")}],
        [{"tag": "code_block", "language": "PYTHON", "text": "if a:\n    b()\n"}],
    ]
    post = {"title": "Bug", "content": lines}
    fake.send("post", {"zh_cn": post} if wrapped else post)
    inbound = bot.wait_for_message()
    assert inbound.text == "Bug\nfix [this](https://example.com/x)\n\n```python\nif a:\n    b()\n```"
    assert [bot.run(bot.channel.download(each, 1000)) for each in inbound.attachments] == [PNG]


def test_half_an_emoji_does_not_cost_the_message(fake, bot):
    fake.say("cut \ud83d")
    assert bot.wait_for_message().text == "cut \ufffd"


def test_other_bots_and_other_events_are_acknowledged_and_ignored(fake, bot):
    fake.event("im.message.message_read_v1", {})
    fake.event("im.message.receive_v1", {"sender": {"sender_type": "bot"}, "message": {}})
    until(lambda: len(fake.acks) == 2)
    assert (bot.received, bot.dead_letters, fake.unacknowledged) == ([], [], {})


def test_a_json_file_is_not_mistaken_for_an_answer_of_the_api(fake, bot):
    fake.send_file("data.json", b'{"code": 500}')
    [attachment] = bot.wait_for_message().attachments
    assert bot.run(bot.channel.download(attachment, 100)) == b'{"code": 500}'
    with pytest.raises(TooLarge):
        bot.run(bot.channel.download(attachment, 5))


def test_an_order_in_a_thread_is_answered_there(fake, bot):
    root = fake.say("start", group=GROUP, mention=True, thread=True)
    fake.say("more", group=GROUP, mention=True, thread=root)
    chat = bot.wait_for_message(1).chat
    assert bot.wait_for_message(2).chat == chat
    bot.say(chat, plain("Go on?"), buttons=APPROVE)
    bot.run(bot.channel.send_file(chat, "a.txt", b"text", "file"))
    assert [sent.thread for sent in fake.sent] == [root, root]


def test_a_reply_chain_is_no_thread(fake, bot):
    fake.say("and this", reply_to="om_earlier")
    assert (bot.wait_for_message().chat.thread, bot.wait_for_message().reply_to) == (None, "om_earlier")


def test_the_answer_goes_to_the_chat_when_its_thread_was_withdrawn(fake, bot):
    bot.say(Chat(channel="feishu", id=GROUP, thread="om_gone"), plain("Done"))
    assert [(sent.chat, sent.thread) for sent in fake.sent] == [(GROUP, None)]


def test_a_strangers_press_gets_a_toast(fake, bot):
    bot.say(CHAT, plain("Go on?"), buttons=APPROVE)
    bot.lets_in = False
    press = fake.press(fake.sent[0], {"command": "/decide 1 1"}, OWNER)
    assert until(lambda: fake.acks.get(press))["data"]["toast"]["type"] == "error"


def test_a_repeated_send_shows_once(fake, bot):
    assert bot.say(CHAT, plain("Done"), key="same") == bot.say(CHAT, plain("Done"), key="same")
    assert len(fake.sent) == 1


def test_a_card_is_updated_in_place_past_the_limit_on_editing_text(fake, bot):
    [id] = bot.say(CHAT, plain("Go on?"), buttons=APPROVE)
    for step in range(25):
        bot.run(bot.channel.edit(CHAT, id, Page([Segment(f"step {step}")])))
    assert [(sent.text, sent.view.buttons) for sent in fake.sent] == [("step 24", [])]


def test_six_tables_and_over_30_kb_arrive(fake, bot):
    tables = "".join(f"| 表{n} | b |\n|---|---|\n| 1 | 2 |\n\n" for n in range(6))
    bot.say(CHAT, markdown(tables + "字" * 12_000), buttons=APPROVE)
    shown = "".join(sent.text for sent in fake.sent)
    assert (shown.count("表"), shown.count("字")) == (6, 12_000)


def test_a_picture_goes_as_an_image_unless_feishu_cannot_read_it(fake, bot):
    bot.run(bot.channel.send_file(CHAT, "chart.png", PNG, "a"))
    bot.run(bot.channel.send_file(CHAT, "图 1.png", b"no picture", "b"))
    bot.run(bot.channel.send_file(CHAT, "chart.png", PNG, "c", original=True))
    expected = [{"image": PNG}, {"图 1.png": b"no picture"}, {"chart.png": PNG}]
    assert [sent.files for sent in fake.sent] == expected


def test_a_revoked_token_is_replaced_without_a_failed_send(fake, bot):
    fake.expire_tokens()
    bot.run(bot.channel.send_file(CHAT, "a.txt", b"text", "a"))
    bot.say(CHAT, plain("Done"))
    assert fake.sent[0].files == {"a.txt": b"text"}
    assert sum("tenant_access_token" in call for call in fake.calls) == 2


@pytest.mark.parametrize(
    ("code", "status", "remedy"),
    [
        (230020, 400, Unavailable),
        (99991400, 400, Unavailable),
        (99991403, 400, Unavailable),
        (2200, 500, Unavailable),
        (230099, 400, MarkupRefused),
        (230002, 400, Refused),
        (230013, 400, Refused),
        (230028, 400, ContentRefused),
        (230006, 400, BadCredentials),
    ],
)
def test_an_error_is_classed_by_its_remedy(fake, bot, code, status, remedy):
    fake.fail(code, status=status)
    with pytest.raises(remedy, match=str(code)) as raised:
        bot.say(CHAT, plain("Done"))
    assert type(raised.value) is remedy


def test_a_card_that_a_click_has_locked_is_worth_another_try(fake, bot):
    [id] = bot.say(CHAT, plain("Go on?"), buttons=APPROVE)
    fake.fail(230099, msg="ErrCode: 11310; ErrMsg: card action is lock", method="PATCH", path=id)
    with pytest.raises(Unavailable):
        bot.run(bot.channel.edit(CHAT, id, Page([Segment("Approved")])))


@pytest.mark.parametrize("path", ["/messages", "/files"])
@pytest.mark.parametrize(
    ("status", "body", "remedy"),
    [
        (404, "404 page not found", Refused),
        (413, "<html>", Refused),
        (400, '{"code": 230002}', Refused),
        (429, "", Unavailable),
        (502, "<html>", Unavailable),
    ],
)
def test_an_answer_that_is_not_labelled_json_is_classed_too(fake, bot, path, status, body, remedy):
    fake.answer(status, body, path=path, headers={})
    with pytest.raises(remedy):
        bot.run(bot.channel.send_file(CHAT, "a.txt", b"text", "a"))


@pytest.mark.parametrize("body", ['"Gateway Timeout"', "[]", "504", "null", "<html>"])
def test_an_answer_that_is_labelled_json_and_is_no_object_may_pass(fake, bot, body):
    fake.answer(504, body)
    with pytest.raises(Unavailable):
        bot.run(bot.channel.send_file(CHAT, "a.txt", b"text", "a"))


def test_a_stray_404_while_connecting_is_no_fault_of_the_credentials(fake, start):
    fake.answer(404, "<html>", path="/endpoint", headers={})
    with pytest.raises(Unavailable, match="404"):
        check(start())


def test_a_pong_with_part_of_a_configuration_does_not_stop_the_heartbeat(fake, start):
    fake.ping_interval, fake.pong = 0.4, b'{"ReconnectCount": -1}'
    start().listen()
    until(lambda: fake.pings > 2)


def test_a_quoted_message_has_its_mentions_named_and_a_quoted_file_is_refused(fake, bot):
    friend = [{"key": "@_user_1", "id": {"open_id": "ou_friend"}, "name": "Li"}]
    fake.say("this", reply_to=fake.send("text", {"text": "ask @_user_1"}, mentions=friend))
    fake.say("this", reply_to=fake.send_file("a.txt", b"a"))
    assert bot.run(bot.channel.download(*bot.wait_for_message(2).quoted, 100)) == b"ask @Li"
    with pytest.raises(Refused, match="only text"):
        bot.run(bot.channel.download(*bot.wait_for_message(4).quoted, 100))


def test_a_rate_limit_says_how_long_to_wait(fake, bot):
    fake.rate_limit(7)
    with pytest.raises(Unavailable) as raised:
        bot.say(CHAT, plain("Done"))
    assert raised.value.retry_after == 7


def test_the_typing_sign_is_one_reaction_that_the_answer_removes(fake, bot):
    id = fake.say("hello")
    chat = bot.wait_for_message().chat
    for _ in range(3):
        bot.run(bot.channel.typing(chat, id))
    assert list(until(lambda: fake.reactions).values()) == [(id, "Typing")]
    bot.say(chat, plain("Hello"))
    until(lambda: not fake.reactions)
    assert sum("reactions" in call for call in fake.calls) == 2


def test_reconnecting_makes_no_metered_call(fake, start):
    bot = start()
    listening = bot.listen()
    calls = list(fake.calls)
    fake.drop_sockets()
    assert isinstance(listening.exception(60), Unavailable)
    fake.say("sent while away")
    bot.listen()
    assert bot.wait_for_message().text == "sent while away"
    assert fake.calls == calls


def test_the_proxy_carries_the_api_and_the_long_connection(fake, start, tmp_path):
    with proxy_to(fake.port) as (address, requests):
        settings = Settings(home=tmp_path, feishu=FeishuSettings(**fake.settings, proxy=address))
        with bare(registry.create(settings, "feishu")) as bot:
            bot.listen()
            bot.say(CHAT, plain("Done"))
    assert [line.split()[0] for line in requests] == ["POST", "GET", "POST", "CONNECT", "POST"]
    assert "https_proxy" not in os.environ


def check(bot):
    return bot.run(bot.channel.check())


def test_the_check_names_the_bot(start):
    assert check(start()) == "Sansheng"


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"app_secret": "wrong"}, "feishu.app_secret"),
        ({"app_id": "cli_of_lark"}, "open.larksuite.com"),
        ({"base_url": "http://{}/open-apis"}, "feishu.base_url"),
        ({"proxy": "socks5://{}"}, "feishu.proxy"),
    ],
)
def test_a_wrong_setting_is_named(start, closed_port, change, named):
    with pytest.raises(BadCredentials, match=named):
        check(start(**{key: value.format(closed_port) for key, value in change.items()}))


def test_an_address_that_does_not_answer_is_named(start, closed_port):
    with pytest.raises(Unavailable, match=r"feishu\.base_url"):
        check(start(base_url=f"http://{closed_port}"))


def test_the_check_finds_the_console_steps_that_were_missed(fake, start):
    fake.callbacks["subscribed_callbacks"] = []
    fake.scopes.remove("im:resource")
    with pytest.raises(BadCredentials, match=r"im:resource.*200340.*card\.action\.trigger"):
        check(start())
    fake.bot_enabled = False
    with pytest.raises(BadCredentials, match="Bot feature"):
        check(start())


def test_the_check_says_when_it_cannot_see_the_callbacks(fake, start):
    fake.scopes.remove("application:application:self_manage")
    assert "200340" in check(start())
