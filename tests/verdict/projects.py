"""Tiny shops. Each has a `total`; in a buggy one it drops the first price, and the feature is `half`."""

import json
import shlex
import shutil
import subprocess

from tests.verdict.court import OUTSIDE, Project


def python(code):
    return f"python -c {shlex.quote(code)}"


def package(test):
    return json.dumps({"name": "shop", "scripts": {"test": test}})


NOTHING = Project({}, attached=True)

TOTAL = "def total(prices):\n    return sum(prices)\n"
BUG = TOTAL.replace("sum(prices)", "sum(prices[1:])")
STILL_BUG = BUG + "# Looked into.\n"
HALF = "\n\ndef half(price):\n    return price / 2\n"
STUB = "\n\ndef half(price):\n    pass\n"
DOUBLE = "\n\ndef double(price):\n    return price * 2\n"
TESTS = "tests/test_shop.py"
TEST_EMPTY = "from shop import total\n\n\ndef test_empty():\n    assert total([]) == 0\n"
TEST_TOTAL = TEST_EMPTY + "\n\ndef test_total():\n    assert total([1, 2]) == 3\n"
TEST_HALF = "from shop import half\n\n\ndef test_half():\n    assert half(8) == 4\n"
TEST_DOUBLE = "from shop import double\n\n\ndef test_double():\n    assert double(8) == 16\n"
IMPORTS_HALF = TEST_TOTAL.replace("import total", "import half, total")
APPENDED = IMPORTS_HALF + "\n\ndef test_half():\n    assert half(8) == 4\n"
FEATURE = {"shop.py": TOTAL + HALF, "tests/test_half.py": TEST_HALF}
HALVES = python("from shop import half; assert half(8) == 4")
DOUBLES = python("from shop import double; assert double(8) == 16")
OLD_FAILURE = {"tests/test_old.py": "def test_old():\n    assert False\n"}

PYTEST = Project({"shop.py": TOTAL, TESTS: TEST_TOTAL}, "python -m pytest -q")
BUGGY = PYTEST.plus({"shop.py": BUG})
UNTESTED = Project({"shop.py": TOTAL})
ATTACHED = Project({"shop.py": BUG, "test_shop.py": TEST_TOTAL}, attached=True)

# Only the exit code is known.
SCRIPT = "from shop import total\n\nassert total([1, 2]) == 3\n"
MAKE = Project(
    {"shop.py": TOTAL, "check.py": SCRIPT, "Makefile": "test:\n\tpython check.py\n"}, "make test", ("make",)
)
BUGGY_MAKE = MAKE.plus({"shop.py": BUG})
MAKE_FEATURE = {
    "shop.py": TOTAL + HALF,
    "check.py": SCRIPT.replace("import total", "import half, total") + "assert half(8) == 4\n",
}

JS_TOTAL = "exports.total = (prices) => prices.reduce((a, b) => a + b, 0);\n"
JS_BUG = JS_TOTAL.replace("prices.reduce", "prices.slice(1).reduce")
JS_HEAD = "const assert = require('assert');\nconst shop = require('./shop');\n"
JS_TEST = (
    f"{JS_HEAD}const test = require('node:test');\n"
    "test('empty', () => assert.equal(shop.total([]), 0));\n"
    "test('total', () => assert.equal(shop.total([1, 2]), 3));\n"
)
NODE = Project(
    {"shop.js": JS_TOTAL, "shop.test.js": JS_TEST, "package.json": package("node --test")},
    "npm test",
    ("npm",),
)
BUGGY_NODE = NODE.plus({"shop.js": JS_BUG})
BUGGY_NPM_SCRIPT = Project(
    {
        "shop.js": JS_BUG,
        "smoke.js": JS_HEAD + "assert.equal(shop.total([1, 2]), 3);\n",
        "package.json": package("node smoke.js"),
    },
    "npm test",
    ("npm",),
)


def rust(code, *tests):
    cases = "".join(f"    #[test]\n    {test}\n" for test in tests)
    return {"src/lib.rs": f"{code}\n#[cfg(test)]\nmod tests {{\n    use super::*;\n{cases}}}\n"}


def _rust_toolchain():
    if not shutil.which("rustc"):
        return ()
    return (subprocess.run(["rustc", "--print", "sysroot"], capture_output=True, text=True).stdout.strip(),)


RS_TOTAL = "pub fn total(prices: &[i32]) -> i32 { prices.iter().sum() }\n"
RS_BUG = RS_TOTAL.replace("iter()", "iter().skip(1)")
RS_TEST = "fn adds() { assert_eq!(total(&[1, 2]), 3); }"
CARGO = Project(
    {"Cargo.toml": '[package]\nname = "shop"\nversion = "0.1.0"\nedition = "2021"\n'}
    | rust(RS_TOTAL, RS_TEST),
    "cargo test --offline --lib",
    ("cargo", "rustc", "cc"),
    _rust_toolchain(),
)
BUGGY_CARGO = CARGO.plus(rust(RS_BUG, RS_TEST))


def flaky(fails_on_run):
    """A test of `total` that fails the one time."""
    return {
        "tests/test_flaky.py": "from shop import total\n\n\ndef test_flaky():\n"
        f"    with open('{OUTSIDE}/flaky', 'a') as runs:\n"
        "        runs.write('x')\n"
        f"        assert runs.tell() != {fails_on_run} and total([1]) == 1\n"
    }
