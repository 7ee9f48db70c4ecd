PYTHON ?= python3
VENV ?= .venv
REFERENCE ?= ../shared
BIN := $(VENV)/bin
ROOMS := analyses core fits jobs models processors simulation training
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test lint bench

demo: $(VENV)/.base
	$(BIN)/demitasse demo

# One thread a process: on two cores, torch's waiting threads would slow the other tests tenfold.
test: lint
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

# mypy and import-linter do not follow the package-dir mapping, so they get a tree of links.
lint: $(VENV)/.dev
	mkdir -p build/lint/demitasse
	touch build/lint/demitasse/__init__.py
	for room in $(ROOMS); do ln -sfn ../../../$$room build/lint/demitasse/$$room; done
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	MYPYPATH=build/lint $(BIN)/mypy -p demitasse
	PYTHONPATH=build/lint $(BIN)/lint-imports

# The first needs the reference material and ROOT's root-config. The second needs neither.
bench: $(VENV)/.dev
	if [ -d $(REFERENCE)/baselines ] && command -v root-config; then $(BIN)/python benchmarks/rdataframe.py $(REFERENCE); \
	else echo "Left out: RDataFrame, which needs $(REFERENCE) and root-config."; fi
	$(BIN)/python benchmarks/event_loop.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[dev]'
	touch $@
