"""The tree that an edict starts from."""

from contextlib import suppress
from io import BytesIO
from zipfile import ZipFile

from pipeline import projects
from pipeline.engine.attempt import Attempt
from pipeline.projects.mirror import Mirror
from pipeline.rules.events import Prepared, Trial
from pipeline.rules.trial import needs_an_answer
from pipeline.steps.deliverables import archive_name, patch_name
from pipeline.steps.publish import published_ref
from pipeline.steps.trial import before_planning
from pipeline.workspace.attachments import FOLDER, attachment_paths, free_name
from pipeline.workspace.scratch_repo import EXECUTABLE, FILE, ScratchRepo, Tree, open_scratch_repo
from storage import blobs
from storage.dockets import EDICTS
from storage.errors import FileGone
from storage.records.edict import Edict
from storage.records.work import Snapshot


def prepare(attempt: Attempt) -> Prepared | Trial:
    edict = attempt.edict
    with open_scratch_repo(attempt.scope) as repo:
        origin, tree = (edict.head, repo.tree(edict.head)) if edict.head else _origin(attempt, repo)
        before = repo.tree(origin) if origin else None
        _attach(attempt, repo, tree, edict, skip=len(edict.attachments) if edict.head else 0)
        if origin is None or tree != before:
            commit = repo.commit(
                repo.write(tree), origin.commit if origin else None, "Add the emperor's files"
            )
            origin = repo.save(commit, origin)
    trial = before_planning(attempt, origin) if edict.head is None else None
    if trial and needs_an_answer(trial):
        return trial
    return Prepared(origin, slow_tests=bool(trial and trial.problem == "slow"))


def _origin(attempt: Attempt, repo: ScratchRepo) -> tuple[Snapshot | None, Tree]:
    """The commit to build on, and the files to begin with."""
    edict = attempt.edict
    earlier = _followed(attempt, edict)
    if earlier and edict.update and edict.update.start:
        tree = repo.tree(edict.update.start)
        _attach(attempt, repo, tree, earlier)
        return edict.update.start, tree
    merged = earlier is not None and _merged_upstream(attempt, earlier)
    if earlier and earlier.head and earlier.project == edict.project and not merged:
        with suppress(FileGone):
            head = _taken_over(attempt, earlier.head)
            return head, repo.tree(head)
        if edict.project:
            head = _project_result(attempt, repo, earlier, earlier.head)
            tree = repo.tree(head)
            _attach(attempt, repo, tree, earlier)
            return head, tree
    base = None
    if edict.project:
        commit = projects.head(attempt.settings, edict.project, attempt.stop)
        base = Snapshot(commit=commit, base=commit)
    tree = repo.tree(base) if base else {}
    if earlier:
        (_attach if merged else _restore)(attempt, repo, tree, earlier)
    return base, tree


def _merged_upstream(attempt: Attempt, earlier: Edict) -> bool:
    """Whether the project has its work, through a pull request. A checkout may not have pulled it yet."""
    pushed_to = earlier.update.holder if earlier.update and earlier.update.spent else earlier.id
    holder = earlier if earlier.pull_request else attempt.store.get(EDICTS, pushed_to)
    if not (earlier.project and holder and holder.pull_request and holder.pull_request.state == "merged"):
        return False
    return Mirror(attempt.settings, earlier.project).checkout is None


def _followed(attempt: Attempt, edict: Edict) -> Edict | None:
    return attempt.store.get(EDICTS, edict.follows) if edict.follows else None


def _taken_over(attempt: Attempt, head: Snapshot) -> Snapshot:
    """The same snapshot, in bundles that last as long as this edict. Raises `FileGone` if they expired."""
    scope = blobs.work_scope(attempt.edict.id)
    copies = [blobs.put(attempt.store, blobs.get(attempt.store, bundle), scope) for bundle in head.bundles]
    return head.model_copy(update={"bundles": copies})


def _project_result(attempt: Attempt, repo: ScratchRepo, earlier: Edict, expired: Snapshot) -> Snapshot:
    """An earlier edict's branch where this host has it, or else its patch applied to its base."""
    assert earlier.project and expired.base
    base = Snapshot(commit=expired.base, base=expired.base)
    repo.load(base)
    if commit := Mirror(attempt.settings, earlier.project).resolve(published_ref(expired)):
        return repo.save(commit, base)
    for file in earlier.integration.files if earlier.integration else []:
        if file.name == patch_name(earlier):
            repo.git("read-tree", base.commit)
            repo.git("apply", "--cached", "--whitespace=nowarn", stdin=blobs.get(attempt.store, file.blob))
            return repo.save(repo.commit(repo.line("write-tree"), base.commit, earlier.title), base)
    return base


def _restore(attempt: Attempt, repo: ScratchRepo, tree: Tree, earlier: Edict) -> None:
    """Add what an earlier edict was given and what it delivered, which never expire."""
    if (first := _followed(attempt, earlier)) and first.id < earlier.id:
        _restore(attempt, repo, tree, first)
    _attach(attempt, repo, tree, earlier)
    delivered: Tree = {}
    for file in earlier.integration.files if earlier.integration else []:
        data = blobs.get(attempt.store, file.blob)
        if file.name != archive_name(earlier):
            delivered[file.name] = repo.add(data)
            continue
        with ZipFile(BytesIO(data)) as archive:
            for member in archive.infolist():
                mode = EXECUTABLE if member.external_attr >> 16 & 0o100 else FILE
                delivered[member.filename] = repo.add(archive.read(member), mode)
    tree.update(
        {(FOLDER if attempt.edict.project else "") + path: entry for path, entry in delivered.items()}
    )


def _attach(attempt: Attempt, repo: ScratchRepo, tree: Tree, sender: Edict, skip: int = 0) -> None:
    """Put an edict's attachments where they belong in the running edict's tree."""
    paths = attachment_paths(sender.model_copy(update={"project": attempt.edict.project}))
    for path, file in list(zip(paths, sender.attachments + sender.late_files, strict=True))[skip:]:
        entry = repo.add(blobs.get(attempt.store, file.blob))
        if tree.get(path) != entry:
            _move_aside(tree, path, paths)
            tree[path] = entry


def _move_aside(tree: Tree, path: str, reserved: list[str]) -> None:
    """Give an earlier file or folder at this path a numbered name, so that nothing is overwritten."""
    depth = path.count("/") + 1
    aside = free_name(path, [*reserved, *("/".join(name.split("/")[:depth]) for name in tree)])
    for name in [name for name in tree if name == path or name.startswith(path + "/")]:
        tree[aside + name.removeprefix(path)] = tree.pop(name)
