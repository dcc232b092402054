import math
from contextlib import ExitStack
from urllib.parse import urlsplit

import pytest

from bot.channels import registry
from bot.channels.protocol import BadCredentials
from bot.gateway.serve import serve as serve_process
from config.settings import RedisSettings, TelegramSettings
from storage import outbox
from storage.connection import connect
from storage.server import Server
from tests.fakes.proxy import proxy_to
from tests.fakes.telegram import OWNER
from tests.support.gateway import on_telegram, serving
from tests.support.process import Bot
from tests.support.waiting import until


def test_one_channels_failure_stops_no_other_and_a_second_gateway_takes_over_after_a_kill(
    serve, settings, store, telegram, owner, capsys
):
    redis = {"url": settings.redis.url.get_secret_value()}
    wrong = {"number": "+15550000100", "base_url": telegram.url, "proxy": "nonsense"}
    with Bot(settings.home, env=telegram.env(), redis=redis, signal=wrong).start() as bot:
        bot.expect("signal.proxy")
        assert "Signal: not running" in owner.ask("/status", "Telegram: connected").text
        with serve():
            until(lambda: "Another process" in capsys.readouterr().err)
            assert len(telegram.called("getMe")) == 1
            bot.kill()
            owner.ask("/whoami", "4242")
    assert outbox.health(store, "telegram") is None


@pytest.mark.parametrize(
    ("wrong", "named"),
    [
        ({"token": "口令"}, "telegram.token"),
        ({"proxy": "nonsense"}, "telegram.proxy"),
    ],
)
def test_wrong_credentials_name_the_setting(settings, telegram, capsys, wrong, named):
    section = TelegramSettings(**{"token": telegram.token, "base_url": telegram.url} | wrong)
    settings = settings.model_copy(update={"telegram": section})
    assert serve_process(settings, "telegram") == 2
    said = capsys.readouterr().err
    assert named in said
    with pytest.raises(BadCredentials, match=named):
        registry.check(settings, "telegram")


def test_good_credentials_give_the_bots_name(settings, telegram):
    assert registry.check(on_telegram(settings, telegram), "telegram") == "@sansheng_bot"


def test_the_proxy_carries_polls_and_sends(settings, store, telegram, owner):
    with proxy_to(urlsplit(telegram.url).port) as (address, requests):
        section = TelegramSettings(
            token=telegram.token, base_url=telegram.url, emperors=[OWNER], proxy=address
        )
        with serving(settings.model_copy(update={"telegram": section}), store, "telegram"):
            owner.ask("/whoami", "4242")
    assert len(requests) >= 2 and all(f" {telegram.url}/bot" in line for line in requests)


def test_the_command_menu_is_set(gateway, telegram):
    assert {"status", "cancel"} <= {each["command"] for each in telegram.wait(lambda: telegram.commands)}


@pytest.mark.parametrize(
    ("description", "cause"),
    [("terminated by other getUpdates request", "another program"), ("webhook is active", "deleteWebhook")],
)
def test_case_28_a_conflict_is_named_and_backed_off_from(serve, store, telegram, description, cause):
    fault = telegram.fail("getUpdates", 409, f"Conflict: {description}", times=math.inf)
    with serve():
        health = until(lambda: outbox.health(store, "telegram"))
    assert not health.ok and cause in health.fault and fault.hits <= 2


def test_case_21_an_error_that_holds_the_token_is_redacted(serve, store, telegram, caplog):
    telegram.fail("getUpdates", 502, f"no route for /bot{telegram.token}/getUpdates", times=math.inf)
    with serve():
        health = until(lambda: outbox.health(store, "telegram"))
    assert "no route" in health.fault and telegram.token not in health.fault + caplog.text


def test_nothing_is_confirmed_or_lost_while_the_store_is_away(settings, telegram, owner, caplog):
    settings = on_telegram(settings, telegram).model_copy(update={"redis": RedisSettings()})
    with ExitStack() as gateway:
        with Server(settings.home).in_use():
            gateway.enter_context(serving(settings, connect(settings, patience_s=0), "telegram"))
            owner.ask("/whoami", "4242")
            until(lambda: not outbox.backlog(connect(settings), "telegram"))
        caplog.clear()
        owner.say("/pair")
        until(lambda: "Waiting for the store" in caplog.text)
        assert len(telegram.updates) == 1
        with Server(settings.home).in_use():
            owner.wait_for("already")
