# `make run` and `make test` need only Python 3.11 to 3.14, git and make.

PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
IN_PARALLEL := --numprocesses auto --maxprocesses 8 --dist worksteal --quiet
# The libraries make calls that fail as they probe the card.
SANITIZE := compute-sanitizer --error-exitcode 1 --report-api-errors no --target-processes all

# Without cached bytecode, every worker process compiles perfgate's source again.
unexport PYTHONDONTWRITEBYTECODE

# The cuda extra is installed where an NVIDIA GPU answers.
CUDA := $(shell nvidia-smi --list-gpus >/dev/null 2>&1 && echo .venv/has-cuda)

.PHONY: run test test-gpu test-gpu-sanitized test-hub test-integration fuzz lint

run: .venv/has-core $(CUDA)
	$(BIN)/perfgate check --suite quick --budget 100

test: .venv/has-dev $(CUDA)
	$(BIN)/pytest $(IN_PARALLEL) $(PYTEST_FLAGS)

test-gpu: .venv/has-dev .venv/has-cuda
	$(BIN)/pytest $(IN_PARALLEL) -m gpu

# Four tests of loops in test_control.py segfault under racecheck. memcheck passes them.
test-gpu-sanitized: .venv/has-dev .venv/has-cuda
	$(SANITIZE) --tool memcheck $(BIN)/pytest $(IN_PARALLEL) -m 'gpu and sanitized'
	$(SANITIZE) --tool racecheck $(BIN)/pytest $(IN_PARALLEL) -m 'gpu and sanitized' \
		--ignore tests/engine/frontend/test_control.py

test-hub: .venv/has-dev
	$(BIN)/pytest --quiet -m hub

test-integration: .venv/has-dev
	PYTHON=$(BIN)/python .ci/integration

fuzz: .venv/has-dev
	FUZZ_FACTOR=$(or $(FUZZ_FACTOR),30) $(BIN)/pytest $(IN_PARALLEL) -m hypothesis

lint: .venv/has-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check --quiet
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/has-core: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(INSTALL) --editable .
	touch $@

.venv/has-%: .venv/has-core
	$(INSTALL) --editable '.[$*]'
	touch $@
