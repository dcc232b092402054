"""An order sent on Telegram to the real `sansheng run` comes back as checked work."""

import threading
from contextlib import contextmanager

import pytest

from storage import dockets
from tests.fakes.anthropic import FakeAnthropic, call, in_order, say
from tests.fakes.openai import FAKES
from tests.fakes.telegram import OWNER, FakeTelegram
from tests.support import scripts
from tests.support.process import Bot
from tests.support.scripts import APPROVE, DONE, ScriptedCourt, plan, subtask, turns, veto, write, writes

ORDER = "写一个把 CSV 转成 Markdown 表格的脚本，带测试"
FILES = {
    "csv2md.py": (
        "import csv\n\n\ndef convert(lines):\n    head, *rows = csv.reader(lines)\n"
        "    return [f\"| {' | '.join(row)} |\" for row in [head, ['---'] * len(head), *rows]]\n"
    ),
    "test_csv2md.py": (
        "from csv2md import convert\n\n\ndef test_a_table():\n"
        "    assert convert(['名', '茶']) == ['| 名 |', '| --- |', '| 茶 |']\n"
    ),
}
VETOES = ["没有处理空文件。", "没有转义竖线。", "没有回滚说明。"]

on_the_shared_bot = pytest.mark.xdist_group("spine")


@contextmanager
def running(home, court, fake=FakeAnthropic, **telegram_settings):
    with FakeTelegram() as telegram, fake(court) as model:
        section = {"token": telegram.token, "base_url": telegram.url, **telegram_settings}
        with Bot(home, telegram=section, model=model.settings).start() as bot:
            yield bot, telegram, model
        assert not model.refused and not telegram.refusals


@pytest.mark.parametrize(
    "api", [pytest.param(api, marks=[pytest.mark.slow] * (api != "anthropic")) for api in FAKES]
)
def test_the_scene_from_pairing_to_the_files_survives_kill_9(tmp_path, api):
    gate = threading.Event()
    court = ScriptedCourt(
        triage=lambda r: scripts.edict("CSV 转 Markdown 脚本") if ORDER in r.last_text else say("陛下圣安。"),
        plan=plan(subtask("T1", *FILES, check="python -m pytest -q")),
        review=in_order(*map(veto, VETOES)),
        work=turns(write(FILES), call("run", command="python -m pytest -q"), DONE.held(gate)),
    )
    with running(tmp_path, court, FAKES[api]) as (bot, telegram, model):
        owner, stranger = telegram.user(), telegram.user(99, "Stranger")
        stranger.ask("hello")
        owner.ask(bot.expect(r"/pair \S+")[0])
        assert not model.requests
        owner.ask("你好", "陛下圣安")
        owner.ask(ORDER, "Edict #1 received")
        question = [owner.wait_for(reason) for reason in VETOES][-1]

        bot.kill()
        (decision,) = bot.json("status")["decisions"]
        assert (decision["edict"], len(decision["options"])) == (1, 4)
        owner.press(question, 1)
        bot.start()
        bot.until(lambda: len(model.seen(phase="work")) == 3)
        assert "1 passed" in model.seen(phase="work")[-1].last_text
        bot.restart()
        gate.set()

        report = owner.wait_for("#1 delivered").text
        assert "delivered, proved" in report and "without the change" in report and "$0." in report
        bot.until(lambda: owner.files == {name: text.encode() for name, text in FILES.items()})
        phases = [request.phase for request in model.requests if request.edict]
        assert phases == ["plan", "review"] * 3 + ["work"] * 4 + ["inspect", "audit"]

        owner.ask("/status 1", "#1")
        assert bot.stop() == 0
        calls = len(model.requests)
        bot.start()
        owner.ask("/help")
        assert len(model.requests) == calls
        assert sum("#1 delivered" in text for text in owner.texts) == 1
        shown = bot.json("show", 1)
        assert (shown["state"], shown["request"], shown["report"]["status"]) == ("Done", ORDER, "delivered")


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """One bot for the tests that kill nothing. Each gives the model a script of its own."""
    with running(tmp_path_factory.mktemp("home"), ScriptedCourt(), emperors=[OWNER]) as parts:
        yield parts


class Case:
    def __init__(self, bot, telegram, model):
        self.bot, self.model, self.owner = bot, model, telegram.user()

    def order(self, text, **phases):
        self.model.script = ScriptedCourt(**phases)
        received = self.owner.ask(f"/edict {text}", "received")
        self.id = int(received.text.split("#")[1].split()[0])

    def question(self, wanted):
        return self.owner.wait_for(lambda m: m.buttons and f"#{self.id}" in m.text and wanted in m.text)

    def seen(self, **wanted):
        return self.model.seen(edict=self.id, **wanted)

    @property
    def edict(self):
        with self.bot.store() as store:
            return store.get(dockets.EDICTS, self.id)


@pytest.fixture
def case(shared):
    return Case(*shared)


def three_vetoes():
    return in_order(*map(veto, VETOES), APPROVE)


@on_the_shared_bot
def test_adopting_menxias_view_has_zhongshu_work_it_in(case):
    case.order("Write a greeting", review=three_vetoes())
    case.owner.press(case.question("three times"), 2)
    case.owner.wait_for(f"#{case.id} delivered")
    assert len(case.seen(phase="plan")) == 4 and VETOES[2] in case.seen(phase="plan")[-1].last_text


@on_the_shared_bot
def test_new_instructions_and_a_long_order_reach_every_agent_whole(case):
    order = (
        "预算 1.5 万元，用 Python 3.12 和 CI/CD，见 https://example.com/a?x=1 " * 50
        + "do not drop the old table"
    )
    case.order(order, review=three_vetoes())
    case.owner.press(case.question("three times"), 3)
    case.owner.wait_for("next message")
    case.owner.say("Keep it <short> & plain")
    case.owner.wait_for(f"#{case.id} delivered")
    assert all(order in request.text for request in case.seen())
    assert all("Keep it <short> & plain" in request.text for request in case.seen()[6:])
    assert {request.agent for request in case.seen()} == {
        "zhongshu",
        "menxia",
        "gongbu",
        "xingbu",
    }


@on_the_shared_bot
def test_cancelling_ends_it_and_a_later_press_changes_nothing(case):
    case.order("Write a greeting", review=three_vetoes())
    question = case.question("three times")
    adopt = question.buttons[0][1]
    case.owner.press(question, 4)
    case.owner.wait_for(f"#{case.id} is cancelled")
    case.owner.ask(adopt, "already settled: Cancel")
    assert (case.edict.state, case.seen(phase="work")) == ("Cancelled", [])


@on_the_shared_bot
def test_a_claim_of_success_with_a_failing_check_is_never_delivered(case):
    case.order(
        "Write a greeting",
        plan=plan(subtask(check="grep -q hello hello.txt")),
        work=writes({"hello.txt": "goodbye"}),
        remedy=scripts.remedy("escalate"),
    )
    case.owner.press(case.question("cannot finish"), "Accept")
    assert "❌" in case.owner.wait_for(f"#{case.id} partly done").text
    assert case.edict.report.status == "partial"


@on_the_shared_bot
def test_cases_4_and_18_cancel_stops_the_work_and_its_late_answer_changes_nothing(case):
    gate = threading.Event()
    case.order("Write a greeting", work=turns(write({"hello.txt": "hi"}), DONE.held(gate)))
    case.bot.until(lambda: len(case.seen(phase="work")) == 2)
    case.owner.say(f"/cancel {case.id}")
    case.owner.press(case.question("on hold"), 1)
    cancelled = case.owner.wait_for(f"#{case.id} is cancelled")
    case.bot.until(case.seen(phase="work")[-1].abandoned.is_set)
    gate.set()
    case.owner.press(cancelled, 1)
    case.owner.wait_for("It has not passed the checks")
    case.owner.wait_for(lambda m: m.id > cancelled.id and m.file_name and m.data == b"hi")
    assert (case.edict.state, case.seen(phase="inspect")) == ("Cancelled", [])


@on_the_shared_bot
def test_prose_a_bad_form_and_a_foreign_tool_are_corrected_and_then_fail_visibly(case):
    mistakes = (
        call("write_file", path="a", content=""),
        call("submit_review", approve="perhaps"),
        say("Looks fine to me."),
    )
    case.order("Write a greeting", review=in_order(*mistakes))
    question = case.question("menxia (review) failed")
    assert len(case.seen(phase="review")) in (3, 4)
    assert any("R09" in entry["reason"] for entry in case.bot.json("audit", case.id))
    case.model.script = ScriptedCourt()
    case.owner.press(question, 1)
    case.owner.wait_for(f"#{case.id} delivered")
