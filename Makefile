PYTHON ?= python3
VENV ?= .venv
BENCH ?= training.py
BIN = $(VENV)/bin

.PHONY: demo test parity browser stress oldest aarch64 lint bench clean

demo: $(VENV)/.installed
	$(BIN)/python examples/demo.py

test: $(VENV)/.installed
	$(BIN)/python -m pytest -q

parity: $(VENV)/.torch
	$(BIN)/python -m pytest -q tests/parity

# Needs chromium and chromedriver on the PATH.
browser: $(VENV)/.installed
	$(BIN)/python -m pytest -q tests/browser

stress: $(VENV)/.installed
	$(BIN)/python -m pytest -q tests/stress

# The oldest dependencies that pyproject.toml allows, and no extras.
oldest:
	$(PYTHON) -m venv $(VENV)-oldest
	$(VENV)-oldest/bin/python -m pip install -q -e . numpy==2.1.0 scipy==1.14.1 graphviz==0.20 threadpoolctl==3.5.0 \
		pytest hypothesis
	$(VENV)-oldest/bin/python -m pytest -q -m "not extras"

# Another processor has another BLAS and other generated code. This emulates one, on Debian 12 for x86-64.
aarch64:
	PYTHON=$(PYTHON) .ci/aarch64-python -m pytest -q tests/ops/test_large_inputs.py tests/ops/test_stability.py \
		tests/compiler --ignore tests/compiler/function

lint: $(VENV)/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict

# These two variables, where a system sets them, hold NumPy's BLAS to an older and slower instruction set.
bench: $(VENV)/.torch $(VENV)/.jax
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python benchmarks/$(BENCH)

clean:
	rm -rf $(VENV) $(VENV)-oldest out dist

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q -e ".[dev]"
	touch $@

$(VENV)/.torch: $(VENV)/.installed
	$(BIN)/python -m pip install -q torch==2.13.0 einops skorch torchdiffeq torchinfo torchmetrics torchviz setuptools
	touch $@

$(VENV)/.jax: $(VENV)/.installed
	$(BIN)/python -m pip install -q jax autograd
	touch $@
