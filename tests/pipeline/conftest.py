import pytest

from tests.fakes.anthropic import FakeAnthropic
from tests.support.model_steps import Steps


@pytest.fixture
def model():
    with FakeAnthropic() as fake:
        yield fake
    assert fake.refused == []


@pytest.fixture
def steps(store, settings, model):
    return Steps(store, settings, model)
