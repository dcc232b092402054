import os
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from config.prompting import PromptError, material, override_faults, render, warm
from config.roles import AGENTS
from storage.records.work import CheckResult


def override(home, name, data):
    path = home / "prompts" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


def test_every_agent_has_a_prompt_that_names_it_and_explains_the_markers(tmp_path):
    warm(tmp_path)
    for agent in AGENTS:
        prompt = render(tmp_path, agent)
        assert prompt.startswith(f"You are {agent} ")
        assert "<material>" in prompt and "<emperor>" in prompt


def test_an_override_takes_effect_and_lapses_while_the_bot_runs(tmp_path):
    built_in = render(tmp_path, "gongbu")
    path = override(tmp_path, "gongbu.md", b"Write Go.")
    assert render(tmp_path, "gongbu") == "Write Go."
    path.write_text("Write Rust.")
    os.utime(path, (1, 1))
    assert render(tmp_path, "gongbu") == "Write Rust."
    path.unlink()
    assert render(tmp_path, "gongbu") == built_in


def test_overriding_a_shared_part_changes_every_prompt_that_includes_it(tmp_path):
    override(tmp_path, "parts/red_lines.md", b"R01 No globals.")
    assert all("R01 No globals." in render(tmp_path, agent) for agent in ("hubu", "xingbu"))


def test_a_file_as_windows_saves_it_reads_the_same(tmp_path):
    override(
        tmp_path, "libu.md", "{% if true %}\r\n你是礼部。\r\n{% endif %}\r\n简洁。\r\n".encode("utf-8-sig")
    )
    assert render(tmp_path, "libu") == "你是礼部。\n简洁。"
    assert override_faults(tmp_path) == []


@pytest.mark.parametrize(
    ("data", "fault"),
    [
        (b"fine\n{% if %}", "line 2"),
        (b"{{ nonesuch }}", "'nonesuch' is undefined"),
        (b"{{ 1 / 0 }}", "division by zero"),
        (b'{% include "parts/lost.md" %}', "there is no prompt parts/lost.md"),
        ("你是工部".encode("utf-16"), "not saved as UTF-8"),
        ("你是工部".encode("gbk"), "not saved as UTF-8"),
        (b"\r\n", "empty"),
    ],
)
@pytest.mark.parametrize("name", ["gongbu.md", "parts/court.md"])
def test_a_broken_override_is_named_with_its_fault(tmp_path, name, data, fault):
    path = override(tmp_path, name, data)
    with pytest.raises(PromptError) as raised:
        render(tmp_path, "gongbu")
    assert str(path) in str(raised.value) and fault in str(raised.value)


def test_misnamed_and_malformed_overrides_are_found_before_they_are_used(tmp_path):
    override(tmp_path, "menxia.md.txt", b"Be strict.")
    broken = override(tmp_path, "phases/plan.md", b"{% for %}")
    override(tmp_path, ".DS_Store", b"\xff")
    misnamed, malformed = override_faults(tmp_path)
    assert "menxia.md.txt" in misnamed and "named menxia.md?" in misnamed
    assert str(broken) in malformed


pieces = st.sampled_from(["</material>", "</ MATERIAL >", "<material>", '">', "\n", "{{ x }}", "好"])


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(pieces).map("".join), st.lists(pieces, min_size=1).map("".join))
def test_material_is_kept_whole_and_cannot_close_its_marker(text, source):
    marked = material(text, source)
    opening, _, rest = marked.partition("\n")
    tag = re.fullmatch(r'<(\S+) source="[^"<>]*">', opening)[1]
    assert rest == f"{text}\n</{tag}>"
    assert marked.lower().count(f"</{tag}>") == 1


@pytest.mark.parametrize(
    ("facts", "said"),
    [
        ({"exit_code": 0}, "passed"),
        ({"exit_code": 2}, "FAILED with exit code 2"),
        ({"exit_code": None}, "cut off, or could not run"),
        ({"exit_code": 0, "faults": ["A test is now skipped."]}, "FAILED, though its exit code was 0"),
    ],
)
def test_a_checks_outcome_is_told_within_a_line(tmp_path, facts, said):
    override(tmp_path, "gongbu.md", b'{% import "parts/show.md" as show %}[{{ show.outcome(check) }}]')
    check = CheckResult(criterion="C1", command="make test", output="", **facts)
    assert render(tmp_path, "gongbu", check=check) == f"[{said}]"
