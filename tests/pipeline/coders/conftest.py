import pytest

from tests.fakes.anthropic import FakeAnthropic, say
from tests.pipeline.agents.conftest import Harness
from tests.support.coders import PLAN_DOUBLE, scripted
from tests.support.household import unattended
from tests.support.model_steps import changed
from tests.support.scripts import ScriptedCourt


class CoderHarness(Harness):
    def plays(self, script, **sections):
        self.settings = changed(
            changed(self.settings, **scripted(self.settings.home.parent, script)), **sections
        )

    def script(self, **phases):
        super().script(**{"plan": PLAN_DOUBLE, "work": say("Go on.")} | phases)

    @property
    def prompts(self):
        """What a script has sent to its model."""
        return [request.text for request in self.seen(phase="work") if not request.tools]


@pytest.fixture
def court(store, settings):
    with FakeAnthropic(ScriptedCourt()) as model:
        harness = CoderHarness(store, changed(unattended(settings), model=model.settings), model)
        harness.script()
        yield harness
        assert model.refused == []
