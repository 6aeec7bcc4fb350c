# The interpreter for .venv: that of .python-version if it is installed, or else the system's python3.
# It is looked up outside the checkout, where pyenv does not insist on .python-version.
PYTHON ?= $(shell for name in python$$(cat .python-version) python3; do \
	(cd / && $$name -c 'import sys; print(sys.executable)' 2>/dev/null) && break; done)
BIN := .venv/bin
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder
INSTALL := $(BIN)/python -m pip install -c constraints.txt
# scispaCy's metadata excludes current versions of Python and NumPy: see pyproject.toml.
INSTALL_SCISPACY := $(INSTALL) --no-deps --ignore-requires-python scispacy

.PHONY: demo test quick lint

demo: .venv/demo-installed
	$(BIN)/vocabkit segment arthralgias
	$(BIN)/vocabkit study demo -o runs/demo

test: lint
	$(PYTEST) --durations 10

quick: .venv/test-installed
	$(PYTEST) -m "not slow"

lint: .venv/test-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/demo-installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e '.[train,scispacy]'
	$(INSTALL_SCISPACY)
	touch $@

.venv/test-installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e '.[train,scispacy,deepspeed,dev]'
	$(INSTALL_SCISPACY)
	touch $@ .venv/demo-installed
