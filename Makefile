PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
BENCH = $(BIN)/python -m pytest benchmarks -q --benchmark-quiet --benchmark-columns=min

.PHONY: demo test lint bench

$(VENV)/.package: pyproject.toml setup_build.py $(wildcard csrc/*)
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet "pip>=25.1"
	FASTCROSS_REQUIRE_C=1 $(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.group-%: $(VENV)/.package
	FASTCROSS_REQUIRE_C=1 $(BIN)/python -m pip install --quiet --group $* --editable ".[plots,images,dask]"
	touch $@

demo: $(VENV)/.package
	$(BIN)/python examples/quickstart.py

test: $(VENV)/.group-test
	$(BIN)/python -m pytest -q -n auto

lint: $(VENV)/.group-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(VENV)/.group-peers
	$(BENCH)
