import sys

import pytest

from storage import audit, dockets
from tests.chaos import verdict
from tests.chaos.figures import table
from tests.chaos.killer import SHARES
from tests.chaos.run import Plan, run
from tests.support.process import Bot


@pytest.mark.skipif(sys.platform != "linux", reason="needs the names of processes")
@pytest.mark.slow
def test_a_short_chaos_run_finds_no_fault_and_would_notice_a_step_that_committed_twice(tmp_path):
    outcome = run(tmp_path, Plan(1, edicts=4, kills=10, channels=("telegram", "signal"), shapes=("fast",)))
    assert outcome.faults == []
    assert outcome.killer.kills.keys() == SHARES.keys()
    assert "| 4 of 4 |" in table(outcome)

    with Bot(tmp_path / "home").store() as store:
        edict = store.get(dockets.EDICTS, outcome.exchanges[-1].reported)
        merged = next(entry for entry in audit.entries(store, edict.id) if entry.action == "merged")
        store.transact(lambda tx: audit.append(tx, merged))
        [fault] = verdict.of_edicts(store, outcome.exchanges, calm=outcome.exchanges[:1])
    assert "('merged', None, None): 1} too often" in fault
