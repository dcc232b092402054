from bot.gateway.wording import with_jobs
from config.words import detail, flatten, join, own, plain, words_for
from storage.records.chat import Button, Say, Settle
from tests.fakes.telegram import OWNER


def test_only_the_bots_first_mention_of_an_agent_gets_its_job():
    text = (
        plain("menxia ") + own("/kill ") + own("libu") + own(" agents.taizi.name libu_hr menxia, menxia libu")
    )
    assert flatten(with_jobs(text, words_for("en"))) == (
        "menxia /kill libu agents.taizi.name libu_hr (staffing) menxia (review), menxia libu (documents)"
    )
    assert with_jobs(text, words_for("zh")) == text


def test_details_come_on_a_tap_in_their_own_chat_and_outlast_the_decision(gateway, telegram, owner, post):
    text = join([own("It failed."), detail("exit 1: make all"), own("Again?")])
    post(owner, Say(text=text, buttons=[Button(label="Yes", command="/decide 7 1")], decision=7))
    asked = owner.wait_for_decision()
    assert asked.text == "It failed.\nAgain?" and [label for label, _ in asked.buttons] == ["Yes", "Details"]
    post(owner, Settle(decision=7, outcome=own("Yes.")))
    telegram.wait(lambda: asked.edits)
    owner.press(asked, "Details")
    assert owner.wait_for("exit 1").styled("pre") == ["exit 1: make all"]
    telegram.user(OWNER, group=-9).ask(asked.buttons[0][1], "no such details")
