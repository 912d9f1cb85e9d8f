PYTHON ?= python3
BIN := .venv/bin
SOURCE := core datasets_scripts evaluation model_cards modeling studies training

.PHONY: install demo test test-all lint

install: .venv/.linked

demo: install
	$(BIN)/prelingual study demo

test: install
	$(BIN)/pytest -n 2 -m "not slow"

test-all: install
	$(BIN)/pytest -n 2 $(PYTEST_FLAGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/.pinned: requirements.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -r requirements.txt
	touch $@

# A strict editable install is a tree of links that mypy can follow. It goes stale when a file is added,
# which also changes the time of the file's folder.
.venv/.linked: .venv/.pinned pyproject.toml $(shell find $(SOURCE) -type d -not -name __pycache__)
	$(BIN)/pip install --quiet --no-index --no-deps --no-build-isolation --config-settings editable_mode=strict -e .
	touch $@
