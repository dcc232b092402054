from pipeline.rules import court as rules
from pipeline.rules.budgets import forget_raise
from storage.records.chat import Chat, Person, UserMessage
from storage.records.docket import Court


def message(channel, id="1", role="emperor"):
    sender = Person(channel=channel, id=id, role=role)
    return UserMessage(chat=Chat(channel=channel, id=id), sender=sender, text="")


def court_of(first, **fields):
    return Court(key="court", chat=first.chat, emperor=first.sender, **fields)


def test_the_court_follows_an_emperor_but_not_a_guest_nor_into_a_terminal():
    court = court_of(message("telegram"))
    for each in (message("feishu"), message("signal", role="guest"), message("terminal")):
        rules.note_emperor(court, each)
        assert court == court_of(message("feishu"))


def test_the_court_turns_to_whoever_revoked_its_emperor():
    first, second = message("telegram"), message("telegram", "2")
    court = court_of(first)
    rules.replace_emperor(court, "telegram:3", second)
    assert court == court_of(first)
    rules.replace_emperor(court, first.sender.key, second)
    assert court == court_of(second)


def test_only_the_named_raise_and_grant_end():
    court = court_of(
        message("telegram"), allowances={"2026-12": 2, "2026-12-25": 3}, online_projects=["a", "b"]
    )
    forget_raise(court, "2026-12")
    rules.end_network_grant(court, "a")
    assert (court.allowances, court.online_projects) == ({"2026-12-25": 3}, ["b"])
