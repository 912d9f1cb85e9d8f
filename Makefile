PYTHON ?= python3
BIN := .venv/bin
SOURCE := core datasets_scripts evaluation model_cards modeling publishing studies training

.PHONY: install demo test test-all lint

install: .venv/.linked

demo: install
	$(BIN)/prelingual study demo

test: install
	$(BIN)/pytest -n 2 -m "not slow"

test-all: install
	$(BIN)/pytest -n 2 --dist loadgroup $(PYTEST_FLAGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Wheels only: where a library has none, compiling it would take minutes and most likely fail.
.venv/.pinned: requirements.txt .python-version
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 15) and "prelingual needs Python 3.15, and $(PYTHON) is %d.%d. Try: make PYTHON=python3.15" % sys.version_info[:2])'
	@# A .venv of another Python cannot be upgraded in place.
	$(PYTHON) -m venv $$(test -d .venv/lib/python$$($(PYTHON) -c 'import sysconfig; print(sysconfig.get_python_version())') || echo --clear) .venv
	$(BIN)/pip install --quiet --only-binary :all: -r requirements.txt
	touch $@

# A strict editable install is a tree of links that mypy can follow. It goes stale when a file is added,
# which also changes the time of the file's folder.
.venv/.linked: .venv/.pinned pyproject.toml $(shell find $(SOURCE) -type d -not -name __pycache__)
	$(BIN)/pip install --quiet --no-index --no-deps --no-build-isolation --config-settings editable_mode=strict -e .
	touch $@
