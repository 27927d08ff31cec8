PYTHON ?= python3
VENV ?= .venv
PYTEST_ARGS ?=

# make test PG=17
ifdef PG
export SOLID_PG_VERSION := $(PG)
endif

.PHONY: demo test lint wheel

demo: $(VENV)/.base
	$(VENV)/bin/solid-pg demo
	@echo "The command is $(VENV)/bin/solid-pg. Its server runs until: $(VENV)/bin/solid-pg server stop"

test: $(VENV)/.dev
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(VENV)/bin/python -m pytest -n 2 $(PYTEST_ARGS)

lint: $(VENV)/.dev
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy

wheel: $(VENV)/.dev
	$(VENV)/bin/python -m build

$(VENV)/bin/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml | $(VENV)/bin/pip
	@echo "Installing the dependencies into $(VENV)"
	$(VENV)/bin/pip install --quiet --editable .
	@touch $@

$(VENV)/.dev: pyproject.toml | $(VENV)/bin/pip
	@echo "Installing the development dependencies into $(VENV)"
	$(VENV)/bin/pip install --quiet --editable '.[dev]'
	@touch $@ $(VENV)/.base
