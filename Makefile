PYTHON ?= python3
BIN = .venv/bin
READY = .venv/.installed
PYTEST = pytest -q -n 2 --dist loadgroup
LOWEST = torch==2.4.0 scikit-learn==1.6.0 pandas==2.2.2 skorch==1.1.0 fairlearn==0.12.0 \
	scipy==1.12.0 numpy==1.26.4 pyarrow==20.0.0

.PHONY: demo test lint examples docs package lowest

demo: $(READY)
	$(BIN)/python examples/demo.py

test: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/$(PYTEST)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

examples: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/$(PYTEST) examples/test_examples.py

docs: $(READY)
	$(BIN)/sphinx-build -q -W docs build/docs

package: $(READY)
	PYTHON=$(PYTHON) .ci/check-package

lowest:
	$(PYTHON) -m venv build/lowest
	build/lowest/bin/pip install -q $(LOWEST) -e ".[test]"
	OMP_NUM_THREADS=1 build/lowest/bin/$(PYTEST)

$(READY): requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -r requirements.txt
	$(BIN)/pip install -q --no-deps -e .
	touch $@
