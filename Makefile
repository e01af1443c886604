PYTHON ?= python3
BIN := .venv/bin

.PHONY: example test lint schemas

# Prove a property of the example controller, then check the certificate in a process of its own.
example: .venv/runtime.stamp
	mkdir -p build
	$(BIN)/verify proofs/controller.onnx proofs/brakes_in_time.vnnlib --emit-proof build/example.json
	$(BIN)/check-proof build/example.json

test: .venv/dev.stamp
	$(BIN)/pytest --numprocesses auto

lint: .venv/dev.stamp
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

schemas: .venv/runtime.stamp
	$(BIN)/python schemas/generate.py
	$(BIN)/python docs/lines.py

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/runtime.stamp: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/dev.stamp: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@ .venv/runtime.stamp
