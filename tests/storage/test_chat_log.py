import time

from storage import archive, chat_log, pages
from storage.records.chat import Exchange


def talk(store, count, keep):
    exchange = Exchange(at=0, chat="chat", person="person", said="茶?", answer="Tea.")
    store.transact(lambda tx: [chat_log.append(tx, exchange, keep) for _ in range(count)])


def kept(store, keep=10**6):
    return [each.id for each in chat_log.newest_first(store, keep)]


def test_exchanges_leave_redis_and_old_pages_are_deleted(store):
    for _ in range(4):
        talk(store, 260, keep=300)
        list(archive.move_resting(store, time.time()))
        assert store.redis.keys(chat_log.EXCHANGES.key("*")) == []
    assert kept(store, 300) == list(range(1040, 740, -1))
    assert min(kept(store)) == 500 and store.redis.hlen(pages.PAGES) == 3


def test_keeping_none_deletes_all_and_can_be_undone(store):
    talk(store, 260, keep=300)
    list(archive.move_resting(store, time.time()))
    talk(store, 3, keep=300)
    talk(store, 1, keep=0)
    assert kept(store) == [] and store.redis.hlen(pages.PAGES) == 0
    talk(store, 1, keep=300)
    assert kept(store) == [264]
