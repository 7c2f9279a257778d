# Each target sets up what it needs in .venv.
PYTHON ?= python3
BIN := .venv/bin
EXTRAS ?= test,all
SOURCES := pyproject.toml setup.py $(shell find engine/devices/cpu -name '*.[ch]')

.PHONY: demo test lint reference clean

demo: .venv/installed
	$(BIN)/singa train quickstart
	$(BIN)/singa eval runs/quickstart

# The tests start hundreds of processes, which need bytecode to start quickly.
test: export PYTHONDONTWRITEBYTECODE :=
test: .venv/installed-for-tests
	SINGA_THREADS=$${SINGA_THREADS:-1} OPENBLAS_NUM_THREADS=1 $(BIN)/python -P -m pytest -n auto --dist worksteal $(ARGS)

lint: .venv/installed-for-lint build/typing
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/python .ci/import_direction.py

reference: .venv/installed
	$(BIN)/python -P -m singa_cli.job.reference

clean:
	rm -rf .venv build dist *.egg-info

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: $(SOURCES) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-for-tests: $(SOURCES) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$(EXTRAS)]"
	touch $@ .venv/installed

.venv/installed-for-lint: $(SOURCES) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$(EXTRAS),lint]"
	touch $@ .venv/installed-for-tests .venv/installed

# mypy cannot follow setup.py's mapping of folders into the singa namespace, so it gets links.
build/typing:
	mkdir -p $@/singa
	for folder in engine datasets models configs; do ln -s ../../../$$folder $@/singa/$$folder; done
