PYTHON ?= python3
BIN := .venv/bin
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

.PHONY: setup demo results test test-slow lint

setup: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[datasets,dev,lhotse,nemo,optuna,ray,slurm]'
	touch $@

demo: setup
	$(BIN)/asrdecode run -m experiment=demo

results: setup
	$(BIN)/python -m study "$(or $(DATA),$(error give DATA=FOLDER, or DATA=demo for a trial))" $(ARGS)

test: setup
	$(PYTEST) -m 'not slow'

test-slow: setup
	$(PYTEST) -m slow

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
