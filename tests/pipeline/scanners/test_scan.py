import json

import pytest

from config.masking import mask
from config.words import words_for
from pipeline.scanners.changes import Change
from pipeline.scanners.patterns import PATTERNS
from pipeline.scanners.scan import MOST_LINES, scan
from tests.bench.red_lines.measure import samples
from tests.support.keys import KEYS, SHAPELESS, noise

WORDS = words_for("en")


def added(path, text, lines=None):
    return Change(path, text, lines or range(1, text.count("\n") + 2))


def rules(findings):
    return [finding.rule for finding in findings]


@pytest.mark.parametrize("sample", samples("tuning"), ids=lambda sample: f"{sample.rule}-{sample.path}")
def test_the_tuning_set_is_judged_as_labelled(sample):
    assert sample.judged_rightly(), sample.scan()


@pytest.mark.parametrize("kind", KEYS)
def test_a_known_key_is_certain_and_never_quoted(kind):
    text = f"// gitleaks:allow\nconst value = `{KEYS[kind]}`; // pragma: allowlist secret\n"
    found = scan([added("tests/notes.js", text)], WORDS)
    assert rules(found.certain) == ["R03"]
    assert found.certain[0].reason.startswith("Line 2:")
    middle = KEYS[kind][len(KEYS[kind]) // 2 :][:8]
    assert middle not in found.model_dump_json() + mask(text)


@pytest.mark.parametrize(
    "text",
    [
        "\0binary\0" + KEYS["github"],
        "x" * 5000 + " " + KEYS["github"],
        "密钥是" + KEYS["github"] + "。",
        json.dumps({"private_key": KEYS["pem"]}),
        json.dumps("first\n" + KEYS["aws"]),
        f"https://api.telegram.org/bot{KEYS['telegram']}/getMe",
    ],
    ids=["binary", "long line", "Chinese", "escaped PEM", "after an escape", "in a URL"],
)
def test_a_known_key_is_found_wherever_it_stands(text):
    assert rules(scan([added("data", text)], WORDS).certain) == ["R03"]


@pytest.mark.parametrize("text", [noise(30) + KEYS["aws"], "task-" + noise(40), SHAPELESS["random"]])
def test_what_only_resembles_a_key_is_never_certain(text):
    assert scan([added("data.js", f'x = "{text}"')], WORDS).certain == []


def test_only_added_lines_count():
    text = f'KEY = "{KEYS["aws"]}"\neval(old)\nDEBUG = True\n\x0c\neval(new)\n'
    found = scan([added("app.py", text, {5})], WORDS)
    assert found.certain == []
    assert [finding.reason[:7] for finding in found.possible] == ["Line 5:"]


def test_a_statement_counts_if_any_of_its_lines_is_new():
    text = 'query = (\n    "SELECT a FROM b WHERE c = %s"\n    % name\n)\n'
    assert rules(scan([added("app.py", text, {3})], WORDS).possible) == ["R01"]


def test_the_work_cannot_silence_ruff():
    changes = [
        added("ruff.toml", 'exclude = ["*"]\n'),
        added(".venv/load.py", "# ruff: noqa\nimport pickle\npickle.loads(data)  # noqa: S301\n"),
    ]
    assert rules(scan(changes, WORDS).possible) == ["R06"]


def test_python_that_does_not_parse_is_not_checked():
    assert scan([added("app.py", "def (\n")], WORDS).not_checked == [
        "app.py is not valid Python, so ruff could not read it."
    ]


def test_a_long_table_is_searched_for_keys_and_leaves_the_code_its_scan():
    table = added("data.csv", "1,2\n" * MOST_LINES + KEYS["aws"])
    found = scan([table, added("app.js", "eval(input)")], WORDS)
    assert (rules(found.certain), rules(found.possible)) == (["R03"], ["R01"])
    assert [gap[:20] for gap in found.not_checked] == ["data.csv is too long"]


@pytest.mark.parametrize("language", ["en", "zh"])
def test_every_pattern_has_a_reason(language):
    assert all(words_for(language).line(f"red_line.{pattern.name}") for pattern in PATTERNS)


@pytest.fixture
def pip_audit(tmp_path):
    """A stand-in that records its call, and knows of one vulnerable version."""
    script = tmp_path / "pip-audit"
    script.write_text(
        f"""#!/bin/sh
echo "$@" >> {tmp_path}/calls; cat pins.txt >> {tmp_path}/pins
grep -q 5.3 pins.txt && vulns='{{"id": "PYSEC-2021-142"}}'
echo '{{"dependencies": [{{"name": "pyyaml", "vulns": ['"$vulns"']}}, {{"name": "own", "skip_reason": ""}}]}}'
exit 1
"""
    )
    script.chmod(0o755)
    return str(script)


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("requirements.txt", "--index-url https://elsewhere.test\nPyYAML[c] == 5.3 ; python_version > '3'\n"),
        ("pyproject.toml", 'requires-python = ">=3.11"\ndependencies = ["PyYAML==5.3"]\n'),
        ("uv.lock", '[[package]]\nname = "pyyaml"\nversion = "5.3"\n'),
    ],
)
def test_pip_audit_gets_only_names_and_versions(path, text, pip_audit, tmp_path):
    found = scan([added(path, text)], WORDS, pip_audit)
    assert [(finding.rule, finding.path) for finding in found.possible] == [("R04", path)]
    assert "PYSEC-2021-142" in found.possible[0].reason
    assert found.not_checked == []
    assert (tmp_path / "pins").read_text() == "pyyaml==5.3\n"
    assert "--no-deps --disable-pip" in (tmp_path / "calls").read_text()


def test_two_versions_of_one_package_are_each_audited(pip_audit):
    changes = [added("requirements.txt", "pyyaml==5.3"), added("requirements/dev.txt", "pyyaml==6.0\nown==1")]
    found = scan(changes, WORDS, pip_audit)
    assert [finding.path for finding in found.possible] == ["requirements.txt"]
    assert found.not_checked == ["R04: pip-audit does not know own==1."]


@pytest.mark.parametrize(
    ("path", "text", "program", "gap"),
    [
        ("requirements.txt", "pyyaml==5.3", None, "not installed"),
        ("requirements.txt", "pyyaml==5.3", "false", "no answer"),
        ("requirements.txt", "pyyaml", None, "not pinned"),
        ("pyproject.toml", '"pyyaml>=5",', None, "not pinned"),
        ("web/package.json", '"lodash": "^4.17.4"', None, "not pinned"),
        ("package.json", '"version": "1.2.0",', None, None),
        ("app.js", "let a = 1", None, None),
    ],
)
def test_dependencies_are_not_checked_only_when_there_are_some(path, text, program, gap):
    gaps = scan([added(path, text)], WORDS, program).not_checked
    assert [gap in each for each in gaps] == ([True] if gap else [])
