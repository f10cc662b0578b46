PYTHON ?= python3
FOR ?= 3.12
BIN := .venv/bin
# The version that the simulated GPUs are known to work under.
TORCH := torch==2.14.1
RUN := PATH="$(CURDIR)/$(BIN):$$PATH"
# The tests that need few jobs or none.
QUICK := $(addprefix tests/, \
	$(addprefix analysis/test_, cache.py engine.py gpu_ledger.py layout.py reference.py sql.py units.py views.py) \
	$(addprefix formats/test_, refusals.py released_versions.py snapshots.py) \
	$(addprefix questions/test_, english.py keepers.py reference.py) \
	$(addprefix recorder/test_, attribution.py channel.py layers.py statements.py store.py) \
	$(addprefix findings/test_, ranking.py verdicts.py) web/test_agreement.py whatif/test_allocator.py \
	simulator/test_choices.py)

.PHONY: demo demo-gpu0 test quick lint browser probe soak clusters gpu-check gpu-check-wheels bench matrix sanitize

# Python compiles the few modules that are imported, which is quicker than pip compiling them all.
INSTALL := $(PYTHON) -m venv .venv && $(BIN)/pip install --quiet --no-compile $(TORCH) numpy --editable
unexport PYTHONDONTWRITEBYTECODE

.venv/installed: pyproject.toml
	$(INSTALL) .
	touch $@

.venv/installed-%: pyproject.toml
	$(INSTALL) '.[$*]'
	touch $@ .venv/installed

demo: .venv/installed
	$(RUN) TORCH_MEMTRACE=1 OMP_NUM_THREADS=1 torchrun --master-addr 127.0.0.1 --nproc-per-node 2 samples/train_ddp.py
	$(RUN) memtrace query "top 8 allocations"
	$(RUN) memtrace diagnose

demo-gpu0: .venv/installed
	@echo "This runs on SIMULATED GPUs: PyTorch is real, but the size of a context is a parameter."
	$(RUN) TORCH_MEMTRACE=1 python -m memtrace_simulator --gpus 4 -- python samples/ddp_no_set_device.py
	$(RUN) memtrace diagnose

lint: .venv/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

browser:
	@tests/install-chromium

probe: .venv/installed-test
	$(RUN) memtrace doctor

# One more worker than there are cores, since many jobs spend their time waiting.
test:
	@$(MAKE) --no-print-directory --jobs 2 --output-sync browser lint probe
	$(RUN) pytest --numprocesses 3 --dist worksteal --durations 10

quick: lint
	$(RUN) pytest --numprocesses 2 --dist worksteal --quiet $(QUICK)

soak: .venv/installed-soak
	$(RUN) pytest --numprocesses 2 -m soak

clusters: .venv/installed-clusters
	$(RUN) pytest -m clusters

# In the active environment, whose torch is the one to check. Neither installs anything there.
gpu-check:
	$(PYTHON) tests/gpucheck

gpu-check-wheels:
	$(PYTHON) tests/gpucheck --download-for $(FOR)

bench: .venv/installed-bench
	$(RUN) python benchmarks/instructions.py
	$(RUN) python benchmarks/recording.py
	$(RUN) python benchmarks/observed_steps.py
	$(RUN) python benchmarks/startup.py
	$(RUN) python benchmarks/heap_scan.py
	$(RUN) python benchmarks/snapshot.py
	$(RUN) python benchmarks/analysis.py
	$(RUN) python benchmarks/whatif.py
	$(RUN) python benchmarks/top.py

matrix:
	$(PYTHON) tests/matrix.py

sanitize: .venv/installed-test
	$(RUN) python tests/sanitize.py
