# A version, or the path of an interpreter. uv uses the machine's Python of that version, or else fetches one.
PYTHON ?= $(shell cat .python-version)
BIN := .venv/bin
UV := .venv-uv/bin/uv

.PHONY: demo test lint check-wheel cuda install constraints speed results
.PHONY: benchmark benchmark-trainers benchmark-bases trainers

demo: install
	$(BIN)/commzoo demo

test: install
	$(BIN)/pytest -q -n 2

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

check-wheel: install $(UV)
	$(BIN)/python scripts/check_wheel.py $(UV)

cuda: install
	$(BIN)/python -m scripts.benchmark_devices
	$(BIN)/pytest -q -m cuda

speed: install
	$(BIN)/python -m scripts.speed

results: install
	$(BIN)/python -m scripts.results

install: .venv/installed

# Made from outside the clone: inside it, pyenv's python3 fails if it lacks the version in .python-version.
$(UV):
	cd / && python3 -m venv "$(CURDIR)/.venv-uv"
	.venv-uv/bin/pip install --quiet --disable-pip-version-check uv

define new-venv
@$(UV) venv --quiet --clear --seed --python "$(PYTHON)" $(@D) || \
	{ echo "commzoo needs Python $(PYTHON): install it from python.org or with your package manager, then run make again"; exit 1; }
endef
INSTALL = $(UV) pip install --quiet --compile-bytecode --python $(@D)

.venv/installed: setup.cfg constraints.txt .python-version | $(UV)
	$(new-venv)
	$(INSTALL) -c constraints.txt -e ".[dev]"
	touch $@

# The latest release of each library that the others allow.
constraints: $(UV)
	echo "# Exact versions for development and CI, from \`make constraints\`. The ranges are in setup.cfg." > constraints.new
	$(UV) pip compile --quiet --python "$(PYTHON)" --extra dev --no-annotate --no-header setup.cfg >> constraints.new
	mv constraints.new constraints.txt

# The peers and the heavy trainers pin other versions of some libraries, so each group has its own venv.
benchmark: .venv-peers/installed
	.venv-peers/bin/python scripts/benchmark_envs.py

trainers: .venv-trainers/installed
	.venv-trainers/bin/python examples/train_benchmarl.py
	.venv-trainers/bin/python examples/train_rllib.py
	.venv-trainers/bin/pytest -q tests/envs/adapters/test_adapters.py tests/envs/adapters/test_conformance.py

benchmark-trainers: .venv-trainers/installed .venv-peers/installed
	.venv-trainers/bin/python -m scripts.benchmark_trainers

benchmark-bases: install .venv-pecanpy/installed
	$(BIN)/python scripts/benchmark_bases.py speed
	$(BIN)/python scripts/benchmark_bases.py policies
	$(BIN)/python scripts/benchmark_bases.py scale

SHARED = $(shell grep -E '^(numba|torch|tyro)==' constraints.txt) -e ".[sb3]"
.venv-peers/installed: PACKAGES = $(SHARED) jax==0.12.2 jaxmarl==0.2.0 mpe2==1.2.0 vmas==1.5.2
.venv-trainers/installed: PACKAGES = $(SHARED) benchmarl==1.5.2 "ray[rllib]==2.61.0" pytest vmas==1.5.2
# BenchMARL asks for av < 14, for its videos alone, and that has no build for Python 3.14.
.venv-trainers/installed: OVERRIDES = av>=14
# gensim has no build for Python 3.14, and PecanPy fails on NumPy 2. This venv does not hold commzoo.
.venv-pecanpy/installed: override PYTHON = >=3.11,<3.13
.venv-pecanpy/installed: PACKAGES = pecanpy==2.0.9 gensim==4.4.0 "numpy<2"

.venv-%/installed: setup.cfg constraints.txt .python-version | $(UV)
	$(new-venv)
	echo "$(OVERRIDES)" > $(@D)/overrides.txt
	$(INSTALL) --overrides $(@D)/overrides.txt $(PACKAGES)
	touch $@
