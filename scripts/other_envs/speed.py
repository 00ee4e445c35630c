"""What commzoo's layers cost on other people's envs, each as a ratio to the bare env in the same run."""

import multiprocessing
import os
import time
from collections.abc import Callable
from functools import partial
from statistics import median

import gymnasium
import numpy as np
import pettingzoo
import torch

from commzoo import comms, pretrain
from commzoo.agents.algorithms.collector import Collector
from commzoo.envs.policies import RandomPolicy
from commzoo.jobs.setup.assembly import assembly
from commzoo.jobs.setup.learning import Learning
from commzoo.jobs.setup.lookup import find_env
from scripts.pages import Table

FORAGING, CORES = "lbforaging:Foraging-2s-10x10-3p-3f-v3", os.process_cpu_count() or 1
type Work = Callable[[], int]
"""Does some steps, and returns how many agent-steps they were."""


def _rate(work: Work, seconds: float = 1.0) -> float:
    start, done = time.perf_counter(), 0
    while (spent := time.perf_counter() - start) < seconds:
        done += work()
    return done / spent


def _line(label: str, bare: Callable[[], float], ours: Work) -> list[str]:
    """Medians of five windows, taken in turn, after one to warm up."""
    _, *windows = [(bare(), _rate(ours)) for _ in range(6)]
    theirs, rate = (median(each) for each in zip(*windows, strict=True))
    return [label, f"{theirs:,.0f}", f"{rate:,.0f}", f"{rate / theirs:.0%}"]


def _vmas(scenario: str, n_worlds: int) -> list[str]:
    worlds, env = (find_env(f"vmas/{scenario}", {}).batch(n_worlds) for _ in range(2))
    actions = RandomPolicy(worlds.action_spaces, 0)(worlds.reset(0).obs, np.ones(n_worlds, bool))
    tensors, env = list(torch.tensor(actions, dtype=torch.float32).unbind(1)), env.env

    def bare() -> int:
        _, _, terminated, truncated, _ = env.step(tensors)
        if (ended := terminated | truncated).all():
            env.reset()
        else:
            for world in ended.nonzero()[:, 0].tolist():
                env.reset_at(world, return_observations=False)
        return n_worlds * worlds.n_agents

    label = f"`vmas/{scenario}` as a batch, {n_worlds:,} worlds"
    return _line(label, partial(_rate, bare), lambda: worlds.step(actions).reward.size)


def _bare_foraging(seed: int) -> float:
    env, rng = gymnasium.make(FORAGING, disable_env_checker=True), np.random.default_rng(seed)
    env.reset(seed=seed)

    def play() -> int:
        for actions in rng.integers(6, size=(100, 3)).tolist():
            _, _, terminated, truncated, _ = env.step(actions)
            if terminated or truncated:
                env.reset()
        return 300

    return _rate(play)


def _foraging(n_worlds: int) -> list[str]:
    config = Learning(env=FORAGING, worlds=n_worlds, identities=True).resolved()
    scheme = pretrain.fit(gymnasium.make(FORAGING, disable_env_checker=True))
    with (
        multiprocessing.get_context("spawn").Pool(CORES) as pool,
        config.batch(scheme, n_worlds, workers=CORES) as worlds,
    ):
        collector = Collector(worlds, assembly(config, scheme).team(worlds, seed=0), seed=0)
        return _line(
            f"collecting from lbforaging, with messages and the policy, {n_worlds} worlds",
            lambda: sum(pool.map(_bare_foraging, range(CORES), chunksize=1)),
            lambda: collector.collect(16).experiences[0].rewards.numel(),
        )


def _playing(env: pettingzoo.ParallelEnv) -> Work:
    env.reset(seed=0)
    rng = np.random.default_rng(0)

    def step() -> int:
        if not env.agents:
            env.reset()
        actions = dict(zip(env.agents, rng.integers(5, size=len(env.agents)).tolist(), strict=True))
        env.step(actions)
        return len(actions)

    return step


def _pursuit() -> list[str]:
    make = partial(pettingzoo.make, "parallel", "sisl/pursuit-v6")
    wrapped = comms.wrap(make(), pretrain.fit(make(), steps=50, perception={"encoder": "none"}))
    return _line("`comms.wrap` on `sisl/pursuit-v6`", partial(_rate, _playing(make())), _playing(wrapped))


def speed() -> Table:
    vmas = [_vmas(scenario, n_worlds) for scenario in ("discovery", "balance") for n_worlds in (128, 1024)]
    return [
        ["agent-steps a second", "bare", "through commzoo", "share"],
        *vmas,
        *map(_foraging, (32, 256)),
        _pursuit(),
    ]
