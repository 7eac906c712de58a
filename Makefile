PYTHON ?= python3
BIN := .venv/bin
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

.PHONY: setup demo site results test-core test test-slow lint

setup: .venv/installed

$(BIN)/asrdecode: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --editable .
	touch $@

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --editable '.[chinese,datasets,dev,granite,lhotse,meetings,nemo,optuna,ray,slurm]'
	touch $@

demo: $(BIN)/asrdecode
	$(BIN)/asrdecode run -m experiment=demo

site: setup
	$(BIN)/mkdocs build --strict

results: setup
	$(BIN)/python -m experiments "$(or $(DATA),$(error give DATA=FOLDER, or DATA=demo for a trial))" $(ARGS)

test-core: setup
	HF_HUB_OFFLINE=1 $(PYTEST) -m 'not slow and not weights and not long'

test: setup
	$(PYTEST) -m 'not slow'

test-slow: setup
	$(PYTEST) -m slow

lint: setup site
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest --quiet --noconftest tests/test_layout.py
