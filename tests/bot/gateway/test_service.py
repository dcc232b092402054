import math
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

from bot.channels import registry
from bot.channels.protocol import BadCredentials
from bot.channels.telegram.channel import TelegramChannel
from bot.gateway.serve import serve as serve_process
from config.settings import RedisSettings, TelegramSettings
from storage import outbox
from storage.connection import connect
from storage.server import Server
from tests.support.gateway import on_telegram, serving
from tests.support.waiting import until

PROGRAM = (
    "from bot.gateway.serve import serve; from config.loading import load_settings;"
    "raise SystemExit(serve(load_settings(), 'telegram'))"
)


@contextmanager
def process(settings, telegram):
    places = {
        "SANSHENG_HOME": str(settings.home),
        "SANSHENG_REDIS__URL": settings.redis.url.get_secret_value(),
    }
    command = [sys.executable, "-c", PROGRAM]
    with subprocess.Popen(command, env=telegram.env() | places, stderr=subprocess.PIPE, text=True) as child:
        try:
            yield child
        finally:
            child.kill()


def test_a_second_gateway_waits_and_takes_over_when_the_first_is_killed(settings, store, telegram, owner):
    with process(settings, telegram) as first:
        telegram.wait_until_polling()
        with process(settings, telegram) as second:
            assert "Another process" in second.stderr.readline()
            assert len(telegram.called("getMe")) == 1
            first.kill()
            owner.ask("/whoami", "4242")
            second.send_signal(signal.SIGTERM)
            assert second.wait(60) == 0
    assert outbox.health(store, "telegram") is None


@pytest.mark.parametrize(
    ("wrong", "named"),
    [
        ({"token": "1:wrong-token"}, "telegram.token"),
        ({"token": "口令"}, "telegram.token"),
        ({"proxy": "nonsense"}, "telegram.proxy"),
    ],
)
def test_wrong_credentials_name_the_setting(settings, telegram, capsys, wrong, named):
    section = TelegramSettings(**{"token": telegram.token, "base_url": telegram.url} | wrong)
    settings = settings.model_copy(update={"telegram": section})
    assert serve_process(settings, "telegram") == 2
    said = capsys.readouterr().err
    assert named in said and "wrong-token" not in said
    with pytest.raises(BadCredentials, match=named):
        registry.check(settings, "telegram")


def test_good_credentials_give_the_bots_name(settings, telegram):
    assert registry.check(on_telegram(settings, telegram), "telegram") == "@sansheng_bot"


def test_the_command_menu_is_set(gateway, telegram):
    assert {"status", "cancel"} <= {each["command"] for each in telegram.wait(lambda: telegram.commands)}


def test_a_dead_connection_is_noticed_replaced_and_shown(serve, settings, store, telegram, owner):
    telegram.stall("getUpdates")
    with serve(TelegramChannel(on_telegram(settings, telegram).telegram, silence_s=0.3)):
        owner.ask("/whoami", "4242")
        assert "went silent" in outbox.health(store, "telegram").fault


@pytest.mark.parametrize(
    ("description", "cause"),
    [("terminated by other getUpdates request", "another program"), ("webhook is active", "deleteWebhook")],
)
def test_a_conflict_is_named_and_backed_off_from(serve, store, telegram, description, cause):
    fault = telegram.fail("getUpdates", 409, f"Conflict: {description}", times=math.inf)
    with serve():
        health = until(lambda: outbox.health(store, "telegram"))
    assert not health.ok and cause in health.fault and fault.hits <= 2


def test_an_error_that_holds_the_token_is_redacted(serve, store, telegram, caplog):
    telegram.fail("getUpdates", 502, f"no route for /bot{telegram.token}/getUpdates", times=math.inf)
    with serve():
        health = until(lambda: outbox.health(store, "telegram"))
    assert "no route" in health.fault and telegram.token not in health.fault + caplog.text


def test_nothing_is_confirmed_or_lost_while_the_store_is_away(settings, telegram, owner, caplog):
    settings = on_telegram(settings, telegram).model_copy(update={"redis": RedisSettings()})
    with serving(settings, connect(settings, patience_s=0), "telegram"):
        with Server(settings.home).in_use():
            owner.ask("/whoami", "4242")
            until(lambda: not outbox.backlog(connect(settings), "telegram"))
        caplog.clear()
        owner.say("/pair")
        until(lambda: "Waiting for the store" in caplog.text)
        assert len(telegram.updates) == 1
        with Server(settings.home).in_use():
            owner.wait_for("already")
