"""The two worst moments for a kill, which a random one seldom finds, tried at every commit of an edict."""

from collections import Counter
from contextlib import suppress

import pytest
from redis import WatchError

from config.settings import ModelSettings, SandboxSettings
from pipeline.engine.engine import Engine
from pipeline.runtime.runner import perform
from pipeline.runtime.sweeper import Sweeper
from storage import blobs, dockets, ledger, outbox, queues
from storage.records.chat import Chat, Person, Send, UserMessage
from storage.store import Store, Tx
from tests.chaos import orders, verdict
from tests.fakes.anthropic import FakeAnthropic
from tests.support.drain import drain

CHAT = Chat(channel="terminal", id="local")
EMPEROR = Person(channel="terminal", id="local")


class Killed(BaseException):
    pass


@pytest.fixture
def carry_out(store, settings):
    """Carries an order out on an empty store, and returns all that came of it."""

    def carry_out(perform=perform, then=lambda: None):
        store.redis.flushall()
        with FakeAnthropic(orders.answer, key=None) as model:
            changes = {
                "model": ModelSettings(api_key="dummy", base_url=model.url),
                "sandbox": SandboxSettings(mode="none"),
            }
            court = settings.model_copy(update=changes)
            message = UserMessage(chat=CHAT, sender=EMPEROR, text=orders.Order(1, "full").text)
            store.transact(lambda tx: Engine(tx, court).receive(message))
            then()
            while not dockets.closed_ids(store, 1):
                Sweeper(store, court).revive(queues.survey(store).leases, died=False)
                with suppress(Killed):
                    assert drain(store, court, perform=perform), "The edict is stuck"
        [edict] = store.all(dockets.EDICTS)
        bodies = [each.body for each in outbox.waiting(store, CHAT)]
        return {
            "course": verdict.course(store, edict),
            "messages": Counter(type(body) for body in bodies),
            "files": {s.file.name: blobs.get(store, s.file.blob) for s in bodies if isinstance(s, Send)},
            "calls": len(model.requests),
            "calls charged": ledger.total(store).calls,
        }

    return carry_out


def lose_every_first_answer(patch):
    """The store commits and dies before it can say so. The client then runs the change again."""
    transact, commit, unanswered = Store.transact, Tx.commit, []

    def forgetful_transact(store, change):
        unanswered[:] = [change]
        return transact(store, change)

    def unanswered_commit(tx):
        commit(tx)
        if unanswered:
            unanswered.clear()
            raise WatchError

    patch.setattr(Store, "transact", forgetful_transact)
    patch.setattr(Tx, "commit", unanswered_commit)


def die_after_one_checkpoint(run):
    commit = run.commit

    def last_commit(change):
        commit(change)
        raise Killed

    run.commit = last_commit
    return perform(run)


def test_nothing_changes_if_every_commit_loses_its_answer_or_is_its_workers_last(carry_out, monkeypatch):
    calm = carry_out()
    assert calm["files"] == orders.Order(1, "full").files
    with monkeypatch.context() as patch:
        assert carry_out(then=lambda: lose_every_first_answer(patch)) == calm
    assert carry_out(die_after_one_checkpoint) == calm
