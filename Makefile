# The first Python that is new enough, unless PYTHON names one.
PYTHON ?= $(shell for p in python3 python3.14 python3.13 python3.12 python3.11; do \
	$$p -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$p && break; done)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --disable-pip-version-check -c requirements.lock
KERNEL_TESTS := tests/jit/test_misuse.py tests/rules tests/ledger
# Modules are compiled when first imported, and the tests start many processes.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo passwords test test-fast test-plain test-oldest lint kernels simulate faults install bench accuracy lock

demo: install
	$(BIN)/hedgerow demo $(ARGS)

# For Docker Compose.
passwords: .venv/.has-compose
	$(BIN)/python deploy/make_env.py

# To be quick, this takes a sample of the cases of the longest tests, and in plain mode only some
# that need no ledger, which takes minutes to compile. The two targets alone take all.
test: .venv/.has-dev
	$(MAKE) --no-print-directory --output-sync -j3 lint test-plain test-fast \
		FAST_SAMPLE='--one-in 5' \
		PLAIN_SAMPLE='--one-in 11 -k "misuse or degenerate or recalibrated or useless or to_trust"'

test-fast: .venv/.has-dev kernels
	$(BIN)/pytest -q --numprocesses 3 --dist worksteal $(FAST_SAMPLE) $(ARGS)

# Compiled through numba's documented interface alone.
test-plain: .venv/.has-dev
	HEDGEROW_JIT=plain $(BIN)/pytest -q $(PLAIN_SAMPLE) $(KERNEL_TESTS)

# The oldest numba that pyproject.toml allows, which gets plain mode by itself.
test-oldest: .venv/.has-dev
	$(BIN)/uv pip install --quiet --target .venv/oldest --python $(BIN)/python \
		'numba==$(shell sed -n 's/.*"numba>=\(.*\)".*/\1/p' pyproject.toml).*'
	PYTHONPATH=$(CURDIR)/.venv/oldest $(BIN)/pytest -q $(KERNEL_TESTS)

lint: .venv/.has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

kernels: install
	PYTHONPATH=tests $(BIN)/python -m support.compile_kernels

simulate: .venv/.has-dev
	PYTHONPATH=tests $(BIN)/python -m faults.simulation $(ARGS)

faults: .venv/.has-dev
	PYTHONPATH=tests $(BIN)/python -m faults.real $(ARGS)

install: .venv/.installed

bench: .venv/.has-bench
	$(BIN)/python benchmarks/$(or $(OF),targets).py $(ARGS)

accuracy: install
	$(BIN)/python benchmarks/accuracy.py $(DATA) $(ARGS)

lock: .venv/.has-dev
	$(BIN)/uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 \
		--custom-compile-command 'make lock' --quiet -o requirements.lock $(ARGS)

$(BIN)/pip:
	@test -n "$(PYTHON)" || { echo "Hedgerow needs Python 3.11 or later." >&2; exit 1; }
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml requirements.lock | $(BIN)/pip
	$(INSTALL) -e .
	@touch $@

# uv installs these in a fifth of pip's time.
.venv/.has-dev: pyproject.toml requirements.lock | $(BIN)/pip
	$(INSTALL) uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python -c requirements.lock -e '.[dev]'
	@touch $@ .venv/.installed

.venv/.has-%: pyproject.toml requirements.lock | $(BIN)/pip
	$(INSTALL) -e '.[$*]'
	@touch $@ .venv/.installed
