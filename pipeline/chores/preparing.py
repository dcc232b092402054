"""The tree that an edict starts from."""

from contextlib import suppress
from io import BytesIO
from zipfile import ZipFile

from pipeline import projects
from pipeline.chores.attachments import FOLDER, attachment_paths, free_name
from pipeline.chores.deliverables import archive_name, patch_name
from pipeline.chores.publishing import published_ref
from pipeline.chores.vault import EXECUTABLE, FILE, Tree, Vault, open_vault
from pipeline.projects.mirror import Mirror
from pipeline.rules.events import Failed, Prepared
from pipeline.run import Run
from pipeline.workshop.errors import WorkshopError
from pipeline.workshop.workspace import open_workspace
from storage import blobs
from storage.dockets import EDICTS
from storage.records.edict import Edict
from storage.records.work import Snapshot
from storage.store import StoreError


def prepare(run: Run) -> Prepared | Failed:
    edict = run.edict
    with open_vault(run) as vault:
        origin, tree = (edict.head, vault.tree(edict.head)) if edict.head else _origin(run, vault)
        before = vault.tree(origin) if origin else None
        _attach(run, vault, tree, edict, skip=len(edict.attachments) if edict.head else 0)
        if origin is None or tree != before:
            commit = vault.commit(
                vault.write(tree), origin.commit if origin else None, "Add the emperor's files"
            )
            origin = vault.save(commit, origin)
    if edict.head is None and run.project and run.project.setup:
        with open_workspace(run, origin) as workspace:
            try:
                workspace.set_up(retry=True)
            except WorkshopError as error:
                cause = run.words.line("chore.setup_failed", name=str(edict.project), cause=str(error))
                return Failed("broken", cause)
    return Prepared(origin)


def _origin(run: Run, vault: Vault) -> tuple[Snapshot | None, Tree]:
    """The commit to build on, and the files to begin with."""
    edict = run.edict
    earlier = _followed(run, edict)
    if earlier and earlier.head and earlier.project == edict.project:
        with suppress(StoreError):
            head = _taken_over(run, earlier.head)
            return head, vault.tree(head)
        if edict.project:
            head = _project_result(run, vault, earlier, earlier.head)
            tree = vault.tree(head)
            _attach(run, vault, tree, earlier)
            return head, tree
    base = None
    if edict.project:
        commit = projects.head(run.settings, edict.project, run.stop)
        base = Snapshot(commit=commit, base=commit)
    tree = vault.tree(base) if base else {}
    if earlier:
        _restore(run, vault, tree, earlier)
    return base, tree


def _followed(run: Run, edict: Edict) -> Edict | None:
    return run.store.get(EDICTS, edict.follows) if edict.follows else None


def _taken_over(run: Run, head: Snapshot) -> Snapshot:
    """The same snapshot, in bundles that last as long as this edict. Raises `StoreError` if they expired."""
    scope = blobs.work_scope(run.edict.id)
    copies = [blobs.put(run.store, blobs.get(run.store, bundle), scope) for bundle in head.bundles]
    return head.model_copy(update={"bundles": copies})


def _project_result(run: Run, vault: Vault, earlier: Edict, expired: Snapshot) -> Snapshot:
    """An earlier edict's branch where this host has it, or else its patch applied to its base."""
    assert earlier.project and expired.base
    base = Snapshot(commit=expired.base, base=expired.base)
    vault.load(base)
    if commit := Mirror(run.settings, earlier.project).resolve(published_ref(expired)):
        return vault.save(commit, base)
    for file in earlier.integration.files if earlier.integration else []:
        if file.name == patch_name(earlier):
            vault.git("read-tree", base.commit)
            vault.git("apply", "--cached", "--whitespace=nowarn", stdin=blobs.get(run.store, file.blob))
            return vault.save(vault.commit(vault.line("write-tree"), base.commit, earlier.title), base)
    return base


def _restore(run: Run, vault: Vault, tree: Tree, earlier: Edict) -> None:
    """Add what an earlier edict was given and what it delivered, which never expire."""
    if (first := _followed(run, earlier)) and first.id < earlier.id:
        _restore(run, vault, tree, first)
    _attach(run, vault, tree, earlier)
    delivered: Tree = {}
    for file in earlier.integration.files if earlier.integration else []:
        data = blobs.get(run.store, file.blob)
        if file.name != archive_name(earlier):
            delivered[file.name] = vault.add(data)
            continue
        with ZipFile(BytesIO(data)) as archive:
            for member in archive.infolist():
                mode = EXECUTABLE if member.external_attr >> 16 & 0o100 else FILE
                delivered[member.filename] = vault.add(archive.read(member), mode)
    tree.update({(FOLDER if run.edict.project else "") + path: entry for path, entry in delivered.items()})


def _attach(run: Run, vault: Vault, tree: Tree, sender: Edict, skip: int = 0) -> None:
    """Put an edict's attachments where they belong in the running edict's tree."""
    paths = attachment_paths(sender.model_copy(update={"project": run.edict.project}))
    for path, file in list(zip(paths, sender.attachments + sender.late_files, strict=True))[skip:]:
        entry = vault.add(blobs.get(run.store, file.blob))
        if tree.get(path) != entry:
            _move_aside(tree, path, paths)
            tree[path] = entry


def _move_aside(tree: Tree, path: str, reserved: list[str]) -> None:
    """Give an earlier file or folder at this path a numbered name, so that nothing is overwritten."""
    depth = path.count("/") + 1
    aside = free_name(path, [*reserved, *("/".join(name.split("/")[:depth]) for name in tree)])
    for name in [name for name in tree if name == path or name.startswith(path + "/")]:
        tree[aside + name.removeprefix(path)] = tree.pop(name)
