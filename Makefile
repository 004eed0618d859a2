# Each target makes its own virtual environment under .venvs, and remakes it when set-up changes.
PYTHON ?= python3
# efax, a peer in the benchmarks, needs Python 3.13. Under pyenv it need not be the version in use.
PYTHON313 ?= $(firstword $(shell pyenv whence --path python3.13 2>/dev/null) python3.13)

extras_test := [test]
extras_test-geomstats := [test,geomstats]
extras_lint := [lint]
extras_bench := [bench,geomstats]

.PHONY: demo test test-geomstats lint bench clean
.PRECIOUS: .venvs/%/ready

demo: .venvs/demo/ready
	.venvs/demo/bin/python gallery/quickstart.py

# The geomstats extra holds NumPy back, so the tests run with it and without.
test test-geomstats: %: .venvs/%/ready
	.venvs/$@/bin/python -m pytest

lint: .venvs/lint/ready
	.venvs/lint/bin/ruff check .
	.venvs/lint/bin/ruff format --check .
	.venvs/lint/bin/mypy
	.venvs/lint/bin/lint-imports

# ROWS picks rows by a part of their names: make bench ROWS=KL
bench: .venvs/bench/ready .venvs/efax/ready .venvs/pybregman/ready
	.venvs/bench/bin/python -m benchmarks $(ROWS)

clean:
	rm -rf .venvs build *.egg-info

.venvs/efax/ready: override PYTHON = $(PYTHON313)
.venvs/efax/ready .venvs/pybregman/ready: .venvs/%/ready: benchmarks/%-requirements.txt
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/python -m pip install --quiet --requirement $<
	touch $@

.venvs/%/ready: setup.cfg pyproject.toml
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/python -m pip install --quiet --editable ".$(extras_$*)"
	touch $@
