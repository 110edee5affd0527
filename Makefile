# Every target makes .venv and installs what it needs. ARGS is passed on, as in `make test ARGS="-k timer"`.
PYTHON ?= python3
PROCESSES ?= 3

BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable

.PHONY: help demo install test test-long test-quick lint format chaos bench compatibility constraints .env

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z.-]+:.*## / { printf "make %-14s %s\n", $$1, $$2 }' Makefile

demo: .venv/has-product ## Run the order example through a real worker and beat
	@$(BIN)/orchestrator demo

install: .venv/has-dev ## Set up .venv for development

test: .venv/has-dev ## Run the tests, which start their own servers
	$(BIN)/python -m pytest --numprocesses $(PROCESSES) -m "not long" $(ARGS)

test-long: .venv/has-dev ## Run the other tests: faults, restarts, other brokers and most of the browser's
	$(BIN)/python -m pytest --numprocesses $(PROCESSES) -m long $(ARGS)

test-quick: .venv/has-dev ## Run the unit tests and the engine's rules on SQLite, without any server
	$(BIN)/python -m pytest --numprocesses auto tests/unit tests/behaviour/engine -m "not server" -k "not chunked" $(ARGS)

lint: .venv/has-dev ## Check style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/has-dev ## Format the code
	$(BIN)/ruff check --select I --fix .
	$(BIN)/ruff format .

chaos: .venv/has-dev ## Kill workers and servers under load, and check that nothing is lost
	$(BIN)/python -m tests.chaos $(ARGS)

bench: .venv/has-dev .venv/has-bench ## Run the benchmarks
	$(BIN)/python -m benchmarks $(ARGS)

compatibility: $(BIN)/python ## Test on Python 3.11 and 3.13, and with the lowest declared dependencies
	$(BIN)/python -m tests.e2e.packaging.compatibility $(ARGS)

constraints: ## Pin the newest versions that pyproject.toml allows
	rm -rf build/pins
	$(PYTHON) -m venv build/pins
	build/pins/bin/python -m pip install --quiet --disable-pip-version-check --editable '.[dev,bench]'
	echo '# The versions that the tests run with. `make constraints` writes this file.' > constraints.txt
	build/pins/bin/python -m pip freeze --exclude-editable >> constraints.txt
	rm -rf build/pins

.env: ## Add random secrets for Docker Compose to .env, and keep any that it has
	@umask 077 && touch $@ && if [ -n "$$(tail -c 1 $@)" ]; then echo >> $@; fi
	@for name in POSTGRES_PASSWORD REDIS_PASSWORD ORCHESTRATOR_API_TOKEN; do \
		grep -q "^$$name=." $@ || echo "$$name=$$(od -An -N24 -tx1 /dev/urandom | tr -d ' \n')" >> $@; \
	done

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv || { rm -rf .venv; exit 1; }

.venv/has-product: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	@touch $@

.venv/has-%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[$*]'
	@touch $@
