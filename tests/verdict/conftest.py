import pytest

from tests.pipeline.agents.conftest import harness
from tests.verdict.court import Court

__all__ = ["harness"]


@pytest.fixture
def court(harness, tmp_path):
    return Court(harness, tmp_path)
