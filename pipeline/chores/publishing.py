"""A project edict's branch, what may be done with it after a tap, and doing that (rule F5)."""

from pipeline.chores.deliverables import without_attachments
from pipeline.chores.vault import Vault, open_vault
from pipeline.projects import ProjectError, branches
from pipeline.projects.actions import Action
from pipeline.projects.branches import Push
from pipeline.projects.merging import Merger
from pipeline.projects.mirror import Mirror
from pipeline.rules.events import ErrandBegun, ErrandRan, Published
from pipeline.run import Run
from pipeline.workshop.errors import WorkshopError
from storage.records.tasks import Errand
from storage.records.work import Offer, Publication, Snapshot
from storage.store import StoreError


def published_ref(head: Snapshot) -> str:
    """Where the mirror keeps the published form of a head, which outlasts its bundles."""
    return f"refs/published/{head.commit}"


def publish(run: Run) -> Published:
    try:
        mirror, commit = _adopt(run)
        assert run.edict.head
        # With nothing changed there is no branch, but an action may still be wanted.
        branch = None if commit == run.edict.head.base else branches.publish(mirror, run.edict.id, commit)
        deeds = _deeds(run, mirror, branch, commit)
        offers = [Offer(name=name, command=deed.command) for name, deed in deeds.items()]
    except (ProjectError, StoreError, WorkshopError) as error:
        return Published(Publication(branch=None, problem=str(error)))
    return Published(Publication(branch=branch, offers=offers))


def run_errand(run: Run, errand: Errand) -> ErrandRan:
    if errand.begun:
        return ErrandRan(False, run.words.line("chore.errand_cut_off", command=errand.offer.command))
    try:
        mirror, commit = _adopt(run)
        branch = run.edict.publication.branch if run.edict.publication else None
        deed = _deeds(run, mirror, branch, commit).get(errand.offer.name)
        # The tap approved one exact command. The settings or the checkout may have changed since.
        if deed is None or deed.command != errand.offer.command:
            key = "chore.merge_changed" if errand.offer.name == "merge" else "chore.errand_changed"
            return ErrandRan(False, run.words.line(key, command=errand.offer.command))
        run.report(ErrandBegun())
        return ErrandRan(True, deed.run())
    except (ProjectError, StoreError, WorkshopError) as error:
        return ErrandRan(False, str(error))


def _deeds(run: Run, mirror: Mirror, branch: str | None, commit: str) -> dict[str, Merger | Push | Action]:
    deeds: dict[str, Merger | Push | Action | None] = {}
    if branch:
        assert run.edict.head and run.edict.head.base
        deeds["merge"] = Merger.plan(mirror, branch, commit, run.edict.head.base)
        deeds["push"] = Push.plan(mirror, branch, commit, run.edict.title)
    for name in run.edict.actions:
        if name in mirror.project.actions:
            deeds[f"action:{name}"] = Action(mirror, name, commit)
    return {name: deed for name, deed in deeds.items() if deed}


def _adopt(run: Run) -> tuple[Mirror, str]:
    """The project's mirror, and in it the edict's history without the attachments."""
    head = run.edict.head
    assert head and run.edict.project
    mirror = Mirror(run.settings, run.edict.project, run.stop)
    if commit := mirror.resolve(published_ref(head)):
        return mirror, commit
    with open_vault(run) as vault:
        vault.load(head)
        commit = _rewrite(vault, head)
        with mirror.locked():
            branches.copy(mirror, vault.path, mirror.path, commit)
            mirror.host.git(mirror.path, "update-ref", published_ref(head), commit)
    return mirror, commit


def _rewrite(vault: Vault, head: Snapshot) -> str:
    """The same head always gives the same commits, so a follow-up's branch continues the earlier one."""
    assert head.base
    tip, previous = head.base, vault.listing(head.base)
    log = vault.git(
        "log", "--reverse", "-z", "--date=raw", "--format=%H%n%ad%n%B", f"{head.base}..{head.commit}"
    )
    for record in log.decode(errors="replace").split("\0")[:-1]:
        commit, date, message = record.split("\n", 2)
        tree = without_attachments(vault.listing(commit), previous)
        if tree != previous:
            tip, previous = vault.commit(vault.write(tree), tip, message, date), tree
    return tip
