# The pinned PyTorch has no build for Python 3.15.
PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
# uv fetches and unpacks side by side, which saves minutes on PyTorch's CUDA libraries.
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --constraint constraints.txt --editable

# fCWT has no wheels, and builds only for x86 with a C++ compiler. One test compares with it.
FCWT := $(BIN)/python -m pip install --quiet fcwt >/dev/null 2>&1 || echo "fCWT cannot be built here, so comparisons with it are skipped."

# Numba compiles the kernels on first use, which is better done once than in every worker.
COMPILE := $(BIN)/python -c "import featurestore as f; f.stft([0.] * 999, 1e4, window=.02, bins=9); f.cwt([0.] * 999, 1e4)"

.PHONY: demo test lint bench schema

demo: .venv/.installed
	$(BIN)/featurestore demo

test: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal --durations 10

lint: .venv/.installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

bench: .venv/.installed-bench
	$(BIN)/python -m benchmarks $(ONLY)

schema: .venv/.installed
	$(BIN)/python -c "import featurestore.catalog.schema as s; s.write_schema('data_catalog.yaml')"

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) .
	$(COMPILE)
	touch $@

.venv/.installed-%: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) ".[$*]"
	tests/system-packages.sh
	$(FCWT)
	$(COMPILE)
	touch $@
