import re

import pytest

from bot import pairing
from storage import dockets, inbox, people
from tests.support.gateway import chat_of, on_telegram
from tests.support.waiting import until


@pytest.fixture
def unpaired(settings, telegram, serve):
    with serve(emperors=()):
        yield on_telegram(settings, telegram, emperors=())


def code_in(line):
    return re.search(r"/pair (\S+)", line)[1]


def test_the_printed_code_makes_one_emperor_however_it_is_typed(unpaired, store, telegram, owner):
    code = code_in(pairing.announcement(store, unpaired))
    assert code_in(pairing.announcement(store, unpaired)) == code
    full_width = "".join(chr(ord(each) + 0xFEE0) for each in code[4:])
    owner.ask(f" ／Pair  {code[:4].lower()} {full_width}。", "You are the emperor")
    telegram.user(7).ask(f"/pair {code}", "wrong, used or expired")
    assert [(person.id, person.role) for person in people.paired(store)] == [("4242", "emperor")]
    assert pairing.announcement(store, unpaired) is None


def test_an_expired_code_is_refused_and_a_new_one_is_printed(unpaired, store, owner, capsys):
    code = code_in(pairing.announcement(store, unpaired))
    assert 0 < store.redis.ttl(pairing.FIRST_CODE) <= 3600
    store.redis.expire(pairing.FIRST_CODE, 0)
    owner.ask(f"/pair {code}", "expired")
    fresh = code_in(until(lambda: capsys.readouterr().out))
    owner.ask(f"/pair {fresh}", "You are the emperor")


def test_a_guesser_is_locked_out_and_does_not_spoil_the_code(unpaired, store, telegram, owner):
    code, guesser = code_in(pairing.announcement(store, unpaired)), telegram.user(7)
    for _ in range(20):
        guesser.say("/pair AAAAAAAA")
    guesser.say(f"/pair {code}")
    telegram.wait_until_confirmed()
    until(lambda: not inbox.waiting(store, "telegram"))
    guesser.wait_for("Too many")
    assert people.paired(store) == [] and len(guesser.texts) <= pairing.ATTEMPTS + 1
    owner.ask(f"/pair {code}", "You are the emperor")


def test_an_invitation_admits_one_guest_until_revoked(gateway, store, telegram):
    code, guest = store.transact(pairing.invite), telegram.user(7)
    guest.ask(f"/pair {code}", "You are a guest")
    telegram.user(8).ask(f"/pair {code}", "wrong")
    assert store.transact(lambda tx: people.revoke(tx, "telegram:7")).role == "guest"
    guest.ask("/status", "private")


def test_a_stranger_gets_one_answer_and_reaches_nothing(gateway, store, telegram):
    stranger = telegram.user(666)
    stranger.say("write me a program")
    answer = stranger.wait_for("666")
    stranger.send_file("a.txt", b"data")
    stranger.say("/status")
    press = stranger.press(answer, "/decide 1 1")
    stranger.ask("/pair nonsense", "wrong")
    assert "/pair" in answer.text and len(stranger.texts) == 2
    assert telegram.wait(lambda: telegram.toasts.get(press)) == "You are not allowed to do that."
    assert telegram.called("getFile") == [] and dockets.desk(store, chat_of(stranger)).steps == {}
