# Every target sets up .venv first, so a fresh machine needs only Python 3.11 or newer and make.
# `make lint` also needs Node.js, to check the page's script.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
NODE_BIN := $(VENV)/node_modules/.bin
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
BENCHMARKS ?= $(basename $(notdir $(wildcard benchmarks/*_speed.py benchmarks/*_scale.py)))
ACCURACY ?= $(basename $(notdir $(wildcard benchmarks/*_accuracy.py)))

# Packages are installed without bytecode, and each module is compiled when it is first imported.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-firefox lint bench accuracy figures reference packages browser install-check

demo: $(VENV)/.core
	$(BIN)/bayesnet-mlc demo

# Without the first step, both workers would compile the same loops at the same time.
test: $(VENV)/.dev browser
	$(BIN)/bayesnet-mlc compile
	$(ONE_THREAD) $(BIN)/pytest -q -n 2 --dist loadfile

# Later releases of Playwright send commands that Firefox ESR lacks, and none can make it print.
test-firefox: $(VENV)/.dev
	$(BIN)/python -m pip install --quiet --upgrade --target $(VENV)/firefox 'playwright==1.60.*'
	BAYESNET_MLC_BROWSER=firefox PYTHONPATH=$(VENV)/firefox $(BIN)/pytest -q tests/page -m 'not prints'

lint: $(VENV)/.dev $(VENV)/.node
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(NODE_BIN)/tsc --project bayesnet_mlc/page/script
	$(NODE_BIN)/prettier --print-width 100 --log-level warn --check bayesnet_mlc/page/script bayesnet_mlc/page/page.css

bench: $(VENV)/.peers browser
	set -e; for name in $(BENCHMARKS); do echo "## $$name"; $(ONE_THREAD) $(BIN)/python -m benchmarks.$$name; done

accuracy: $(VENV)/.peers
	set -e; for name in $(ACCURACY); do echo "## $$name"; $(BIN)/python -m benchmarks.$$name; done

figures: $(VENV)/.dev browser
	$(BIN)/python figures/make_figures.py
	$(BIN)/python -m figures.make_page_figure

reference: $(VENV)/.dev
	$(BIN)/python docs/make_reference.py

packages: $(VENV)/.dev

browser: $(VENV)/.dev
	$(BIN)/python tests/page/browser.py

install-check: | $(BIN)/uv
	UV=$(abspath $(BIN)/uv) bash .ci/install-check

$(BIN)/python:
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.core: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable .
	touch $@

$(BIN)/uv: | $(BIN)/python
	$(BIN)/python -m pip install --quiet uv

# uv is ten times as fast, but only pip knows a mirror that is named in pip's settings.
$(VENV)/.dev: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(VENV) --editable '.[dev]' || \
		$(BIN)/python -m pip install --quiet --no-compile --editable '.[dev]'
	touch $@ $(VENV)/.core

$(VENV)/.peers: $(VENV)/.dev
	$(BIN)/python -m pip install --quiet --no-compile --editable '.[bench]'
	touch $@

$(VENV)/.node: Makefile | $(BIN)/python
	npm install --silent --prefix $(VENV) --no-save --no-package-lock 'typescript@~7.1' 'prettier@~3.10'
	touch $@
