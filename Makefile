PYTHON ?= python3
BIN := .venv/bin
# The release that the tests were run with. Any of its builds will do, so a CPU build is enough.
TORCH ?= torch==2.13.0

.PHONY: demo test lint bench

demo: .venv/installed
	$(BIN)/sweep run lr_scaling.yaml

test: lint
	$(BIN)/pytest

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -e .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/python -m pip install --quiet -e '.[dev]' '$(TORCH)'
	touch $@

bench: .venv/installed-bench
	$(BIN)/python benchmarks/overhead.py

.venv/installed-bench: .venv/installed
	$(BIN)/python -m pip install --quiet -e '.[bench]'
	touch $@
