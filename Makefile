# ONNX Runtime and TensorRT have no build for a Python newer than the one in .python-version.
PYTHON ?= $(shell command -v python$$(cat .python-version) || echo python3)
BIN := .venv/bin

.PHONY: demo test test-install

demo: .venv/demo
	$(BIN)/python -m sdk.demo

test: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest --numprocesses 2 --dist loadfile
	$(BIN)/pytest tests/box

test-install: .venv/dev
	$(BIN)/pytest -m install

# Each stamp is named after the extra that it installs.
.venv/demo .venv/dev: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[$(@F)]"
	touch $@
