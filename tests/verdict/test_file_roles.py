import json

import pytest

from pipeline.proof.file_roles import drivers

MAKEFILE = b"""PYTHON = python3
all: test
test: build
\t@$(PYTHON) smoke.py
build:
\tpython checkout.py
\tsh scripts/verify.sh
\t$(MAKE) build
run:
\tpython spell_check.py
"""
SCRIPTS = {
    "test": "node build.js && npm run test:unit",
    "test:unit": "node smoke.js",
    "start": "node check.js",
}


@pytest.mark.parametrize(
    ("command", "found"),
    [
        ("make test", {"smoke.py", "scripts/verify.sh"}),
        ("make -s test -j2", {"smoke.py", "scripts/verify.sh"}),
        ("make", {"smoke.py", "scripts/verify.sh"}),
        ("npm test --silent", {"smoke.js"}),
        ("npm test", {"smoke.js"}),
        ("./go.sh --quick", {"go.sh"}),
        ("python app.py --self-test", set()),
        ("python -m pytest", set()),
    ],
)
def test_only_the_scripts_that_run_the_tests_count_as_tests(command, found):
    assert drivers(command, MAKEFILE, json.dumps({"scripts": SCRIPTS}).encode()) == found
