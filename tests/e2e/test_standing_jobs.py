"""An offer, a reminder, a watch and a briefing, each across a kill -9 of the real `sansheng run`."""

import time

import pytest

from storage import dockets
from tests.fakes.anthropic import FakeAnthropic, call, say
from tests.fakes.telegram import OWNER, FakeTelegram
from tests.support.process import Bot
from tests.support.scripts import ScriptedCourt
from tests.support.web import Site, rss

WEEKDAYS = call("offer_command", commands=[{"text": "/schedule add Send the news", "when": "0 9 * * 1-5"}])


def judge(request):
    return say(next(each for each in ("In stock", "Second story", "First story") if each in request.text))


@pytest.mark.slow
def test_each_job_survives_a_restart(tmp_path):
    court = ScriptedCourt(triage=WEEKDAYS, answer=judge)
    with FakeTelegram() as telegram, FakeAnthropic(court) as model, Site() as web:
        section = {"token": telegram.token, "base_url": telegram.url, "emperors": [str(OWNER)]}
        access = {"api_key": model.key, "base_url": model.url}
        with Bot(tmp_path, telegram=section, model=access, search={"allow_hosts": [web.host]}).start() as bot:
            owner = telegram.user()
            offered = owner.ask("Every weekday at 9, send me the news", "Shall I")
            feed = web.serve("/feed", rss("First story"), "application/rss+xml")
            owner.ask(f"/templates briefing {feed} when=court", "First story")
            owner.ask(f"/watch 5s {web.serve('/stock', b'Sold out')}", "Watch 2 is set")
            with bot.store() as store:
                bot.until(
                    lambda: any(each.text for each in store.get(dockets.WATCHES, "w2").sources.values())
                )
            owner.ask("/remind 3s tea", "Reminder 3 is set")
            late_at = time.monotonic() + 8
            bot.kill()

            web.serve("/stock", b"In stock")
            web.serve("/feed", rss("Second story", "First story"), "application/rss+xml")
            time.sleep(max(0, late_at - time.monotonic()))
            bot.start()
            assert "This is late" in owner.wait_for("⏰ tea").text
            owner.wait_for("In stock")
            owner.press(offered, 1)
            owner.wait_for("Scheduled")
            owner.ask("/court", "Second story")

            _, _, change, briefing = model.requests
            assert "-Sold out" in change.text
            assert briefing.text.count("First story") == 1, (
                "It is in the last result, and not among the news."
            )
            assert sum(text.startswith("⏰") for text in owner.texts) == 1
        assert not model.refused and not telegram.refusals
