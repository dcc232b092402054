import pytest

from config.templates.library import load_library
from config.words import flatten
from pipeline.rules.intake import NEEDS

NOTES = '''title = "发布说明"
order = """
Notes for {version},
for {读者}: {"a": 1} {{id}}
"""
[defaults]
"读者" = 7
'''


def library_with(home, name, data):
    (home / "templates").mkdir()
    (home / "templates" / name).write_bytes(data)
    return load_library(home, "en")


def test_each_built_in_template_needs_one_value_in_both_languages(tmp_path):
    english, chinese = (load_library(tmp_path, language).templates for language in ("en", "zh"))
    assert english.keys() == chinese.keys() and len(english) == 9
    for template in (*english.values(), *chinese.values()):
        order = template.fill({template.parameters[0]: "VALUE"})
        assert "VALUE" in order and "{" not in order
        assert template.defaults.keys() == set(template.parameters[1:])
        assert not NEEDS["deploy"].search(order)


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("release-notes.toml", NOTES.encode()),
        ("Release Notes.TOML", NOTES.replace("\n", "\r\n").encode("utf-8-sig")),
    ],
    ids=["clean", "windows"],
)
def test_an_owners_file_reads_the_same_however_it_was_saved(tmp_path, name, data):
    template = library_with(tmp_path, name, data).templates["release-notes"]
    assert template.fill({"version": "{读者}"}) == 'Notes for {读者},\nfor 7: {"a": 1} {id}'


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.toml", NOTES.encode("utf-16"), "not UTF-8"),
        ("a.toml", NOTES.encode("gbk"), "not UTF-8"),
        ("a.toml.txt", NOTES.encode(), "end in .toml"),
        ("a.toml", "order = “curly”".encode(), "line 1"),
        ("a.toml", b'ordr = "x"', "Try: order"),
        ("a.toml", b"", "order is missing"),
        ("a.toml", b'order = "{who}"\ndefaults.woh = "me"', "woh has a default"),
        ("a.toml", b"#" * 200_000, "over 100 KB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, name, data, cause):
    library = library_with(tmp_path, name, data)
    [fault] = map(flatten, library.faults.values())
    assert name in fault and cause in fault
    assert len(library.templates) == 9
