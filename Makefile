PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint reference

run: .venv/.installed
	@$(BIN)/python -m composer.fit recipes/sdp_calvin.yaml $(ARGS)

test: .venv/.installed
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n 2 --dist loadgroup --no-loadscope-reorder $(ARGS)

lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

reference: .venv/.installed
	$(BIN)/python docs/make_reference.py > docs/reference.md

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[dev,metaworld,onnx,pusht]"
	touch $@
