PYTHON ?= python3
DEVICE = cuda
BIN := .venv/bin
EXTRAS := chinese,datasets,dev,granite,lhotse,meetings,nemo,optuna,ray,slurm
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

# PyTorch's ordinary build for Linux brings gigabytes of CUDA libraries. TORCH=cpu tries the CPU
# build first, and is the default where there is no NVIDIA GPU. TORCH=default leaves it to pip.
NVIDIA := $(wildcard /dev/nvidia0 /dev/nvidiactl /dev/dxg)
TORCH ?= $(if $(NVIDIA),default,$(if $(filter Linux,$(shell uname -s)),cpu,default))
# uv knows where that build is. It fetches those packages alone, and pip keeps them and adds the rest.
CPU_TORCH := $(BIN)/pip install --quiet --retries 0 --only-binary :all: uv && \
	UV_HTTP_RETRIES=0 UV_HTTP_CONNECT_TIMEOUT=5 $(BIN)/uv pip install --python $(BIN)/python \
	--no-cache --no-deps --torch-backend cpu

define install
	$(PYTHON) -m venv .venv
	$(if $(filter cpu,$(TORCH)),@echo "Trying PyTorch's CPU build"; ($(CPU_TORCH) $(2)) >.venv/cpu-torch.log 2>&1 || \
		echo "It cannot be had (see .venv/cpu-torch.log); pip takes the ordinary one")
	$(BIN)/pip install --editable $(1)
	touch $@
endef

.PHONY: setup demo site results test-core test test-slow gpu lint

setup: .venv/installed

$(BIN)/asrdecode: pyproject.toml
	$(call install,.,torch)

.venv/installed: pyproject.toml
	$(call install,'.[$(EXTRAS)]',torch torchaudio)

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

# It installs nothing, so that it also runs on a machine that is offline and has its own PyTorch.
gpu:
	PYTHONPATH=. $(or $(wildcard $(BIN)/python),$(PYTHON)) benchmarks/speed_cuda.py --device $(DEVICE) $(ARGS)

lint: setup site
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest --quiet --noconftest tests/test_layout.py
