from storage import roster
from storage.records.forms import RosterChange


def apply(store, change, agent="libu", **fields):
    change = RosterChange(agent=agent, change=change, reason="The record shows it", **fields)
    return store.transact(lambda tx: roster.apply(tx, change, 1, 0))


def test_changes_apply_to_their_own_agent(store):
    apply(store, "prompt", text="Use British spelling")
    apply(store, "specialist", name="translator", text="Translates contracts")
    apply(store, "revoke", agent="hubu", name="fetch_url")
    assert roster.in_force(store, "libu") == roster.AgentOverrides(
        additions=["Use British spelling"], specialists={"translator": "Translates contracts"}
    )
    assert roster.in_force(store, "hubu") == roster.AgentOverrides(revoked={"fetch_url"})


def test_undoing_a_change_brings_back_what_held_before_it(store):
    apply(store, "revoke", name="run")
    number = apply(store, "grant", name="run")
    assert roster.in_force(store, "libu") == roster.AgentOverrides(granted={"run"})
    assert store.transact(lambda tx: roster.undo(tx, number)).change.change == "grant"
    assert roster.in_force(store, "libu") == roster.AgentOverrides(revoked={"run"})
    assert [(each.number, each.undone) for each in roster.revisions(store)] == [(1, False), (2, True)]


def test_a_change_is_undone_only_once_and_only_if_it_exists(store):
    number = apply(store, "prompt", text="Be brief")
    store.transact(lambda tx: roster.undo(tx, number))
    assert [store.transact(lambda tx, n=n: roster.undo(tx, n)) for n in (number, 0, 9)] == [None] * 3
