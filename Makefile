PYTHON ?= python3
BIN := .venv/bin
LOWEST := .venv-lowest/bin
PYTEST := -m pytest -n 2 --dist loadgroup --no-loadscope-reorder

.PHONY: run test test-lowest lint reference

run: .venv/.installed
	@$(BIN)/python -m composer.fit recipes/sdp_calvin.yaml $(ARGS)

test: .venv/.installed
	OMP_NUM_THREADS=1 $(BIN)/python $(PYTEST) $(ARGS)

test-lowest: .venv-lowest/.installed
	OMP_NUM_THREADS=1 $(LOWEST)/python $(PYTEST) $(ARGS)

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

# Each direct dependency at the lowest version that pyproject.toml allows. Pip cannot choose those.
.venv-lowest/.installed: pyproject.toml
	$(PYTHON) -m venv --clear .venv-lowest
	$(LOWEST)/python -m pip install --quiet uv
	$(LOWEST)/uv pip install --quiet --python $(LOWEST)/python --resolution lowest-direct \
	  --editable . --requirements pyproject.toml --extra metaworld --extra onnx --extra pusht
	$(LOWEST)/uv pip install --quiet --python $(LOWEST)/python --editable ".[dev]"
	touch $@
