import os

import pytest

from pipeline.workspace import WorkspaceError


def test_files_are_written_edited_listed_and_searched(enter, mode):
    workspace = enter(mode)
    files = workspace.files
    assert files.write("./src/../src/登录 页.py", "one\ntwo\n") == "src/登录 页.py"
    files.write(str(workspace.root / "notes.md"), "two\n")
    files.write_bytes("logo.png", b"two\0")
    files.edit("src/登录 页.py", "one", "三")
    assert files.read("src/登录 页.py") == "三\ntwo\n"
    assert files.listing() == "logo.png (4 bytes)\nnotes.md (4 bytes)\nsrc/登录 页.py (8 bytes)"
    assert files.search("^t.o") == "notes.md:1:two\nsrc/登录 页.py:2:two\n"
    assert files.search("two", glob="**/*.py") == "src/登录 页.py:2:two\n"
    assert files.search("four") == "No line matches."


def test_an_edit_keeps_line_ends_foreign_bytes_and_the_mode(enter):
    workspace = enter()
    workspace.files.write_bytes("run.sh", b"\xef\xbb\xbfone\r\ntwo\r\n\xd6\xd0\r\n")
    (workspace.root / "run.sh").chmod(0o755)
    workspace.files.edit("run.sh", "one\ntwo", "1\n2")
    assert workspace.files.read_bytes("run.sh") == b"\xef\xbb\xbf1\r\n2\r\n\xd6\xd0\r\n"
    assert os.access(workspace.root / "run.sh", os.X_OK)


def test_a_long_file_is_read_in_parts_that_lose_nothing(enter):
    files = enter(output_chars=300).files
    text = "".join(f"line {number}\n" for number in range(1, 41))
    files.write("long.txt", text)
    first, _, note = files.read("long.txt").partition("[")
    assert note == "40 lines in all. Read on from line 27.]"
    assert first + files.read("long.txt", start=27) == text
    files.write("minified.js", "x" * 10_000)
    assert len(files.read("minified.js")) <= 300


@pytest.mark.parametrize(
    "path", ["../../secret", "{outside}/secret", "link", "folder/secret", "folder/new/file", "dangling"]
)
def test_no_tool_follows_a_path_or_link_out_of_the_clone(enter, tmp_path, path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "secret").write_text("hidden")
    workspace = enter()
    for name, target in {"link": outside / "secret", "folder": outside, "dangling": outside / "new"}.items():
        (workspace.root / name).symlink_to(target)
    files, path = workspace.files, path.format(outside=outside)
    tools = [
        files.read,
        files.listing,
        lambda path: files.write(path, "x"),
        lambda path: files.edit(path, "hidden", "x"),
        lambda path: files.search("hidden", path),
    ]
    for tool in tools:
        with pytest.raises(WorkspaceError, match="leads out of the workspace"):
            tool(path)
    assert files.listing() == "dangling (link)\nfolder (link)\nlink (link)"
    assert {each.name: each.read_text() for each in outside.iterdir()} == {"secret": "hidden"}


def test_each_bad_request_is_refused_with_its_cause(enter):
    workspace = enter(file_mb=0.01)
    files = workspace.files
    files.write("src/twice.txt", "a\na\n")
    files.write_bytes("logo.png", b"\x89PNG\0")
    (workspace.root / "huge.csv").write_text("x" * 20_000)
    (workspace.root / "loop").symlink_to("loop")
    os.mkfifo(workspace.root / "pipe")
    refusals = [
        (files.read, ["logo.png"], "is binary"),
        (files.read, ["huge.csv"], "over the limit of 0.01 MB"),
        (files.read, ["pipe"], "not a regular file"),
        (files.read, ["loop"], "not a regular file"),
        (files.read, ["src"], "is a folder"),
        (files.read, [""], "is a folder"),
        (files.read, ["absent"], "does not exist"),
        (files.read, ["src/twice.txt", 3], "has 2 lines"),
        (files.read, ["a\0b"], "not a valid path"),
        (files.write, ["new.csv", "x" * 20_000], "over the limit of 0.01 MB"),
        (files.write, [".git/hooks/pre-commit", "x"], "belongs to git"),
        (files.write, ["src/.GIT/config", "x"], "belongs to git"),
        (files.write, ["src", "x"], "is a folder"),
        (files.write, ["logo.png/a", "x"], "Not a directory"),
        (files.write, ["n" * 300, "x"], "too long"),
        (files.edit, ["src/twice.txt", "a", "b"], "more than once"),
        (files.edit, ["src/twice.txt", "z", "b"], "is not in"),
        (files.edit, ["src/twice.txt", "", "b"], "is empty"),
        (files.search, ["("], "not a valid regular expression"),
    ]
    for tool, arguments, cause in refusals:
        with pytest.raises(WorkspaceError, match=cause):
            tool(*arguments)


def test_a_pattern_that_never_ends_is_stopped(enter):
    files = enter(command_s=0.2).files
    files.write("a.txt", "a" * 100 + "!")
    with pytest.raises(WorkspaceError, match="took too long"):
        files.search("(a+)+$")
