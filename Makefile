PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint faults bench conformance schemas clean

demo: $(VENV)/.base
	@$(BIN)/sealstream demo

test: $(VENV)/.test
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

lint: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

faults: $(VENV)/.test
	$(BIN)/python -m bench.faults $(ARGS)

bench: $(VENV)/.bench
	$(BIN)/python -m bench.speed $(ARGS)

conformance: $(VENV)/.test
	$(BIN)/python -m bench.conformance $(ARGS)

schemas: $(VENV)/.base
	$(BIN)/python schemas/generate.py

clean:
	rm -rf $(VENV)

$(VENV)/.base: pyproject.toml constraints.txt native/Cargo.toml native/Cargo.lock $(wildcard native/src/*.rs)
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	@touch $@

$(VENV)/.test $(VENV)/.bench: $(VENV)/.%: $(VENV)/.base
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[$*]'
	@touch $@
