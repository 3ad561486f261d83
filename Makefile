PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test mutation tools lint crd schema study notebooks
.PHONY: bench bench-audit bench-control bench-cycle bench-explain bench-faults bench-fixes bench-review bench-service bench-slices bench-starts bench-stream

demo: $(VENV)/.has-core
	$(BIN)/reprieve solve examples/gpu-cluster.yaml
	$(BIN)/reprieve assess examples/simulate/jobs.csv examples/simulate/queues.yaml --price 2.5

# The controller's tests mostly wait, so more of them run at once.
test: $(VENV)/.has-test
	$(BIN)/pytest -q -n auto --dist worksteal --ignore tests/controller
	$(BIN)/pytest -q -n 3 tests/controller

mutation: $(VENV)/.has-mutation
	$(BIN)/pytest -q -p tests.mutation $(ARGS)

# The control plane and the clients that tests/service and tests/controller start. Without it those tests skip.
tools: .tools/bin/helm

.tools/bin/helm:
	micromamba create --yes --quiet --prefix "$(CURDIR)/.tools" --override-channels --channel conda-forge \
		etcd=3.4.16 kubernetes-server=1.34.3 kubernetes-client=1.34.3 kubernetes-helm=4.2.0

lint: $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The chart's copy of the CRD of PreemptionPolicy. Run this after a change to that model.
crd: $(VENV)/.has-core
	$(BIN)/python -c 'from reprieve.controller.installing import policy_definition as crd; print(crd(), end="")' \
		> charts/reprieve/crds/preemptionpolicies.yaml

# The JSON Schema of plain queues and jobs. Run this after a change to those models.
schema: $(VENV)/.has-core
	$(BIN)/python -c 'import json, reprieve_models.plain as p; print(json.dumps(p.Document.model_json_schema(), indent=2))' \
		> docs/plain.schema.json

bench: $(VENV)/.has-bench
	$(BIN)/python -m benchmarks.speed $(ARGS)

bench-slices: $(VENV)/.has-core
	$(BIN)/python -m benchmarks.slices

bench-audit: $(VENV)/.has-core
	$(BIN)/python -m benchmarks.audit $(ARGS)

bench-explain: $(VENV)/.has-core
	$(BIN)/python -m benchmarks.explain

bench-starts: $(VENV)/.has-test
	$(BIN)/python -m benchmarks.starts $(ARGS)

bench-service: $(VENV)/.has-bench
	$(BIN)/python -m benchmarks.service $(ARGS)

bench-cycle: $(VENV)/.has-core
	$(BIN)/python -m benchmarks.cycle

bench-review: $(VENV)/.has-core
	$(BIN)/python -m benchmarks.review $(ARGS)

bench-control: $(VENV)/.has-test tools
	$(BIN)/python -m benchmarks.control $(ARGS)

# These two need KUEUE_MANAGER and KUEUE_CRDS: see docs/control.md.
bench-stream: $(VENV)/.has-test tools
	$(BIN)/python -m benchmarks.control_stream $(or $(ARGS),alone acting killed simulated)

bench-fixes: $(VENV)/.has-test tools
	PATH="$(abspath $(BIN)):$(CURDIR)/.tools/bin:$$PATH" $(BIN)/python -B -m benchmarks.real_fixes

bench-faults: $(VENV)/.has-test tools
	PATH="$(abspath $(BIN)):$(CURDIR)/.tools/bin:$$PATH" $(BIN)/python -B -m benchmarks.control_faults $(ARGS)

study: $(VENV)/.has-bench
	$(BIN)/python -m benchmarks.study $(ARGS)

notebooks: $(VENV)/.has-notebooks
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/pytest -q --nbmake notebooks

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

.PRECIOUS: $(VENV)/.has-%
$(VENV)/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.$(if $(filter core,$*),,[$*])'
	@touch $@
