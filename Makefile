PYTHON ?= python3
# The oldest libraries have no wheels for Python 3.12 or later.
OLD_PYTHON ?= $(PYTHON)
BIN := .venv/bin
# The release that the tests were run with. Any of its builds will do, so a CPU build is enough.
TORCH ?= torch==2.13.0
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist loadfile

.PHONY: demo quick test lint oldest gpu-test bench lock

demo: .venv/installed
	$(BIN)/sweep run lr_scaling.yaml

quick: .venv/installed-dev
	$(PYTEST) -m "not slow"

test: lint
	$(PYTEST)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# A short end-to-end set, on a wheel installed beside the oldest libraries. It runs where the source cannot be imported.
oldest: .venv/installed-dev
	rm -rf build/oldest
	$(BIN)/uv build --quiet --wheel --out-dir build/oldest/dist
	$(BIN)/uv venv --quiet --python $(OLD_PYTHON) build/oldest/venv
	$(BIN)/uv pip install --quiet --compile-bytecode --python build/oldest/venv --requirement requirements/oldest.txt \
		build/oldest/dist/*.whl pytest pytest-timeout hypothesis
	cd build/oldest && venv/bin/sweep run lr_scaling.yaml --trials 12
	cp -r pyproject.toml runners search_spaces tests build/oldest
	cd build/oldest && venv/bin/pytest $$(grep -v '^#' tests/oldest/tests.txt)

gpu-test: .venv/installed-dev
	$(BIN)/pytest --capture=no tests/gpu/test_real_gpus.py

bench: .venv/installed-bench
	$(BIN)/python benchmarks/overhead.py

# PyTorch is left out, since its build depends on the machine.
lock: .venv/installed-dev
	$(BIN)/uv pip compile --quiet --universal --python-version 3.10 --no-header --no-annotate --extra dev \
		pyproject.toml --output-file requirements/dev.txt

.venv/installed: pyproject.toml requirements/dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint requirements/dev.txt -e .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/python -m pip install --quiet --constraint requirements/dev.txt -e '.[dev]' '$(TORCH)'
	touch $@

.venv/installed-bench: .venv/installed
	$(BIN)/python -m pip install --quiet --constraint requirements/dev.txt -e '.[bench]'
	touch $@
