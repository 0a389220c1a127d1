PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest --numprocesses=auto --maxprocesses=4 --dist=worksteal
NEED_TORCH := tests/configs tests/experiments tests/plugin tests/cli/test_install.py \
	tests/test_benchmarks.py tests/test_extending.py tests/test_stored.py

.PHONY: demo quick test lint format install

demo: install
	$(BIN)/widerperson demo

quick: lint
	$(PYTEST) -m 'not slow' $(addprefix --ignore=,$(NEED_TORCH))

test: lint
	$(PYTEST)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

format: install
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --editable '.[dev]'
	touch $@
