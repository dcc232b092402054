PYTHON ?= python3
BIN := .venv/bin
UV := $(shell command -v uv 2>/dev/null)
# uv installs several times faster than pip, but does not read pip's settings. A mirror named there is passed on.
MIRROR = $(or $(PIP_INDEX_URL),$(shell $(PYTHON) -m pip config get global.index-url 2>/dev/null))
INSTALL = $(if $(UV),$(UV) pip install,$(BIN)/uv pip install --system-certs $(addprefix --default-index ,$(MIRROR))) --quiet --python $(BIN)/python

# Modules are compiled as they are first used, and the result must be kept.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run demo setup doctor test test-slow test-downloads test-heavy lint wheel bench chaos eval

run demo setup doctor: .venv/installed
	@$(BIN)/sansheng $@

test: .venv/installed-dev
	$(BIN)/pytest -q -n auto --maxprocesses 8 --dist loadgroup $(ARGS)

# The tests that need Chromium, Node, Go, Rust or gh, and the longest scenes. `make test` leaves them out.
test-slow: .venv/installed-dev
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadgroup -m 'slow and not downloads and not heavy' $(ARGS)

# The tests that install packages from an index.
test-downloads: .venv/installed-dev
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadgroup -m 'downloads and not heavy' $(ARGS)

# The tests that need very big programs or models, which CI leaves out too.
test-heavy: .venv/installed-dev
	$(BIN)/pytest -q -m heavy $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Builds dist/*.whl, installs it away from the checkout, and has it deliver an edict.
wheel: .venv/installed-dev
	rm -rf dist
	$(BIN)/python -m pip wheel --quiet --no-deps --wheel-dir dist .
	$(BIN)/python -m tests.installed dist/*.whl

bench: .venv/installed-dev
	$(BIN)/python -m tests.bench $(ARGS)

chaos: .venv/installed-dev
	$(BIN)/python -m tests.chaos $(ARGS)

# Calls your own model, and so costs money. It says first how much.
eval: .venv/installed
	@$(BIN)/python -m tests.eval $(ARGS)

$(BIN)/python:
ifdef UV
	@$(UV) venv --quiet --python '>=3.11' .venv
else
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Sansheng needs Python 3.11 or later. Try: make PYTHON=python3.12")'
	@$(PYTHON) -m venv .venv || { rm -rf .venv; exit 1; }
endif

$(BIN)/uv: | $(BIN)/python
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check 'uv>=0.13'

# A sandbox cannot write to .venv, so pytest is started once here, to compile its modules.
.venv/installed: pyproject.toml | $(BIN)/python $(if $(UV),,$(BIN)/uv)
	@echo "Installing into .venv"
	@$(INSTALL) -e .
	@$(BIN)/pytest --help --noconftest >/dev/null
	@echo "Installed. Where a message says \`sansheng\`, type $(BIN)/sansheng."
	@touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python $(if $(UV),,$(BIN)/uv)
	@echo "Installing into .venv, with the test tools"
	@$(INSTALL) --compile-bytecode -e '.[dev]'
	@touch $@ .venv/installed
