import math
import threading
from contextlib import ExitStack
from urllib.parse import urlsplit

import pytest

from bot.channels import registry
from bot.channels.protocol import BadCredentials
from bot.gateway.serve import serve as serve_process
from bot.supervisor import pool
from config.settings import RedisSettings, TelegramSettings
from storage import outbox
from storage.connection import connect
from storage.server import Server
from tests.fakes.anthropic import FakeAnthropic, say
from tests.fakes.proxy import proxy_to
from tests.fakes.telegram import OWNER
from tests.support.gateway import on_telegram, serving, unsent
from tests.support.process import Bot
from tests.support.waiting import until


@pytest.fixture
def silent_model():
    """It answers no call until the test is over."""
    gate = threading.Event()
    with FakeAnthropic(lambda request: say("Late.").held(gate)) as model:
        yield model
        gate.set()


def test_commands_get_past_busy_workers_a_failed_channel_and_a_killed_gateway(
    serve, settings, store, telegram, owner, silent_model, capsys
):
    config = {
        "redis": {"url": settings.redis.url.get_secret_value()},
        "signal": {"number": "+15550000100", "base_url": telegram.url, "proxy": "nonsense"},
        "model": {"api_key": silent_model.key, "base_url": silent_model.url},
        "limits": {"clerks": 1},
    }
    planners = 1 + pool.BESIDES_CLERKS + pool.RESERVED["zhongshu"]
    with Bot(settings.home, env=telegram.env(), **config).start() as bot:
        bot.expect("signal.proxy")
        for number in range(planners + 1):
            owner.say(f"/edict Write chapter {number}")
        bot.until(lambda: len(silent_model.seen(phase="plan")) == planners)
        assert "Signal: not running" in owner.ask("/status", "Telegram: connected").text
        (waiting,) = set(range(1, planners + 2)) - {request.edict for request in silent_model.requests}
        owner.ask(f"/cancel {waiting}", f"#{waiting} is cancelled")
        assert len(silent_model.requests) == planners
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


def test_the_command_menu_is_set_and_follows_the_language_at_once(gateway, telegram, owner):
    english = telegram.wait(lambda: telegram.commands)
    assert {"status", "cancel"} <= {each["command"] for each in english}
    owner.say("/language zh")
    telegram.wait(lambda: telegram.commands != english)
    assert not telegram.commands[0]["description"].isascii()


@pytest.mark.parametrize("updates", [[], [{"no_id": 1}]], ids=["nothing", "what cannot be confirmed"])
def test_a_server_that_answers_polls_at_once_causes_no_busy_loop(serve, telegram, monkeypatch, updates):
    monkeypatch.setattr(telegram, "_api_getUpdates", lambda params: updates)
    with serve():
        polls = telegram.wait(
            lambda: len(telegram.called("getUpdates")) > 3 and telegram.called("getUpdates")
        )
    assert polls[3].at - polls[1].at >= 0.2


def test_a_connection_that_opens_and_drops_at_once_is_retried_ever_more_slowly(serve, telegram):
    fault = telegram.fail("getUpdates", times=math.inf, when=lambda params: params["timeout"] > 0)
    with serve():
        telegram.wait(lambda: fault.hits >= 4)
    drops = [call.at for call in telegram.called("getUpdates") if call.params["timeout"] > 0]
    assert drops[3] - drops[2] >= 0.4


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
    with ExitStack() as gateway:
        with Server(settings.home).in_use():
            gateway.enter_context(serving(settings, connect(settings, patience_s=0), "telegram"))
            owner.ask("/whoami", "4242")
            until(lambda: not unsent(connect(settings), "telegram"))
        caplog.clear()
        owner.say("/pair")
        until(lambda: "Waiting for the store" in caplog.text)
        assert len(telegram.updates) == 1
        with Server(settings.home).in_use():
            owner.wait_for("already")
