PYTHON ?= python3
BIN := .venv/bin
UV := $(shell command -v uv 2>/dev/null)
INSTALL := $(if $(UV),$(UV) pip install --quiet --compile-bytecode --python $(BIN)/python,$(BIN)/python -m pip install --quiet)

.PHONY: run demo test lint bench chaos

run: .venv/installed
	@$(BIN)/sansheng run

demo: .venv/installed
	@$(BIN)/sansheng demo

test: .venv/installed-dev
	$(BIN)/pytest -q -n auto --maxprocesses 8 $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-dev
	$(BIN)/python -m tests.bench $(ARGS)

chaos: .venv/installed-dev
	$(BIN)/python -m tests.chaos $(ARGS)

$(BIN)/python:
ifdef UV
	$(UV) venv --quiet --python '>=3.11' .venv
else
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Sansheng needs Python 3.11 or later. Try: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
endif

.venv/installed: pyproject.toml | $(BIN)/python
	@echo "Installing into .venv"
	@$(INSTALL) -e .
	@touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	@echo "Installing into .venv, with the test tools"
	@$(INSTALL) -e '.[dev]'
	@touch $@ .venv/installed
