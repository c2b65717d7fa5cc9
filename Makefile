PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: install demo test test-slurm test-slow test-gpu lint bench

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable '.[dev]'
	$(BIN)/python -m compileall -qq -j 0 .venv/lib src || true  # on all cores, and as pip does, past files that fail
	touch $@

demo: install
	$(BIN)/snakemake

test: install
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

SLURM_TESTS ?= slurm
test-slurm: install
	tests/slurm.sh $(BIN)/pytest -m '$(SLURM_TESTS)'

test-slow: install
	$(BIN)/pytest -m 'slow and not slurm'

# Installs nothing and needs no network, so it runs on a compute node. Without .venv, it uses PYTHON's own packages.
GPU_PYTHON := PYTHONPATH=src:$$PYTHONPATH HF_HUB_OFFLINE=1 $(if $(wildcard $(INSTALLED)),$(BIN)/python,$(PYTHON))
GPU_TOWERS := $(addprefix test-gpu-,onevision qwen llava15 llava16)
.PHONY: test-gpu-tests $(GPU_TOWERS)
test-gpu: test-gpu-tests $(GPU_TOWERS)  # in parts, for a short hold on a card

test-gpu-tests:
	$(GPU_PYTHON) -m pytest -m gpu tests/models/test_gpu.py

$(GPU_TOWERS): test-gpu-%:
	$(GPU_PYTHON) -m benchmarks.gpu $*

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/snakefmt --check Snakefile workflow src/orientprobe/study_template
	$(BIN)/snakemake --lint
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(BIN)/python -m benchmarks $(ONLY)
