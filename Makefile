PYTHON ?= python3
BIN := .venv/bin
KERNEL_TESTS := tests/deep/test_buffer.py tests/deep/test_mlp.py tests/deep/test_updates.py tests/envs/test_twins.py \
	tests/envs/test_banana.py tests/envs/test_maze.py tests/envs/test_vector.py \
	tests/exact/test_hard_models.py tests/grids/test_racetrack.py

.PHONY: demo test test-all bench

demo: .venv/.installed
	$(BIN)/rlsuite train Racetrack-L-harsh-v0 --algo q-learning --seed 0

# Many tests start a process, and where Python is told to write no bytecode, each would compile anew.
test: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --num-workers 2
	$(BIN)/python -m compileall -q gym_rlsuite agents train
	$(BIN)/pytest -q -n auto --dist worksteal -m "not slow" $(KERNEL_TESTS:%=--ignore=%)
	NUMBA_BOUNDSCHECK=1 $(BIN)/pytest -q -n auto $(KERNEL_TESTS)

test-all: .venv/.installed-dev
	NUMBA_BOUNDSCHECK=1 $(BIN)/pytest -q -n auto --dist worksteal

bench: .venv/.installed-bench
	$(BIN)/python benchmarks/run.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/.installed-%: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[$*]"
	touch $@
