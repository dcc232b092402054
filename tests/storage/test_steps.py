import json
import time
from collections import Counter

import pytest
from hypothesis import HealthCheck, given
from hypothesis import settings as examples
from hypothesis import strategies as st
from rq import Queue
from rq.serializers import JSONSerializer

from config.roles import MINISTRIES
from config.settings import Limits
from storage import queues, steps
from storage.queues import HOME, QueueName
from storage.records.docket import QueuedStep
from storage.steps import STEPS, Fenced
from tests.support.waiting import until


def step(id, actor="gongbu", **fields):
    return QueuedStep(id=id, docket="e1", actor=actor, limit_s=60, **fields)


def enqueue(store, *wanted):
    return store.transact(lambda tx: [steps.enqueue(tx, each) for each in wanted])


def queued(store, actor="gongbu", **queue_name):
    queue = Queue(QueueName(actor, **queue_name).name, connection=store.redis, serializer=JSONSerializer)
    return [job.args[0] for job in queue.jobs]


def claim(store, queued, owner="worker"):
    return steps.claim(store, queued.id, queued.epoch, owner)


def test_an_armed_step_is_an_rq_job_that_holds_only_its_id_and_epoch(store):
    [queued] = enqueue(store, step("e1:work/甲 1"))
    [job] = Queue(QueueName("gongbu").name, connection=store.redis, serializer=JSONSerializer).jobs
    assert json.loads(job.data)[2:] == [["e1:work/甲 1", queued.epoch], {}]


def test_an_aborted_transaction_queues_nothing(store):
    def change(tx):
        steps.enqueue(tx, step("a"))
        raise RuntimeError

    with pytest.raises(RuntimeError):
        store.transact(change)
    assert store.redis.keys() == []


def test_only_one_worker_gets_a_step(store):
    [queued] = enqueue(store, step("a"))
    assert claim(store, queued, "first").step == queued
    assert claim(store, queued, "second") is None
    assert claim(store, queued, "first").step == queued


@pytest.mark.parametrize(
    "change",
    [
        lambda tx: steps.enqueue(tx, step("a")),
        lambda tx: steps.park(tx, "a"),
        lambda tx: steps.drop(tx, "a"),
        lambda tx: (steps.drop(tx, "a"), steps.enqueue(tx, step("a"))),
    ],
    ids=["queued", "parked", "dropped", "dropped and queued"],
)
def test_an_attempt_is_fenced_once_its_step_moves_on(store, change):
    [queued] = enqueue(store, step("a"))
    claim(store, queued)
    store.transact(lambda tx: steps.fence(tx, queued))
    assert steps.renew(store, queued)
    store.transact(change)
    assert not steps.renew(store, queued)
    with pytest.raises(Fenced):
        store.transact(lambda tx: steps.fence(tx, queued))


def test_other_steps_and_lease_renewals_never_restart_a_transaction(store):
    [queued, other] = enqueue(store, step("a", needs_slot=True), step("b", needs_slot=True))
    claim(store, queued)
    attempts = []

    def change(tx):
        steps.fence(tx, queued)
        steps.enqueue(tx, step("c", needs_slot=True))
        if not attempts:
            store.redis.zincrby(queues.PREFIX + "leases", -2, "a")
            assert steps.renew(store, queued)
            claim(store, other)
            enqueue(store, step("d", needs_slot=True))
        attempts.append(tx)

    store.transact(change)
    assert len(attempts) == 1


def test_steps_go_to_the_queue_of_their_urgency_and_their_host(store):
    enqueue(
        store,
        step("urgent", rank=-1),
        step("shop", project="商店"),
        step("home", project="商店", at_home=True),
    )
    assert queues.survey(store).backlog == {
        QueueName("gongbu", urgent=True): 1,
        QueueName("gongbu", where="商店"): 1,
        QueueName("gongbu", where=HOME): 1,
    }


def test_hastening_moves_a_queued_step_and_leaves_a_running_one_alone(store):
    running, _ = enqueue(store, step("running"), step("queued"))
    claim(store, running)
    store.transact(lambda tx: [steps.rerank(tx, id, -1) for id in ("running", "queued", "unknown")])
    assert (queued(store), queued(store, urgent=True)) == ([], ["queued"])
    store.transact(lambda tx: steps.fence(tx, running))


def test_a_delayed_step_is_queued_when_its_time_comes_and_no_sooner(store):
    at = time.time() + 0.15
    [_, later] = enqueue(store, step("soon", not_before=at), step("later", not_before=at + 600))
    until(lambda: queues.survey(store).backlog)
    assert time.time() >= at
    assert queued(store) == ["soon"]
    assert claim(store, later) is None
    assert 500 < queues.survey(store).next_due_s <= 600


def test_a_ministry_gets_three_clerks_for_its_best_ranked_steps(store):
    enqueue(
        store, *(step(f"s{rank}", rank=rank, needs_slot=True) for rank in (5, 4, 3, 2, 1)), step("inspection")
    )
    assert queued(store) == ["inspection", "s1", "s2", "s3"]
    store.transact(lambda tx: steps.rerank(tx, "s5", 0))
    store.transact(lambda tx: steps.drop(tx, "s2"))
    assert queued(store) == ["inspection", "s1", "s3", "s5"]


def test_twelve_clerks_in_all_are_spread_over_the_ministries(store):
    enqueue(store, *(step(f"{name}{n}", name, needs_slot=True) for name in MINISTRIES for n in range(3)))
    assert [len(queued(store, name)) for name in MINISTRIES] == [2] * 6
    queues.set_limits(store, Limits(clerks=13))
    assert sum(queues.survey(store).backlog.values()) == 13


def test_a_revived_step_keeps_its_slot_and_counts_its_deaths(store):
    first, *_ = enqueue(store, *(step(f"s{n}", needs_slot=True) for n in range(5)))
    claim(store, first)
    for _ in range(2):
        store.transact(lambda tx: steps.revive(tx, first.id, first.epoch, died=True))
    assert queued(store) == ["s0", "s1", "s2"]
    assert claim(store, store.get(STEPS, "s0")).deaths == 1


MOVES = st.tuples(
    st.sampled_from(["enqueue", "enqueue", "delay", "park", "drop", "rerank", "claim", "revive"]),
    st.sampled_from("abcdef"),
    st.integers(-1, 2),
)


@examples(max_examples=40, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(st.lists(MOVES, min_size=1, max_size=4), max_size=8))
def test_in_any_order_of_changes_slots_are_full_never_overfull_and_nothing_leaks(store, transactions):
    store.redis.flushall()
    queues.set_limits(store, Limits(clerks_per_ministry=2, clerks=3))
    actor = {id: "gongbu" if id < "d" else "hubu" for id in "abcdef"}
    runnable = set()

    def apply(tx, move, id, rank):
        stored = tx.get(STEPS, id)
        if move in ("enqueue", "delay"):
            not_before = time.time() + 600 if move == "delay" else 0
            steps.enqueue(tx, step(id, actor[id], rank=rank, needs_slot=True, not_before=not_before))
        elif move in ("park", "drop"):
            getattr(steps, move)(tx, id)
        elif move == "rerank":
            steps.rerank(tx, id, rank)
        elif stored and move == "claim":
            claim(store, stored)
        elif stored and id in runnable:
            steps.revive(tx, id, stored.epoch, died=True)
        if move == "enqueue":
            runnable.add(id)
        elif move in ("delay", "park", "drop"):
            runnable.discard(id)

    for moves in transactions:
        store.transact(lambda tx, moves=moves: [apply(tx, *move) for move in moves])
        survey = queues.survey(store)
        active = Counter(actor[lease.step] for lease in survey.leases)
        for queue_name, count in survey.backlog.items():
            assert len(queued(store, queue_name.actor, urgent=queue_name.urgent)) == count
            active[queue_name.actor] += count
        wanted = Counter(actor[id] for id in runnable)
        assert max(active.values(), default=0) <= 2
        assert active.total() == min(3, sum(min(2, count) for count in wanted.values()))
        assert not steps.unplaced(store)

    store.transact(lambda tx: [steps.drop(tx, id) for id in actor])
    assert {name.decode().rpartition(":")[2] for name in store.redis.scan_iter()} <= {
        "limits",
        "wanting",
        "queues",
    }
