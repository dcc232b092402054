import re

from config.settings import McpServer
from pipeline.mcp import REDIRECT
from storage import audit, dockets, memory, people, preferences, roster, schedules
from storage.records.edict import State
from storage.records.forms import RosterChange
from storage.records.tasks import CheckServers, WatchPullRequest
from tests.support.gateway import chat_of
from tests.support.waiting import until


def in_force(bot):
    return preferences.in_force(bot.store, bot.settings)


def test_a_new_model_is_used_at_the_next_step_and_can_be_taken_back(bot, store, owner):
    owner.ask("/edict Write a greeting", "#1")
    owner.ask("/model 中书 Claude-Opus-5-6", "uses claude-opus-5-6")
    bot.work(until=lambda: bot.model.requests)
    assert bot.model.requests[0].body["model"] == "claude-opus-5-6"
    owner.press(owner.ask("/model zhongshu", "claude-opus-5-6"), "default")
    owner.wait_for("uses claude-sonnet-5-6")
    assert any("/model 中书" in entry.reason for entry in audit.entries(store))


def test_a_doubtful_model_name_changes_nothing_until_it_is_confirmed(bot, owner):
    assert len(owner.ask("/model", "claude-haiku-5-5").buttons) == 10
    assert "claude-opus-5-6" in dict(owner.ask("/model menxia", "default").buttons)
    for slip in ("claude-opsu-5-6", "claude-opus-5-66"):
        owner.ask(f"/model menxia {slip}", "Did you mean claude-opus-5-6")
    owner.ask("/model menxia 模型", "one word")
    doubt = owner.ask("/model menxia my-local:7b", "no model called")
    assert in_force(bot).model_of("menxia") == "claude-sonnet-5-6"
    owner.press(doubt, "anyway")
    owner.wait_for("uses my-local:7b")
    assert bot.model.requests == []


def test_raising_a_budget_lets_held_work_go_on(bot, store, owner):
    owner.ask("/budget edict 0.0001", "$0.0001")
    owner.ask("/edict Write a greeting", "#1")
    bot.work()
    assert store.get(dockets.EDICTS, 1).held == "budget"
    owner.ask("/budget Edict ＄３", "$3.00")
    bot.work(until=lambda: store.get(dockets.EDICTS, 1).plan)
    assert store.get(dockets.EDICTS, 1).state not in (State.ZHONGSHU, State.MENXIA)


def test_budget_names_a_bad_limit_or_amount_and_offers_choices(bot, owner):
    owner.ask("/budget dialy 5", "Try: daily")
    for amount in ("-5", "0", "lots", "nan"):
        owner.ask(f"/budget daily {amount}", "not an amount")
    owner.press(owner.ask("/budget", "Daily: $20.00"), "Daily")
    owner.press(owner.wait_for("What should it be"), "$40.00")
    owner.wait_for("is now $40.00")
    owner.ask("/budget daily_tokens 1,000,000", "1,000,000")
    owner.ask("/budget daily default", "$20.00")
    assert preferences.load(bot.store).budget == {"daily_tokens": 1_000_000}


def test_a_limit_is_named_as_the_list_shows_it(bot):
    owner = bot.open(language="zh")
    owner.ask("/budget 每道旨意 3", "每道旨意的上限已设为 $3.00")
    owner.ask("/budget 每日30", "每日的上限已设为 $30.00")
    owner.ask("/budget 每次查询", "每次查询的上限现为 $0.25")
    assert preferences.load(bot.store).budget == {"edict_usd": 3, "daily_usd": 30}


def test_the_example_for_an_agents_model_names_that_agent(owner):
    assert "menxia" not in owner.ask("/model gongbu", "/model gongbu").text


def test_language_changes_the_very_reply(owner):
    owner.press(owner.ask("/language klingon", "I do not speak"), "中文")
    owner.wait_for("已切换为中文")
    owner.ask("/status", "没有在办的旨意")
    owner.ask("/language English", "I will speak English")


def test_mcp_names_the_servers_and_a_pasted_sign_in_never_reaches_taizi(bot, store):
    owner = bot.open(mcp={"notes": McpServer(command=["no-such-program"])})
    owner.ask("/mcp ntoes", "The servers are: notes")
    address = f"{REDIRECT}issuer?code=dummy&state=dummy"
    owner.say(f"Here it is: {address}")
    owner.ask("/mcp ntoes", "The servers are: notes")
    [step] = dockets.desk(store, chat_of(owner)).steps.values()
    assert step.task == CheckServers(address=address)


def test_a_project_stays_while_a_pull_request_in_it_is_followed(bot, store, owner):
    owner.press(owner.ask("/project add file:///srv/git/shop.git", "Added shop"), 1)
    owner.wait_for("now go to shop")
    owner.ask("/edict Add a footer", "#1")

    def follow(tx):
        edict = tx.get(dockets.EDICTS, 1)
        [step] = edict.steps.values()
        edict.state, step.task = State.DONE, WatchPullRequest()
        dockets.save(tx, edict)
        dockets.mark_closed(tx, edict, 0)

    store.transact(follow)
    owner.ask("/project remove shop", "still following its pull request")
    assert "shop" in in_force(bot).projects


def test_a_project_is_added_chosen_and_removed(bot, store, owner):
    owner.press(owner.ask("/project add file:///srv/git/shop.git", "Added shop"), 1)
    owner.wait_for("now go to shop")
    owner.ask("/project", "shop (this chat's default)")
    owner.ask("/edict Add a footer", "#1")
    assert store.get(dockets.EDICTS, 1).project == "shop"
    owner.ask("/project remove shop", "still working")
    owner.ask("/project clear", "no default")
    owner.ask("/project shpo", "Did you mean shop")
    owner.say("/cancel 1")
    owner.ask("/project remove shop", "Removed shop")
    assert in_force(bot).projects == {}


def test_a_web_page_of_a_repository_is_taken_for_its_address(bot, owner):
    addresses = {
        "github.com/acme/shop": "https://github.com/acme/shop",
        "https://www.github.com/acme/blog.js?tab=readme-ov-file#use": "https://github.com/acme/blog.js",
        "https://github.com/acme/wiki/tree/main/docs": "https://github.com/acme/wiki",
        "https://gitlab.com/acme/team/app/-/issues/4": "https://gitlab.com/acme/team/app",
        "https://git.test/acme/tree/main": "https://git.test/acme/tree/main",
    }
    for typed, url in addresses.items():
        assert ("default branch" in owner.ask(f"/project add {typed}", "Added").text) == (typed != url)
    added = {name: each.repo for name, each in in_force(bot).projects.items()}
    assert added == {url.rpartition("/")[2]: url for url in addresses.values()}


def test_a_standing_network_grant_is_shown_and_ends_on_request_or_with_its_project(store, owner):
    for name in ("shop", "blog", "wiki"):
        owner.ask(f"/project add file:///srv/git/{name}.git", "Added")
    court = dockets.court(store).model_copy(update={"online_projects": ["shop", "blog", "wiki"]})
    store.transact(lambda tx: dockets.save(tx, court))
    owner.ask("/project", "/project offline shop")
    owner.ask("/project offline Shop", "must ask")
    owner.ask("/project remove blog", "Removed")
    assert dockets.court(store).online_projects == ["wiki"]


def test_a_project_that_is_no_plain_url_or_is_configured_is_left_alone(bot):
    owner = bot.open(projects={"shop": {"repo": "~/shop"}})
    for address in ("/home/me/shop", "ext::sh", "https://me:hunter2@127.0.0.1/a.git"):
        assert "hunter2" not in owner.ask(f"/project add {address}", "Not added").text
    owner.ask("/project add file:///srv/Shop.git", "already a project")
    owner.ask("/project add file:///srv/a.git a/b", "cannot name a project")
    owner.ask("/project remove shop", "config.toml")
    assert list(in_force(bot).projects) == ["shop"]


def test_memory_is_listed_pinned_and_deleted(store, owner):
    owner.ask("/memory", "Nothing is remembered")
    for number in range(1, 23):
        store.transact(lambda tx, number=number: memory.add(tx, "gongbu", f"Lesson {number}"))
    owner.ask("/memory pin #1", "is pinned")
    owner.ask("/memory delete 22", "is deleted")
    owner.ask("/memory delete 22", "no entry 22")
    assert "1. 📌 Lesson 1\n21. Lesson 21" in owner.ask("/memory", "18 more").text
    owner.press(owner.ask("/memory 工部", "1 more"), "More")
    owner.wait_for(lambda message: "2. Lesson 2\n" in message.text)


def test_a_change_to_the_roster_is_listed_and_undone_once(store, owner):
    owner.ask("/roster", "changed no agent")
    change = RosterChange(agent="hubu", change="grant", name="fetch_url", reason="It needs rates.")
    store.transact(lambda tx: roster.apply(tx, change, None, 0))
    owner.press(owner.ask("/roster", "may use fetch_url"), "Undo 1")
    owner.wait_for("Undone")
    owner.ask("/roster undo 1", "No change 1")
    assert roster.in_force(store, "hubu").granted == set()


def invited(bot, owner, command):
    newcomer = bot.telegram.user(555, "Ann")
    newcomer.ask(re.search(r"/pair \w+", owner.ask(command, "/pair").text)[0])
    return newcomer


def test_a_guest_is_invited_and_revoked(bot, owner):
    ann = invited(bot, owner, "/invite")
    assert "555" in ann.ask("/whoami", "Role: guest").text
    owner.ask("/revoke 4242", "yourself")
    owner.ask("/revoke 77", "[telegram]")
    owner.press(owner.ask("/revoke Bob", "Nobody called"), "Ann")
    owner.wait_for("no longer has access")
    assert "Role" not in ann.ask("/whoami").text


def test_a_revoked_emperor_leaves_no_schedule_and_gets_no_more_reports(bot, store, owner):
    bot.telegram.user(group=-100).ask("/invite emperor", "private chat")
    ann = invited(bot, owner, "/invite emperor")
    ann.ask("/schedule daily 9:00 Report the news", "Scheduled")
    ann.ask("/edict Write a greeting", "#1")
    owner.ask("/revoke @ann", "no longer has access")
    assert people.paired(store) == schedules.listed(store) == []
    assert dockets.court(store).chat.id == "4242"


PLAIN_FORMS = {
    "daily 9:00": "0 9 * * *",
    "Every day at 5:30pm": "30 17 * * *",
    "daily 12am": "0 0 * * *",
    "daily ９：０５": "5 9 * * *",
    "weekdays 9": "0 9 * * mon-fri",
    "weekly Friday 17:00": "0 17 * * fri",
    "monthly 15 9:00": "0 9 15 * *",
    "monthly last 18:00": "0 18 L * *",
    "hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "每天下午3点半": "30 15 * * *",
    "每周天 8点15分": "15 8 * * sun",
    "每月1号 9:00": "0 9 1 * *",
    "每天下午 5 点 30 分": "30 17 * * *",
    "每天 9 点": "0 9 * * *",
    "每月 15 号 9 点半": "30 9 15 * *",
    "每天早上八点": "0 8 * * *",
    "每周一下午两点二十五分": "25 14 * * mon",
    "每月二十号十一点一刻": "15 11 20 * *",
    "每天晚上1点": "0 1 * * *",
    "daily 9:00 p.m.": "0 21 * * *",
    "*/5 9-17 * * 1-5": "*/5 9-17 * * 1-5",
    "“0 9 * * MON”": "0 9 * * MON",
}


def test_schedules_are_read_from_plain_forms_and_cron_lines(store, owner):
    for when in PLAIN_FORMS:
        owner.ask(f"/schedule add {when} 3 posts,  as typed", "Asia/Shanghai")
    found = [(each.cron, each.message.text) for each in schedules.listed(store)]
    assert found == [(cron, "3 posts,  as typed") for cron in PLAIN_FORMS.values()]
    owner.ask("/schedule", f"{len(PLAIN_FORMS)}. 3 posts")
    owner.press(owner.ask("/schedule remove", "Which schedule"), "Remove 2")
    until(lambda: store.get(schedules.SCHEDULES, 2) is None)
    owner.ask("/schedule remove 2", "no schedule 2")


def test_an_order_that_starts_with_a_chinese_numeral_is_not_read_as_the_minutes(store, owner):
    for order in ("三句话总结新闻", "十分简短地总结新闻", "一份日报"):
        owner.ask(f"/schedule add 每天九点 {order}", "Scheduled")
        added = schedules.listed(store)[-1]
        assert (added.cron, added.message.text) == ("0 9 * * *", order)


def test_a_bad_schedule_names_its_fault(store, owner):
    faults = {
        "61 9 * * * Report": "“61” is not a valid minute",
        "0 9 30 2 * Report": "day of month",
        "0 9 * * Report the news": "“Report” is not a valid day of week",
        "0 0 9 * * * Report": "five fields",
        "daily 25:00 Report": "not “25:00”",
        "每周五晚上12点 Report": "cannot tell when",
        "daily Report": "cannot tell when",
        "remvoe 2": "/schedule remove 2",
        "sometimes Report": "cannot tell when",
        "daily 9:00": "is missing",
    }
    for typed, fault in faults.items():
        owner.ask(f"/schedule add {typed}", fault)
    assert schedules.listed(store) == []
