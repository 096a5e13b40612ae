# Needs Python 3.11 or later, Node and make. Everything else is installed into .venv and .tools.
PYTHON ?= python3
CDK_VERSION := 2.1149.0
BIN := .venv/bin
TOOLS := .venv/.installed .tools/.installed
# It runs 80 functions at once, which would starve any test beside it.
SCALE := tests/deploy/test_scale.py

.PHONY: test lint demo bench docs api-check

test: lint $(TOOLS)
	$(BIN)/pytest $(SCALE)
	$(BIN)/pytest --numprocesses 2 --dist worksteal --ignore $(SCALE)

lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

demo: $(TOOLS)
	$(BIN)/python -m tests.demo

bench: .venv/.installed
	$(BIN)/python -m benchmarks.run

docs: .venv/.installed
	$(BIN)/python -m tools.api_reference > docs/reference/api.md

# Fails if the API breaks a program written against the commit: make api-check AGAINST=<commit>
api-check: .venv/.installed
	$(BIN)/python -m tools.api_check $(AGAINST)

.venv/.installed: pyproject.toml requirements.txt requirements-dev.txt $(wildcard depot_constructs/layers/*.txt)
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --requirements requirements-dev.txt
	touch $@

.tools/.installed: Makefile
	npm install --silent --no-package-lock --no-save --no-audit --no-fund --prefix .tools aws-cdk@$(CDK_VERSION)
	touch $@
