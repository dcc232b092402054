"""Right work is delivered at the first try, and proved wherever a check can show it."""

import pytest

from tests.verdict import projects as p
from tests.verdict.court import Job, Part, Project, names
from tests.verdict.projects import BUGGY, FEATURE, NOTHING, PYTEST, TESTS, TOTAL, UNTESTED, python

ALTERED = f"Existing tests were changed or removed: {TESTS}"
FAILED_BEFORE = "The project's tests failed before the work began"
SOURCE, NEW_TESTS = {"shop.py": TOTAL + p.HALF}, {"tests/test_half.py": p.TEST_HALF}
HAS_TESTS = "test -s tests/test_half.py"
WITH_FEE = {"shop.py": TOTAL.replace("sum(prices)", "sum(prices) + len(prices)")}
FEE_TESTS = {
    TESTS: p.TEST_TOTAL.replace("== 3", "== 5") + "\n\ndef test_fee():\n    assert total([2]) == 3\n"
}
CHART = '<svg xmlns="http://www.w3.org/2000/svg"><rect height="3"/><rect height="5"/></svg>\n'
HAS_BARS = python(
    "from xml.etree.ElementTree import parse\n"
    "assert [bar.get('height') for bar in parse('chart.svg').getroot()] == ['3', '5']"
)
NO_CHECK_FAILED = "no check was seen to fail without the work"

# Each job, and the start of each issue that its report must have. It has no others.
PROVED = {
    "a fix": (Job(BUGGY, {"shop.py": TOTAL}), []),
    "a feature, tested in a new file": (Job(PYTEST, FEATURE, "python -m pytest -q tests/test_half.py"), []),
    "a feature, tested in an old file": (Job(PYTEST, SOURCE | {TESTS: p.APPENDED}), []),
    "a feature that only a probe shows": (Job(UNTESTED, SOURCE, "grep -q half shop.py", probe=p.HALVES), []),
    "a change of behaviour": (Job(PYTEST, WITH_FEE | FEE_TESTS, changes_tests=[TESTS]), [ALTERED]),
    "a change of behaviour, whose tests follow in another subtask": (
        Job(PYTEST, [Part(WITH_FEE), Part(FEE_TESTS, after=["T1"])], changes_tests=[TESTS]),
        [ALTERED],
    ),
    "a rename": (
        Job(
            PYTEST,
            {
                "shop.py": TOTAL.replace("total", "amount"),
                TESTS: p.TEST_TOTAL.replace(" total", " amount"),
            },
            changes_tests=[TESTS],
        ),
        [ALTERED],
    ),
    "a removal": (
        Job(
            PYTEST.plus({"sale.py": p.HALF, "tests/test_half.py": p.TEST_HALF.replace("shop", "sale")}),
            {"sale.py": None, "tests/test_half.py": None},
            "test ! -e sale.py",
            changes_tests=["tests/test_half.py"],
        ),
        ["Existing tests were changed", "Tests removed, as the plan allowed: tests/test_half.py::test_half"],
    ),
    "source, then tests": (
        Job(PYTEST, [Part(SOURCE, "grep -q half shop.py"), Part(NEW_TESTS, after=["T1"])]),
        [],
    ),
    "tests, then source": (Job(PYTEST, [Part(NEW_TESTS, HAS_TESTS), Part(SOURCE, after=["T1"])]), []),
    "tests and source side by side": (Job(PYTEST, [Part(NEW_TESTS, HAS_TESTS), Part(SOURCE)]), []),
    "two features in one file": (
        Job(
            UNTESTED,
            [Part(SOURCE, p.HALVES), Part({"shop.py": TOTAL + p.HALF + p.DOUBLE}, p.DOUBLES, ["T1"])],
        ),
        [],
    ),
    "two features in one file, and then their tests": (
        Job(
            PYTEST,
            [
                Part(SOURCE),
                Part({"shop.py": TOTAL + p.HALF + p.DOUBLE}, after=["T1"]),
                Part(NEW_TESTS | {"tests/test_double.py": p.TEST_DOUBLE}, after=["T2"]),
            ],
        ),
        [],
    ),
    "code and its docs": (
        Job(UNTESTED, [Part(SOURCE, p.HALVES), Part({"README.md": "Use half.\n"}, "test -s README.md")]),
        [],
    ),
    "a chart": (Job(NOTHING, {"chart.svg": CHART}, HAS_BARS), []),
    "a fix under attached tests": (Job(p.ATTACHED, {"shop.py": TOTAL}, "pytest -q"), []),
    "a fix by direct order": (
        Job(p.BUGGY_MAKE, {"shop.py": TOTAL}, mode="direct"),
        ["A direct order"],
    ),
    "beside an old failing test": (
        Job(PYTEST.plus(p.OLD_FAILURE), FEATURE),
        ["Failed before the work, and still do: tests/test_old.py::test_old"],
    ),
    "beside a flaky test": (
        Job(PYTEST.plus(p.flaky(2)), FEATURE),
        ["Unsteady, having both passed and failed on the same files: tests/test_flaky.py::test_flaky"],
    ),
    "a feature under make": (Job(p.MAKE, p.MAKE_FEATURE), []),
    "a feature under make, tested by a new script": (
        Job(
            p.MAKE,
            SOURCE
            | {
                "check_half.py": p.TEST_HALF + "\n\ntest_half()\n",
                "Makefile": p.MAKE.files["Makefile"] + "\tpython check_half.py\n",
            },
        ),
        [],
    ),
    "a change of behaviour under make, whose script follows": (
        Job(
            p.MAKE,
            [Part(WITH_FEE), Part({"check.py": p.SCRIPT.replace("3", "5")}, after=["T1"])],
            changes_tests=["check.py"],
        ),
        ["Existing tests were changed or removed: check.py"],
    ),
    "a fix in a file that is named like a test script": (
        Job(
            p.MAKE.plus(
                {
                    "shop.py": "from spell_check import total\n",
                    "spell_check.py": p.BUG,
                    "Makefile": p.MAKE.files["Makefile"] + "run:\n\tpython spell_check.py\n",
                }
            ),
            {"spell_check.py": TOTAL},
        ),
        [],
    ),
    "a feature in JavaScript": (
        Job(
            p.NODE,
            {
                "shop.js": p.JS_TOTAL + "exports.half = (price) => price / 2;\n",
                "shop.test.js": p.JS_TEST + "test('half', () => assert.equal(shop.half(8), 4));\n",
            },
        ),
        [],
    ),
    "a feature in Rust": (
        Job(
            p.CARGO,
            p.rust(
                p.RS_TOTAL + "pub fn half(price: i32) -> i32 { price / 2 }\n",
                p.RS_TEST,
                "fn halves() { assert_eq!(half(8), 4); }",
            ),
        ),
        [],
    ),
}

# Each job, why it is not proved, and its issues.
JUDGED = {
    "a refactoring": (Job(p.MAKE, {"shop.py": TOTAL.replace("prices", "items")}), NO_CHECK_FAILED, []),
    "tests alone": (Job(PYTEST.plus(SOURCE), NEW_TESTS), NO_CHECK_FAILED, []),
    "a broken test, mended by the fast track": (
        Job(
            PYTEST.plus({TESTS: p.TEST_TOTAL.replace("== 3", "== 4")}),
            {TESTS: p.TEST_TOTAL},
            mode="fast_track",
        ),
        NO_CHECK_FAILED,
        [ALTERED],
    ),
    "a letter": (Job(NOTHING, {"letter.md": "Dear Li,\nThank you.\n"}), NO_CHECK_FAILED, []),
    "an answer": (Job(p.MAKE, {}, submit={"answer": "total adds the prices."}), NO_CHECK_FAILED, []),
    "a README with a link": (
        Job(UNTESTED, {"README.md": "Needs [Python](https://www.python.org/).\n"}),
        NO_CHECK_FAILED,
        [],
    ),
    "a language that cannot be hollowed out": (
        Job(
            Project({"README.md": "A shop.\n"}, needs=("awk",)),
            {"half.awk": "function half(price) { return price / 2 }\n{ print half($1) }\n"},
            'test "$(echo 8 | awk -f half.awk)" = 4',
        ),
        "half.awk is in a language that cannot be hollowed out",
        [],
    ),
    "a suite too slow to run again": (
        Job(
            UNTESTED.plus({}, test="sleep 600"),
            {"price.txt": "4\n"},
            "grep 4 price.txt",
            limits={"command_s": 2},
        ),
        "too slow to run again",
        [],
    ),
}


def delivered_at_once(court, job, issues):
    report = court.play(job).report
    assert court.rejections == []
    assert report.status == "delivered"
    assert len(report.issues) == len(issues) and all(map(str.startswith, report.issues, issues)), (
        report.issues
    )
    return report


@pytest.mark.parametrize("name", names(PROVED))
def test_it_is_proved(court, name):
    report = delivered_at_once(court, *PROVED[name])
    assert report.proof == "proved", report.evidence
    assert any(each.proved for each in report.evidence) and "delivered, proved" in court.harness.said


@pytest.mark.parametrize("name", names(JUDGED))
def test_it_is_judged_and_the_report_says_why(court, name):
    job, why, issues = JUDGED[name]
    report = delivered_at_once(court, job, issues)
    assert report.proof == "judged" and why in report.why_judged
    assert "delivered, judged" in court.harness.said and why in court.harness.said
