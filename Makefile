PYTHON ?= python3
BIN = .venv/bin
READY = .venv/.installed

.PHONY: demo test lint examples

demo: $(READY)
	$(BIN)/python examples/demo.py

test: $(READY)
	$(BIN)/pytest -q -n 2 --dist loadgroup

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Runs the notebooks, and every script at a tiny size.
examples: $(READY)
	$(BIN)/pytest -q -n 2 examples/test_examples.py

$(READY): requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -r requirements.txt
	$(BIN)/pip install -q --no-deps -e .
	touch $@
