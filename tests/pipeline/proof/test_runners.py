"""Each reader is given what the real runner prints."""

import json
import sys

import pytest

from pipeline.proof.runners import RESULTS_FILE, go_flags, read_results, talkative

UNITTEST = '''\
import unittest
class T(unittest.TestCase):
    def test_good(self):
        """It has a docstring."""
        print("and talks", flush=True)
    def test_bad(self): self.fail()
    def test_cases(self):
        with self.subTest(n=1): self.fail()
    @unittest.skip("no")
    def test_off(self): pass
'''
NODE = """\
const { test, describe } = require("node:test")
test("good", () => {})
test("good", () => {})
test("off", { skip: true }, () => {})
describe("group", () => { test("bad", () => { throw 1 }); test("fine", () => {}) })
"""
GO = """\
package m
import "testing"
func TestGood(t *testing.T) { t.Run("case", func(t *testing.T) {}) }
func TestBad(t *testing.T) { t.Fail() }
func TestOff(t *testing.T) { t.Skip() }
"""
RUST = """\
/// ```
/// assert!(true);
/// ```
pub fn f() {}
#[test] fn bad() { panic!() }
#[test] #[ignore] fn off() {}
"""


def results(output):
    return read_results(output, b"", [])


def test_unittest(play):
    output = play(
        {"test_a.py": UNITTEST, "test_b.py": "import nothing"}, talkative("python3 -m unittest discover")
    )
    assert {name.split()[0]: state for name, state in results(output).items()} == {
        "test_good": "passed",
        "test_bad": "failed",
        "test_cases": "failed",
        "test_off": "skipped",
        "test_b": "broken",
    }


@pytest.mark.slow
@pytest.mark.parametrize("reporter", ["tap", "spec"])
def test_node(play, reporter):
    files = {"a.test.js": NODE, "b.test.js": "require('./nothing')"}
    assert results(play(files, f"node --test --test-reporter={reporter}")) == {
        "good": "passed",
        "good #2": "passed",
        "off": "skipped",
        "group > bad": "failed",
        "group > fine": "passed",
        "b.test.js": "broken",
    }


def test_plain_tap_needs_its_plan():
    lines = "ok 1 - adds\nnot ok 2 - divides\nok 3 # SKIP slow\nokay then\n"
    assert results(lines) == {}
    assert results(lines + "1..3\n") == {"adds": "passed", "divides": "failed", "test 3": "skipped"}


@pytest.mark.slow
@pytest.mark.parametrize("command", ["go test ./...", "go test -json ./..."])
def test_go(play, command):
    files = {"go.mod": "module m\n", "m_test.go": GO, "b/b_test.go": "package b\nvar _ = nothing\n"}
    found = {"m::TestGood": "passed", "m::TestBad": "failed", "m::TestOff": "skipped", "m/b": "broken"}
    assert results(play(files, command, GOFLAGS=go_flags([]))) == found
    assert results(play({}, "go test .", GOFLAGS=go_flags(["m::TestGood"]))) == {"m::TestGood": "passed"}


@pytest.mark.slow
def test_cargo_goes_on_after_a_failure(play):
    manifest = '[package]\nname = "m"\nversion = "0.1.0"\nedition = "2021"\n'
    files = {"Cargo.toml": manifest, "src/lib.rs": RUST, "tests/it.rs": "#[test] fn good() {}"}
    assert results(play(files, talkative("cargo test --offline"))) == {
        "src/lib.rs > bad": "failed",
        "src/lib.rs > off": "skipped",
        "tests/it.rs > good": "passed",
        "m > src/lib.rs - f": "passed",
    }


def test_junit_xml(play, tmp_path):
    tests = "import pytest\ndef test_good(): pass\ndef test_bad(): assert 0\ndef test_off(): pytest.skip()\n"
    play({"test_a.py": tests}, f"{sys.executable} -m pytest -p no:cacheprovider --junitxml=out.xml")
    files = [(tmp_path / "out.xml").read_bytes(), b"<not xml", b"<other/>"]
    assert read_results("", b"", files) == {
        "test_a::test_good": "passed",
        "test_a::test_bad": "failed",
        "test_a::test_off": "skipped",
    }


@pytest.mark.downloads
def test_jest_vitest_and_mocha_through_a_package_script(play, tmp_path):
    cases = 'describe("sum", () => { it("good", () => {}); it("bad", () => { throw 1 }); '
    cases += 'it.skip("off", () => {}) })'
    play({"test/a.test.js": cases, "package.json": "{}"}, "npm install --silent jest vitest@3 mocha")
    for script, file in {
        "jest": "test/a.test.js::",
        "vitest run --globals": "test/a.test.js::",
        "mocha": "",
    }.items():
        package = json.dumps({"scripts": {"test": script}})
        report = tmp_path / RESULTS_FILE
        report.write_bytes(b"")
        output = play(
            {"package.json": package}, talkative("npm test", package.encode()), TMPDIR=str(tmp_path)
        )
        found = read_results(output, report.read_bytes().replace(f"{tmp_path}/".encode(), b""), [])
        assert found == {f"{file}sum good": "passed", f"{file}sum bad": "failed", f"{file}sum off": "skipped"}


@pytest.mark.parametrize("script", ["jest && eslint .", "mocha --reporter dot", "node run.js"])
def test_a_package_script_that_is_more_than_a_runner_is_left_alone(script):
    assert talkative("npm test", json.dumps({"scripts": {"test": script}}).encode()) == "npm test"
