PYTHON ?= python3
PYTHONS ?= $(PYTHON)
VENV ?= .venv
BIN = $(VENV)/bin
# setuptools warns that the tables with which pyproject.toml builds the extension are experimental.
INSTALL = PYTHONWARNINGS=ignore FASTCROSS_REQUIRE_C=1 $(BIN)/python -m pip install --quiet --no-compile
BENCH = $(BIN)/python -m pytest benchmarks -q --benchmark-quiet -k "$(K)"

# Only the modules that are imported get compiled to bytecode, so Python has to keep it.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint docs sanitize test-lowest dist test-install experiments accuracy
.PHONY: bench bench-save bench-compare bench-report
.PRECIOUS: $(VENV)/.group-%

demo: $(VENV)/.package
	$(BIN)/python examples/quickstart.py

test: $(VENV)/.group-test
	$(BIN)/python -m pytest -q -n auto

lint: $(VENV)/.group-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: $(VENV)/.group-docs
	$(BIN)/python -m sphinx --fail-on-warning --fresh-env --jobs auto --quiet docs build/site

sanitize: $(VENV)/.group-test
	PYTHON=$(BIN)/python .ci/sanitize $(TESTS)

test-lowest:
	PYTHON=$(PYTHON) .ci/lowest

dist: $(VENV)/.group-dist
	rm -rf dist
	FASTCROSS_REQUIRE_C=1 $(BIN)/python -m build

test-install: dist
	.ci/install $(PYTHONS)

experiments: $(VENV)/.group-peers
	$(BIN)/python -m examples.reproduce

accuracy: $(VENV)/.group-peers
	$(BIN)/python -m benchmarks.accuracy $(K)

bench: $(VENV)/.group-peers
	$(BENCH)

bench-save: $(VENV)/.group-peers
	$(BENCH) --save-ratios

bench-compare: $(VENV)/.group-peers
	$(BENCH) --compare-ratios

bench-report: $(VENV)/.group-peers
	$(BIN)/python -m benchmarks.report

$(VENV)/.package: pyproject.toml setup_build.py $(wildcard csrc/*)
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) "pip>=25.1"
	$(INSTALL) --editable .
	touch $@

# Asking for the installed package by name adds its extras without building the C kernels again.
$(VENV)/.group-%: $(VENV)/.package
	$(INSTALL) --group $* "fastcross[plots,images,dask]"
	touch $@
