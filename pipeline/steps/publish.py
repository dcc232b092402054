"""A project edict's branch, what may be done with it after a tap, and doing that (rule F5)."""

from pipeline.engine.attempt import Attempt
from pipeline.projects import ProjectError, host_actions
from pipeline.projects.host_actions import Action, Merger, Push
from pipeline.projects.incoming import Incoming
from pipeline.projects.mirror import Mirror
from pipeline.rules.events import HostActionBegun, HostActionRan, Published, Unpublished
from pipeline.steps import pushes
from pipeline.steps.deliverables import without_attachments
from pipeline.workspace import WorkspaceError
from pipeline.workspace.scratch_repo import ScratchRepo, open_scratch_repo
from storage.dockets import EDICTS
from storage.errors import FileGone
from storage.records.tasks import RunHostAction
from storage.records.work import HostAction, Publication, Snapshot
from storage.store import StoreError


def published_ref(head: Snapshot) -> str:
    """Where the mirror keeps the published form of a head, which outlasts its bundles."""
    return f"refs/published/{head.commit}"


def publish(attempt: Attempt) -> Published:
    try:
        mirror, commit = _adopt(attempt)
        assert attempt.edict.head
        _remove_stale_branches(attempt, mirror, but=commit)
        # With nothing changed there is no branch, but an action may still be wanted.
        branch = (
            None
            if commit in (attempt.edict.head.base, attempt.edict.update and attempt.edict.update.onto)
            else host_actions.publish(
                mirror, attempt.edict.id, commit, lambda: attempt.commit(lambda _: None)
            )
        )
        actions = _host_actions(attempt, mirror, branch, commit)
        offers = [HostAction(name=name, command=action.command) for name, action in actions.items()]
        publication = Publication(
            branch=branch, offers=offers, commit=commit, needs_a_tap=pushes.needs_a_tap(attempt)
        )
        # An update brings only its own change, which the report has already.
        if branch and (publication.merge or not attempt.edict.update):
            _describe(attempt, mirror, publication, actions.get("merge"))
    except (ProjectError, FileGone, WorkspaceError) as error:
        return Published(Publication(branch=None, problem=str(error)))
    return Published(publication)


def _describe(attempt: Attempt, mirror: Mirror, publication: Publication, merger: object) -> None:
    """Add what a merge would bring: to the owner's checkout, or else to the project as last fetched."""
    home, target = mirror.path, "base"
    if isinstance(merger, Merger) and publication.merge:
        home, target = merger.checkout, merger.target
        publication.merge.target = target
    incoming = Incoming.of(mirror.host, home, target, publication.commit)
    publication.diffstat = incoming.diffstat() if incoming else ""
    edict = attempt.edict
    while (earlier := attempt.store.get(EDICTS, edict.follows or 0)) and earlier.id < edict.id:
        edict = earlier
        commit = mirror.resolve(published_ref(edict.head)) if edict.head else None
        if commit and (its := Incoming.of(mirror.host, home, target, commit)) and its.paths:
            publication.includes.insert(0, edict.id)


def unpublish(attempt: Attempt) -> Unpublished:
    assert attempt.edict.project
    mirror = Mirror(attempt.settings, attempt.edict.project, attempt.stop)
    return Unpublished(_remove_stale_branches(attempt, mirror))


def _remove_stale_branches(attempt: Attempt, mirror: Mirror, but: str | None = None) -> list[str]:
    """Returns those that stay."""
    commits = {mirror.resolve(published_ref(head)) for head in attempt.edict.half_published}
    return [
        branch
        for commit in commits
        if commit and commit != but
        for branch in host_actions.unpublish(mirror, attempt.edict.id, commit)
    ]


def run_host_action(attempt: Attempt, task: RunHostAction) -> HostActionRan:
    if task.begun:
        return HostActionRan(
            False, attempt.words.line("step.host_action_cut_off", command=task.offer.command)
        )
    try:
        mirror, commit = _adopt(attempt)
        branch = attempt.edict.publication.branch if attempt.edict.publication else None
        if branch and task.offer.pushes:
            return pushes.run(attempt, task.offer, mirror, branch, commit)
        action = _host_actions(attempt, mirror, branch, commit).get(task.offer.name)
        # The tap approved one exact command. The settings or the checkout may have changed since.
        if action is None or isinstance(action, Push) or action.command != task.offer.command:
            key = "step.merge_changed" if task.offer.name == "merge" else "step.host_action_changed"
            return HostActionRan(False, attempt.words.line(key, command=task.offer.command))
        attempt.report(HostActionBegun())
        return HostActionRan(True, action.run())
    except (ProjectError, StoreError, WorkspaceError) as error:
        return HostActionRan(False, str(error))


def _host_actions(
    attempt: Attempt, mirror: Mirror, branch: str | None, commit: str
) -> dict[str, Merger | Push | Action]:
    actions: dict[str, Merger | Push | Action | None] = {}
    if branch:
        assert attempt.edict.head and attempt.edict.head.base
        # Work that CI or a reviewer asked for belongs on the pull request.
        if not attempt.edict.feedback:
            actions["merge"] = Merger.plan(mirror, branch, commit, attempt.edict.head.base)
        actions |= pushes.offered(attempt, mirror, branch, commit)
    for name in attempt.edict.actions:
        if name in mirror.project.actions:
            actions[f"action:{name}"] = Action(mirror, name, commit)
    return {name: action for name, action in actions.items() if action}


def _adopt(attempt: Attempt) -> tuple[Mirror, str]:
    """The project's mirror, and in it the edict's history without the attachments."""
    head = attempt.edict.head
    assert head and attempt.edict.project
    mirror = Mirror(attempt.settings, attempt.edict.project, attempt.stop)
    if commit := mirror.resolve(published_ref(head)):
        return mirror, commit
    with open_scratch_repo(attempt.scope) as repo:
        repo.load(head)
        commit = pushes.on_pull_request(attempt.edict, repo, _rewrite(repo, head))
        with mirror.locked():
            host_actions.copy(mirror, repo.path, mirror.path, commit)
            mirror.host.git(mirror.path, "update-ref", published_ref(head), commit)
    return mirror, commit


def _rewrite(repo: ScratchRepo, head: Snapshot) -> str:
    """The same head always gives the same commits, so a follow-up's branch continues the earlier one."""
    assert head.base
    tip, previous = head.base, repo.listing(head.base)
    for commit in repo.log(head.base, head.commit):
        tree = without_attachments(repo.listing(commit.id), previous)
        if tree != previous:
            tip, previous = repo.commit(repo.write(tree), tip, commit.message, commit.date), tree
    return tip
