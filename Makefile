PYTHON ?= python3
EXTRAS ?= dev
BIN := .venv/bin

.PHONY: install demo test lint

install: .venv/.installed-$(EXTRAS)

.venv/.installed-%: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[$*]'
	$(BIN)/python -m recsys_pipeline.cli.precompile
	touch $@

demo: install
	$(BIN)/recsys demo

# SLOW=1 adds the tests that are marked slow.
test: install
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile $(if $(SLOW),,-m "not slow")

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
