PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
# Tests use a reader or a file from each of these. Their dependencies are large, and not needed.
TEST_ONLY := megatron-core==0.16.1 datatrove==0.10.1

.PHONY: install demo test slow-test cluster-test lint bench constraints

demo: $(VENV)/.core
	$(BIN)/tokenkiln run examples/pretrain.yaml
	$(BIN)/tokenkiln inspect examples/out/pretrain --samples 1

install: $(VENV)/.dev

# One process more than two cores, since the tests of servers wait for much of their time.
PYTEST := $(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder

test: $(VENV)/.dev
	$(PYTEST) -m 'not slow' $(ARGS)

slow-test: $(VENV)/.dev
	$(PYTEST) -m slow $(ARGS)

cluster-test: $(VENV)/.dev
	$(BIN)/python -m tests.several_hosts $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

bench: $(VENV)/.dev
	$(BIN)/python -m benchmarks $(ARGS)

constraints:
	$(BIN)/python -m pip freeze --exclude-editable | sed 's/+cpu$$//' > constraints.txt

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --upgrade pip

$(VENV)/.core: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	$(BIN)/python -m compileall -q src flows tasks blocks
	touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[dev]'
	$(BIN)/python -m pip install --quiet --no-deps $(TEST_ONLY)
	$(BIN)/python -m compileall -q src flows tasks blocks
	touch $@ $(VENV)/.core
