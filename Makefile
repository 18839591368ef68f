PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: install demo test gpu

install: .venv/installed

demo: .venv/installed
	WANDB_MODE=offline $(BIN)/python train.py -m data=demo stage=finetune,scratch
	WANDB_MODE=offline $(BIN)/python evaluate.py study=demo
	WANDB_MODE=offline $(BIN)/python train.py -m data=sketches strategy=naive,auto
	WANDB_MODE=offline $(BIN)/python evaluate.py study=sketches

# These tests compare weights bit for bit, which only a CPU promises.
test: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy -n 2
	$(BIN)/python -m compileall -q fgf testbed
	CUDA_VISIBLE_DEVICES= $(BIN)/pytest -n 2 --dist loadfile

gpu: .venv/installed-dev
	$(BIN)/pytest tests/test_gpu.py
	$(BIN)/python -m benchmarks training

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -e .
	touch $@

.venv/installed-dev: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -e '.[dev]'
	touch .venv/installed $@
