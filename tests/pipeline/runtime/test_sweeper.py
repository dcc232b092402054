import pytest

from pipeline.runtime.sweeper import Sweeper
from storage.errors import FilesUnavailable


@pytest.mark.parametrize(
    ("fault", "traced"), [(FilesUnavailable("No space left"), False), (KeyError("a bug"), True)]
)
def test_failed_upkeep_rests_and_only_a_bug_logs_a_traceback(store, settings, caplog, fault, traced):
    def work():
        raise fault

    sweeper = Sweeper(store, settings)
    for _ in range(2):
        sweeper.guarded("the archive", work)
    assert caplog.text.count("Could not attend to the archive") == 1 and str(fault) in caplog.text
    assert ("Traceback" in caplog.text) == traced
