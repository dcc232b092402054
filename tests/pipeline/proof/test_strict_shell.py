import subprocess

import pytest

from pipeline.proof.strict_shell import strict

TALKER = "python3 -c 'for n in range(200000): print(n)'"

FAILING = [
    "false | tail -1",
    "false\ntrue",
    "false; true",
    "false && true\necho done",
    "! true\necho done",
    "for n in 1 2; do test $n = 2; done",
    "(false; true)",
    "x=$(false | cat); true",
    "python3 -c 'print(1); exit(3)' | grep -q 1",
    f"{TALKER} | grep -q nothing",
    "false |\n  cat",
    "cat <<EOF | grep -q b\na\nEOF\ntrue",
    "false # a comment\ntrue",
    "echo 'unclosed",
]
PASSING = [
    f"{TALKER} | grep -q 0",
    f"{TALKER} | head -1 | grep -qx 0",
    f"{TALKER} | sed 1q",
    f"{TALKER} 2>&1 |& python3 -c 'input()'",
    f'test "$({TALKER} | head -1)" = 0',
    "yes | head -3",
    "false || true; true",
    "! false\ntrue",
    "sh -c 'exit 2'; test $? = 2",
    "sh -c 'exit 2'\ncode=$?\ntest $code = 2",
    "set +e; false; true",
    "if false; then exit 1; fi; true",
    "case b in a|b) true;; *) false;; esac",
    "echo 'a|b' | grep -qx 'a|b'",
    "echo 中文 | grep -q 文",
    "printf 'a\\nb\\n' | while read x; do grep -q root /etc/passwd; echo $x; done | grep -q b",
    "cat <<'EOF' | grep -qx 'a | b'\na | b\nEOF\ntrue",
    "python3 - <<'EOF'\nassert 1 | 2 == 3\nEOF\ntrue",
    "sleep 0 &\nwait",
    "f() { return 0; }\nf",
]


def exit_code(command):
    return subprocess.run(["bash", "-c", strict(command)], capture_output=True, timeout=60).returncode


@pytest.mark.parametrize("command", FAILING)
def test_a_failure_anywhere_inside_a_check_fails_it(command):
    assert exit_code(command) != 0


@pytest.mark.parametrize("command", PASSING)
def test_a_reader_that_stops_early_or_an_expected_failure_does_not(command):
    assert exit_code(command) == 0


def test_the_failures_own_exit_code_is_kept():
    assert [exit_code("sh -c 'exit 7' | tail"), exit_code("true && sh -c 'exit 9' && true\ntrue")] == [7, 9]
