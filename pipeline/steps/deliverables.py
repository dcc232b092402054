"""The work as files for the chat."""

from dataclasses import dataclass, field
from hashlib import sha256
from io import BytesIO
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from config.text import clean
from pipeline.engine.attempt import Attempt
from pipeline.rules.deliverables import DOCUMENTS
from pipeline.steps.merge import subject
from pipeline.workspace.attachments import FOLDER, attachment_paths
from pipeline.workspace.scratch_repo import EXECUTABLE, FILE, ScratchRepo, Tree, differing, within
from storage import blobs
from storage.records.chat import File
from storage.records.edict import Edict

MOST_LOOSE_FILES = 10
MOST_LOOSE_REPORTS = 3
MOST_NAMED = 10


@dataclass
class Deliverables:
    files: list[File] = field(default_factory=list)
    contents: dict[str, bytes] = field(default_factory=dict)
    """What the edict wrote, by path."""
    notes: list[str] = field(default_factory=list)


def archive_name(edict: Edict) -> str:
    return f"edict-{edict.id}.zip"


def patch_name(edict: Edict) -> str:
    return f"edict-{edict.id}.patch"


def without_attachments(tree: Tree, base: Tree) -> Tree:
    """A project's tree, with the attachments' folder as `base` has it."""
    kept = {path: entry for path, entry in base.items() if path.startswith(FOLDER)}
    return kept | {path: entry for path, entry in tree.items() if not path.startswith(FOLDER)}


def with_late_files(edict: Edict, repo: ScratchRepo, start: Tree, result: Tree) -> Tree:
    """The starting tree and the files that the emperor sent meanwhile, so that those are not sent back."""
    sent = dict(zip(attachment_paths(edict), edict.attachments + edict.late_files, strict=True))
    late = {path: result[path] for path in differing(start, result) if path in sent and path in result}
    contents = repo.read(late.values())
    untouched = {
        path: entry
        for path, entry in late.items()
        if sent[path].blob.endswith(sha256(contents[entry.id]).hexdigest())
    }
    return start | untouched


def deliver(attempt: Attempt, repo: ScratchRepo, start: Tree, result: Tree) -> Deliverables:
    """Store the changed files. For a project: one patch since its base, and what a patch leaves out."""
    written = {path: result[path] for path in differing(start, result) if path in result}
    regular = {path: entry for path, entry in written.items() if entry.mode in (FILE, EXECUTABLE)}
    fitting = within(regular, attempt.settings.limits.bundle_mb * 2**20)
    contents = repo.read(fitting.values())
    delivery = Deliverables(contents={clean(path): contents[entry.id] for path, entry in fitting.items()})
    if attempt.edict.project:
        if patch := _patch(attempt.edict, repo, result):
            delivery.files.append(blobs.put_file(attempt.store, patch_name(attempt.edict), patch))
        written, regular, fitting = map(_attached, (written, regular, fitting))

    # Chat platforms refuse an empty file.
    loose = {path: contents[entry.id] for path, entry in fitting.items() if entry.size}
    zipped = len(loose) > MOST_LOOSE_FILES or (bool(fitting) and not loose)
    sent = loose
    if zipped:
        # A report among many files also comes by itself, as a phone cannot show what is in an archive.
        reports = {path: data for path, data in loose.items() if path.lower().endswith(DOCUMENTS)}
        sent = reports if len(reports) <= MOST_LOOSE_REPORTS else {}
        sent[archive_name(attempt.edict)] = _archive(fitting, contents)
    delivery.files += [blobs.put_file(attempt.store, clean(name), data) for name, data in sent.items()]
    left_out = {
        "step.links_left_out": written.keys() - regular.keys(),
        "step.big_left_out": regular.keys() - fitting.keys(),
        "step.empty_left_out": set() if zipped else fitting.keys() - loose.keys(),
    }
    for key, paths in left_out.items():
        if paths:
            named = ", ".join(sorted(paths)[:MOST_NAMED]) + ("…" if len(paths) > MOST_NAMED else "")
            delivery.notes.append(attempt.words.line(key, files=clean(named)))
    return delivery


def _attached(tree: Tree) -> Tree:
    return {path.removeprefix(FOLDER): entry for path, entry in tree.items() if path.startswith(FOLDER)}


def _archive(files: Tree, contents: dict[str, bytes]) -> bytes:
    data = BytesIO()
    with ZipFile(data, "w") as archive:
        for path, entry in files.items():
            member = ZipInfo(clean(path))
            member.external_attr = int(entry.mode, 8) << 16
            archive.writestr(member, contents[entry.id], ZIP_DEFLATED)
    return data.getvalue()


def _patch(edict: Edict, repo: ScratchRepo, result: Tree) -> bytes:
    """One commit, which both `git am` and `git apply` take. Empty when nothing differs."""
    assert edict.head and edict.head.base
    base = edict.head.base
    before = repo.listing(base)
    after = without_attachments(result, before)
    if after == before:
        return b""
    commit = repo.commit(repo.write(after), base, subject(edict.title))
    return repo.git("format-patch", "--stdout", "--binary", "--no-signature", "-1", commit)
