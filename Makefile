PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint check-wheel install speed benchmark benchmark-trainers trainers

demo: install
	$(BIN)/commzoo demo

test: install
	$(BIN)/pytest -q -n 2

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

check-wheel: install
	$(BIN)/python scripts/check_wheel.py

speed: install
	$(BIN)/python -m scripts.speed

install: .venv/installed

.venv/installed: setup.cfg constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt -e ".[dev]"
	touch $@

.PHONY: results
results: install
	$(BIN)/python -m scripts.results

# The peers and the heavy trainers pin other versions of Gymnasium, so each group has its own venv.
benchmark: .venv-peers/installed
	.venv-peers/bin/python scripts/benchmark_envs.py

trainers: .venv-trainers/installed
	.venv-trainers/bin/python examples/train_benchmarl.py
	.venv-trainers/bin/python examples/train_rllib.py
	.venv-trainers/bin/pytest -q tests/envs/test_adapters.py tests/envs/test_conformance.py

benchmark-trainers: .venv-trainers/installed
	.venv-trainers/bin/python -m scripts.benchmark_trainers

.venv-peers/installed: EXTRAS = jax==0.10.2 jaxmarl==0.2.0 mpe2==1.2.0 vmas==1.5.2
.venv-trainers/installed: EXTRAS = benchmarl==1.5.2 "ray[rllib]==2.61.0" pytest vmas==1.5.2

.venv-%/installed: setup.cfg
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check \
		$(shell grep -E '^(numba|torch|tyro)==' constraints.txt) $(EXTRAS) -e ".[sb3]"
	touch $@

# PecanPy needs NumPy 1, so its venv cannot hold commzoo.
.PHONY: benchmark-bases
benchmark-bases: install .venv-pecanpy/installed
	$(BIN)/python scripts/benchmark_bases.py speed
	$(BIN)/python scripts/benchmark_bases.py policies
	$(BIN)/python scripts/benchmark_bases.py scale

.venv-pecanpy/installed:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check pecanpy==2.0.9 gensim==4.4.0
	touch $@
