PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed

export DAGSTER_DISABLE_TELEMETRY := 1
export HF_HUB_DISABLE_TELEMETRY := 1

.PHONY: install demo test lint smoke

install: $(READY)

demo: $(READY)
	$(BIN)/rlaif run experiments/quickstart.yaml

test: $(READY)
	$(BIN)/pytest

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

smoke: $(READY)
	DAGSTER_HOME="$${DAGSTER_HOME:-$(CURDIR)/dagster_home}" \
		$(BIN)/dagster asset materialize -m rlaif_assets.definitions --select 'key:"smoke/*"'

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable '.[dev]'
	touch $@
