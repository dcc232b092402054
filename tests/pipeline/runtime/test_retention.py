from pipeline.runtime.sweeper import expire_edicts
from storage import blobs, conversations, dockets
from storage.conversations import Log
from storage.records.conversation import Corrected


def test_only_edicts_closed_long_ago_lose_their_conversations_and_bundles(store):
    def fill(tx):
        for id in (1, 2, 3):
            Log(dockets.edict_key(id), "menxia").append(tx, [Corrected()])
        return {id: blobs.put(tx, b"bundle", blobs.work_scope(id)) for id in (1, 2, 3)}

    def left():
        talks = {id for id in bundles if conversations.Log(dockets.edict_key(id), "menxia").read(store)}
        assert talks == {id for id, blob in bundles.items() if blobs.exists(store, blob)}
        return talks

    bundles = store.transact(fill)
    deliverable = blobs.put(store, b"bundle")
    store.redis.zadd(dockets.CLOSED, {"2": 100, "1": 200})
    expire_edicts(store, closed_before=150)
    assert left() == {1, 3}
    expire_edicts(store, closed_before=250)
    assert left() == {3}
    assert blobs.get(store, deliverable) == b"bundle"
    assert dockets.closed_ids(store, 9) == [1, 2]
