from threading import Event

import pytest

from config.settings import SandboxSettings
from pipeline.sandbox.directory import SandboxDir
from pipeline.sandbox.own_program import ROOT, own_program
from pipeline.sandbox.process import Bounds, execute
from pipeline.sandbox.registry import choose
from pipeline.workspace import WorkspaceError, document_reader
from pipeline.workspace.document_reader import DocumentReader, Source
from tests.support.documents import contract, saved, zipped
from tests.support.web import pdf


def test_a_file_is_parsed_in_the_sandbox_whatever_its_name(settings, mode):
    reader = DocumentReader(settings.model_copy(update={"sandbox": SandboxSettings(mode=mode)}), Event())
    assert reader.read(Source("terms.docx", pdf("No refunds"))).parts == ["[Page 1 of 1]\nNo refunds"]


def test_a_parser_sees_the_code_and_neither_the_home_folder_nor_the_checkout(settings, mode, tmp_path):
    (secret := settings.home / "config.toml").write_text("")
    (folder := tmp_path / "parser").mkdir()
    directory = SandboxDir(choose(mode), folder, Event(), settings.home)
    view, _ = own_program(directory, "pipeline.documents.main")
    paths = [ROOT / "config/decoding.py", secret, ROOT / "pyproject.toml"]
    runs = [
        execute(directory.sandbox, view, ["/bin/cat", str(path)], Bounds(30, 99), Event()) for path in paths
    ]
    assert [run.exit_code for run in runs] == [0, 1, 1] and not view.network


@pytest.mark.parametrize(
    ("data", "cause"),
    [(lambda: b"", "is empty"), (lambda: saved(contract())[:9000], "is damaged")],
)
def test_a_bad_file_is_named_with_its_cause(settings, data, cause):
    with pytest.raises(WorkspaceError, match=f"a.docx {cause}"):
        DocumentReader(settings, Event()).read(Source("a.docx", data()))


def test_a_parser_that_never_ends_is_stopped(settings, monkeypatch):
    monkeypatch.setattr(document_reader, "READ_S", 0.3)
    source = Source("a.zip/a", zipped({"a": "a" * 100 + "!"}), "a")
    with pytest.raises(WorkspaceError, match=r"a.zip/a could not be read.* more than 0.3 s"):
        DocumentReader(settings, Event()).matches(source, "(a+)+$")
