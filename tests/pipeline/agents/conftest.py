import pytest

from config.settings import ModelSettings
from config.words import flatten
from pipeline.engine.engine import Engine
from storage import blobs, dockets, outbox
from storage.records.chat import Chat, Person, Say, UserMessage
from tests.fakes.anthropic import FakeAnthropic
from tests.support.drain import drain
from tests.support.household import unattended
from tests.support.scripts import ScriptedCourt

CHAT = Chat(channel="terminal", id="local")


class Harness:
    """The real engine, queues and sandbox, with a scripted model."""

    emperor = Person(channel="terminal", id="owner")
    guest = Person(channel="terminal", id="visitor", role="guest")

    def __init__(self, store, settings, model):
        self.store, self.settings, self.model = store, settings, model
        self.chat = CHAT
        self.seen = model.seen

    def script(self, **phases):
        self.model.script = ScriptedCourt(**phases)

    def configure(self, **sections):
        self.settings = self.settings.model_copy(update=sections)

    def engine(self, act, until=None):
        """Act, then run until nothing can, or until the model has been asked in the phase `until`."""
        asked = len(self.model.requests)
        self.store.transact(lambda tx: act(Engine(tx, self.settings)))
        drain(
            self.store,
            self.settings,
            until=lambda: any(r.phase == until for r in self.model.requests[asked:]),
        )

    def message(self, text, sender=None, files=None, **fields):
        stored = [blobs.put_file(self.store, name, data) for name, data in (files or {}).items()]
        return UserMessage(chat=CHAT, sender=sender or self.emperor, text=text, files=stored, **fields)

    def say(self, text="Write a greeting", until=None, **fields):
        message = self.message(text, **fields)
        self.engine(lambda engine: engine.receive(message), until)

    def decide(self, option, text="", until=None):
        [decision] = dockets.open_decisions(self.store)
        message = UserMessage(chat=CHAT, sender=self.emperor, text=text)
        self.engine(lambda engine: engine.decide(decision.id, option, message), until)
        return decision

    def edict(self, id=1):
        return self.store.get(dockets.EDICTS, id)

    def delivered(self, id=1):
        return {file.name: blobs.get(self.store, file.blob) for file in self.edict(id).report.deliverables}

    def results(self, **wanted):
        """Every tool result that the model was sent, in order."""
        return [result for request in self.seen(**wanted) for result in request.results]

    @property
    def said(self):
        bodies = [letter.body for letter in outbox.waiting(self.store, CHAT)]
        return "\n".join(flatten(body.text) for body in bodies if isinstance(body, Say))


@pytest.fixture
def harness(store, settings):
    with FakeAnthropic(ScriptedCourt()) as model:
        access = ModelSettings(api_key=model.key, base_url=model.url)
        yield Harness(store, unattended(settings).model_copy(update={"model": access}), model)
        assert model.refused == []
