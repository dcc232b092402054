"""Real steps for testing the model layer, without the court's rules choosing them."""

from config.settings import Settings
from pipeline.engine.attempt import Attempt
from pipeline.rules.routing import step_for
from storage import dockets, steps
from storage.records.chat import Chat, Person, UserMessage
from storage.records.docket import Step
from storage.records.edict import Edict, State
from storage.records.tasks import LookInto, Triage, WritePlan

CHAT = Chat(channel="terminal", id="local")
EMPEROR = Person(channel="terminal", id="local")


def user_message(text):
    return UserMessage(chat=CHAT, sender=EMPEROR, text=text)


def changed(settings, **sections):
    """The settings with these keys laid over them, as in `changed(settings, limits={"turns": 3})`."""
    values = settings.model_dump()
    for name, value in sections.items():
        values[name] = (values[name] or {}) | value if isinstance(value, dict) else value
    return Settings.model_validate(values)


class Steps:
    def __init__(self, store, settings, model):
        self.store = store
        self.settings = changed(settings, model=model.settings)
        self.edict = Edict(
            key="e1",
            chat=CHAT,
            id=1,
            title="A test edict",
            summary="",
            request="Do it.",
            sender=EMPEROR,
            created_at=0,
            state=State.ZHONGSHU,
        )

    def configure(self, **sections):
        self.settings = changed(self.settings, **sections)

    def run(self, step="d1", agent="zhongshu", task=None, **fields):
        """An attempt at the step, which fences any earlier one. An edict's steps share a conversation."""
        at_desk = isinstance(task, Triage | LookInto)
        docket = dockets.desk(self.store, CHAT) if at_desk else self.edict
        step = Step(id=step, agent=agent, task=task or WritePlan(), conversation="talk", **fields)
        docket.steps = {step.id: step}

        def enqueue(tx):
            dockets.save(tx, docket)
            return steps.enqueue(tx, step_for(docket, step, self.settings))

        queued = self.store.transact(enqueue)
        return Attempt(self.store, self.settings, queued, step, docket, dockets.court(self.store))

    def revoke(self, run):
        self.store.transact(lambda tx: steps.drop(tx, run.queued.id))
        run.stop.set()
