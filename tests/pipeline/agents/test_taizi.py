from io import BytesIO

from PIL import Image

from config.settings import Project
from pipeline.rules.events import Pause
from tests.fakes.anthropic import call, say
from tests.support.scripts import edict, turns

LOOK = call("look_into", question="What are the terms?")

RECALL = {"search_history", "read_edict", "read_chat"}


def test_the_first_small_talk_request_is_under_6000_bytes(harness):
    harness.script(triage=say("Good morning, Majesty."))
    harness.configure(projects={"shop": Project(repo="shop")})
    harness.say("早上好，今天怎么样？")
    [request] = harness.model.requests
    assert request.size < 6000
    answers = {"submit_edict", "ask_emperor", "look_into", "amend_edict", "steer_edict", "offer_command"}
    assert set(request.tools) == answers | {"remember"}
    assert "Good morning, Majesty." in harness.said


def test_taizi_may_split_messages_that_came_together_and_then_answers_each(harness):
    def answer(request):
        if "split_messages" in request.tools:
            return call("split_messages", starts=[2] if request.turn else [3])
        return say("It is noon." if "<emperor>\nWhat time" in request.text else "Meow.")

    harness.script(triage=answer)
    messages = [harness.message("Talk like a cat"), harness.message("What time is it?")]
    harness.engine(lambda engine: [engine.receive(message) for message in messages])
    assert "1. Talk like a cat\n2. What time is it?\n" in harness.model.requests[0].text
    assert "from 2 to 2" in str(harness.results())
    assert harness.said == "Meow.\nIt is noon."


def open_paused_edict(harness, sender, title):
    harness.script(triage=edict(title))
    harness.say(f"Please {title}", sender=sender, until="triage")
    id = max(map(int, harness.store.members("sansheng:open:edicts")))
    harness.engine(lambda engine: engine.order(id, Pause(), sender, harness.chat))
    harness.script(triage=say("It is paused."))


def test_taizi_knows_the_chat_the_edicts_and_what_a_message_replies_to(harness):
    open_paused_edict(harness, harness.emperor, "chart the sales")
    harness.configure(projects={"shop": Project(repo="shop")})
    harness.say("how is it going?", about=1, files={"q3.csv": b"a,b"})
    told = harness.model.requests[-1].text
    assert "emperor: Please chart the sales" in told
    assert "Edict 1: chart the sales" in told and "on hold: paused" in told
    assert "replies to edict 1" in told and "q3.csv" in told and "Projects: shop" in told


def test_a_guest_is_shown_only_their_own_business(harness):
    open_paused_edict(harness, harness.emperor, "plan the merger")
    open_paused_edict(harness, harness.guest, "write a poem")
    harness.configure(projects={"shop": Project(repo="shop")})
    harness.say("what is going on?", sender=harness.guest, about=1)
    told = harness.model.requests[-1].text
    assert "Edict 2: write a poem" in told
    assert not any(private in told for private in ("merger", "shop", "edict 1"))


def test_a_question_about_files_is_answered_in_one_call_after_triage(harness):
    picture = BytesIO()
    Image.new("RGB", (4, 4)).save(picture, "PNG")
    files = {"terms.txt": b"Refunds take 30 days.", "shot.png": picture.getvalue(), "bad.pdf": b"not a pdf"}
    harness.script(triage=LOOK, answer=say("30 days (terms.txt)."))
    harness.say("What about refunds?", files=files)
    [request] = harness.seen(phase="answer")
    assert '<material source="terms.txt">\nRefunds take 30 days.' in request.text
    assert [block["type"] for block in request.messages[0]["content"]].count("image") == 1
    assert "cannot be read" in request.text
    assert set(request.tools) == {"read_file", "list_files", "search_files", "fetch_url"} | RECALL
    assert "30 days (terms.txt)." in harness.said and harness.edict() is None


def test_a_later_question_can_read_a_file_from_the_recent_chat(harness):
    harness.script(triage=say("Got it."))
    harness.say("Here are the terms", files={"terms.txt": b"Shipping is free."})
    harness.script(triage=LOOK, answer=turns(call("read_file", path="terms.txt"), say("Free.")))
    harness.say("And shipping?")
    [result] = harness.results(phase="answer")
    assert "Shipping is free." in result


def test_taizi_remembers_what_an_emperor_asks_it_to(harness):
    harness.script(triage=turns(call("remember", text="Prefers metric units"), say("Noted.")))
    harness.say("remember that I use metric")
    harness.script(triage=say("Hello."))
    harness.say("hello")
    harness.say("hello", sender=harness.guest)
    *_, own, guests = harness.seen()
    assert '<material source="memory">\n- Prefers metric units' in own.text
    assert "metric" not in guests.text and "remember" not in guests.tools


def test_taizi_knows_which_question_an_edict_waits_on(harness):
    harness.script(triage=edict(needs=["search"]))
    harness.say("Compare kettles")
    harness.script(triage=say("It waits for you."))
    harness.say("well?")
    assert "(/decide 1): #1 needs web search" in harness.seen()[-1].text


def test_a_title_that_stays_bad_does_not_cost_the_order(harness):
    harness.script(triage=edict("ok"))
    harness.say("Write a greeting for the ambassador", until="triage")
    assert harness.edict().title == "Write a greeting for the ambassador"
