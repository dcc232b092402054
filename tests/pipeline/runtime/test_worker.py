import errno
import math
import time
from threading import Event

import pytest
import redis

from config.settings import Project
from config.words import flatten
from pipeline.engine.engine import Engine
from pipeline.rules.events import Answered, Baselined
from pipeline.runtime.hosts import WorkerHost
from pipeline.runtime.runner import MOST_DEATHS, StepRunner
from pipeline.runtime.sweeper import Sweeper
from pipeline.sandbox.process import DISK_FULL
from storage import audit, dockets, outbox, preferences, queues, steps
from storage.queues import HOME, QueueName
from storage.records.chat import Chat, Person, Say, UserMessage
from storage.records.forms import Prose
from storage.records.owner import Preferences
from storage.steps import STEPS, Fenced
from storage.store import Store
from tests.support.drain import drain
from tests.support.waiting import until

CHAT = Chat(channel="terminal", id="local")


@pytest.fixture
def step(store, settings):
    """The triage of one greeting."""
    message = UserMessage(chat=CHAT, sender=Person(channel="terminal", id="local"), text="hello")
    store.transact(lambda tx: Engine(tx, settings).receive(message))
    [step] = store.all(STEPS)
    return step


def greet(run):
    return Answered(Prose(text="Good morning"))


def never(run):
    pytest.fail("The step must not run")


def said(store):
    return [
        flatten(letter.body.text) for letter in outbox.waiting(store, CHAT) if isinstance(letter.body, Say)
    ]


def recorded(store):
    return "\n".join([*said(store), *(entry.reason for entry in audit.entries(store))])


def attempt(store, settings, step, perform, on_hang=lambda: None):
    StepRunner(store, settings, perform, on_hang).run(step.id, step.epoch, "worker")


def rearmed(store, step, **changes):
    return store.transact(lambda tx: steps.enqueue(tx, step.model_copy(update=changes)))


def test_a_step_runs_once_through_rq_and_leaves_nothing_behind(store, settings, step):
    store.transact(lambda tx: steps.push_again(tx, step.id))
    assert drain(store, settings, perform=greet) == 1
    attempt(store, settings, step, never)
    assert said(store) == ["Good morning"]
    assert store.all(STEPS) == store.redis.keys("rq:job:*") == store.redis.keys("rq:queue:*") == []


def test_an_attempt_that_loses_its_step_is_stopped_and_its_answer_changes_nothing(store, settings, step):
    def perform(run):
        store.transact(lambda tx: steps.park(tx, step.id))
        assert run.stop.wait(30)
        return greet(run)

    attempt(store, settings, step, perform)
    assert recorded(store) == ""


def test_a_running_attempt_keeps_its_lease(store, settings, step):
    def perform(run):
        store.redis.zadd(queues.PREFIX + "leases", {step.id: 0})
        until(lambda: not queues.survey(store).leases[0].expired)
        return greet(run)

    attempt(store, settings, step, perform)
    assert said(store) == ["Good morning"]


def test_an_unexpected_error_is_a_failure_without_its_secrets(store, settings, step):
    def perform(run):
        raise ValueError("refused sk-ant-" + "k" * 30 + " \udc80")

    attempt(store, settings, step, perform)
    assert "ValueError: refused [redacted]" in recorded(store)


def test_a_step_that_breaks_on_a_full_disk_is_tried_again_and_its_agent_is_not_blamed(
    store, settings, step, monkeypatch
):
    def perform(run):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("pipeline.runtime.runner.FULL_BELOW_BYTES", math.inf)
    attempt(store, settings, step, perform)
    assert f"The disk that holds {settings.home} is full" in recorded(store)
    assert dockets.court(store).health == {}
    drain(store, settings, perform=greet)
    assert said(store) == ["Good morning"]


def test_a_step_whose_git_is_stopped_to_spare_the_disk_is_tried_again(store, settings, step, caplog):
    def perform(run):
        raise RuntimeError(f"git failed: {DISK_FULL}")

    attempt(store, settings, step, perform)
    assert "is full" in recorded(store) and "Traceback" not in caplog.text
    drain(store, settings, perform=greet)
    assert said(store) == ["Good morning"]


def test_checks_that_end_on_a_full_disk_are_run_again(store, settings, step, monkeypatch):
    monkeypatch.setattr("pipeline.runtime.runner.FULL_BELOW_BYTES", math.inf)
    attempt(store, settings, step, lambda run: Baselined([]))
    assert "is full. Free some space. (The checks will be run again.)" in recorded(store)
    drain(store, settings, perform=greet)
    assert said(store) == ["Good morning"]


def test_an_outage_of_the_store_is_not_the_steps_failure(store, settings, step):
    def perform(run):
        Store(redis.Redis.from_url(f"unix://{settings.home}/gone")).read("anything")

    with pytest.raises(redis.ConnectionError):
        attempt(store, settings, step, perform)
    assert recorded(store) == ""
    Sweeper(store, settings).revive(queues.survey(store).leases)
    drain(store, settings, perform=greet)
    assert said(store) == ["Good morning"]


def test_an_attempt_past_its_limit_ends_as_a_timeout(store, settings, step):
    def perform(run):
        assert run.stop.wait(30)
        raise Fenced

    attempt(store, settings, rearmed(store, step, limit_s=0.01), perform)
    assert "did not finish within" in recorded(store)


def test_an_attempt_that_will_not_stop_times_out_and_ends_its_worker(store, settings, step, monkeypatch):
    monkeypatch.setattr("pipeline.runtime.runner.GRACE_S", 0)
    ended, seen = Event(), []

    def perform(run):
        assert ended.wait(30)
        seen.append(recorded(store))

    attempt(store, settings, rearmed(store, step, limit_s=0.01), perform, ended.set)
    assert "did not finish within" in seen[0]


def test_a_step_that_keeps_killing_its_worker_is_given_up(store, settings, step):
    for _ in range(MOST_DEATHS):
        assert steps.claim(store, step.id, step.epoch, "doomed")
        Sweeper(store, settings).revive(queues.survey(store).leases)
        step = store.get(STEPS, step.id)
    attempt(store, settings, step, never)
    assert f"died {MOST_DEATHS} times" in recorded(store)


def test_an_outcome_that_cannot_be_recorded_becomes_a_failure(store, settings, step):
    attempt(store, settings, step, lambda run: Answered(Prose.model_construct(text=object())))
    assert "Error" in recorded(store)
    assert "abandoned" not in [entry.action for entry in audit.entries(store)]
    assert queues.survey(store).leases == []


@pytest.mark.parametrize("table", [dockets.DESKS, STEPS], ids=["docket", "step"])
def test_a_damaged_record_sets_its_step_aside_aloud_until_the_next_start(store, settings, step, table):
    name = table.key(step.id if table is STEPS else step.docket)
    sound = store.redis.getset(name, "{damaged")
    sweeper = Sweeper(store, settings)
    assert drain(store, settings, perform=never) == 1
    sweeper.tidy()
    assert drain(store, settings, perform=never) == 0
    [notice] = said(store)
    assert f"{name} is damaged" in notice

    store.redis.set(name, sound)
    sweeper.reopen()
    sweeper.tidy()
    drain(store, settings, perform=greet)
    assert said(store) == [notice, "Good morning"]


@pytest.mark.parametrize("lost", ["rq:queue:*", "rq:job:*", "rq:*", "*queue*"])
def test_a_step_that_has_fallen_out_of_its_queue_is_put_back(store, settings, step, lost):
    store.redis.delete(*store.redis.keys(lost))
    Sweeper(store, settings).tidy()
    drain(store, settings, perform=greet)
    assert said(store) == ["Good morning"]


def test_dead_jobs_and_workers_are_removed_from_rq(store, settings, step):
    live = set(store.redis.keys("rq:*"))
    store.redis.hset(queues.JOB_PREFIX + "dead", "status", "queued")
    for registry in ("rq:workers", f"rq:workers:{QueueName('taizi').name}"):
        store.redis.sadd(registry, "rq:worker:killed")
    Sweeper(store, settings).tidy()
    assert set(store.redis.keys("rq:*")) == live


def test_one_damaged_docket_does_not_stop_the_timers_of_the_others(store, settings, step):
    def hold(tx):
        desk = dockets.desk(tx, CHAT)
        desk.holds["outage"] = time.time()
        dockets.save(tx, desk)

    store.transact(hold)
    store.redis.set(dockets.EDICTS.key(1), "{damaged")
    store.redis.zadd(dockets.TIMERS, {dockets.edict_key(1): 0})
    Sweeper(store, settings).fire_timers()
    assert dockets.desk(store, CHAT).holds == {}


def test_a_host_serves_the_projects_it_has_and_only_the_gateway_serves_home_steps(store, settings):
    projects = {"here": str(settings.home), "elsewhere": "/no/such/folder", "url": "git@example.test:a/b"}
    settings = settings.model_copy(update={"projects": {n: Project(repo=r) for n, r in projects.items()}})
    chosen = Preferences(projects={"chat": Project(repo="https://example.test/c.git")})
    store.transact(lambda tx: preferences.save(tx, chosen))
    queue_names = WorkerHost(store, settings, gateway=False, actors=["hubu"]).queue_names()
    assert {queue_name.where for queue_name in queue_names} == {"", "here", "url", "chat"}
    assert {queue_name.actor for queue_name in queue_names} == {"hubu"}
    queue_names = WorkerHost(store, settings).queue_names()
    assert QueueName("workshop", where=HOME) in queue_names
    assert [queue_name.urgent for queue_name in queue_names] == sorted(
        (queue_name.urgent for queue_name in queue_names), reverse=True
    )


def test_a_projects_step_waits_for_a_host_that_has_it_and_fails_aloud_if_none_does(store, settings, step):
    rearmed(store, step, project="shop")
    elsewhere = settings.model_copy(update={"projects": {"shop": Project(repo=str(settings.home))}})
    WorkerHost(store, elsewhere, gateway=False).advertise()
    assert drain(store, settings, perform=never) == 0
    store.redis.delete(queues.PREFIX + "offers")
    drain(store, settings, perform=never, until=lambda: recorded(store))
    assert "No running host has the project shop" in recorded(store)
