PYTHON ?= python3
BIN := .venv/bin
DATA ?= simulated
# pip's options for the install, such as another index for torch
PIP_OPTIONS ?=

.PHONY: tune test test-gpu lint format install

tune: .venv/.installed  ## the main job; `make tune DATA=FD001` runs it on NASA's engines
	$(BIN)/rul tune "$(DATA)" --out "runs/$(notdir $(DATA:/=))" $(ARGS)

# Two test processes share the cores, so idle threads must sleep, not spin.
test: .venv/.installed-dev
	OMP_WAIT_POLICY=PASSIVE $(BIN)/pytest -n 2 --dist worksteal $(ARGS)

test-gpu: .venv/.installed-dev
	$(BIN)/python -c "import torch; assert torch.cuda.is_available(), 'no CUDA device'"
	$(BIN)/pytest -m gpu

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/.installed-dev
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

install: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet $(PIP_OPTIONS) -c constraints.txt -e .
	touch $@

.venv/.installed-dev: .venv/.installed
	$(BIN)/pip install --quiet $(PIP_OPTIONS) -c constraints.txt -e '.[dev]'
	touch $@
