"""Time every task, adapter and peer in one run, and print the tables of docs/env-speed.md.

`make benchmark` installs the peers and runs all parts. Only the `peers` part needs them.
"""

import math
import os
import statistics
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable, Iterable, Sequence
from importlib.metadata import version
from itertools import cycle
from typing import Any, Literal

import numpy as np
import tyro
from benchmark_peers import jaxmarl_spread, mpe2_spread, vmas_spread

import commzoo
from commzoo.envs.registry import make_task, task_ids

Play = Callable[[], int]  # does some work, and says how many world-steps that was
Part = Literal["peers", "adapters", "scaling", "start"]

AGENTS = 4
OUR_SIZES = (1000, 2000, 4000)
PEER_SIZES = {"VMAS": (16384, 65536, 262144), "JaxMARL": (1024, 4096, 16384)}
WINDOWS, WINDOW_SECONDS = 5, 0.08


def rate(play: Play) -> float:
    """World-steps a second: the median of several windows, after a call that compiles and warms up."""
    play()
    rates = []
    for _ in range(WINDOWS):
        steps, start = 0, time.perf_counter()
        while (elapsed := time.perf_counter() - start) < WINDOW_SECONDS:
            steps += play()
        rates.append(steps / elapsed)
    return statistics.median(rates)


def random_actions(space: Any, *shape: int) -> Any:
    return cycle(np.random.default_rng(0).integers(space.n, size=(31, *shape)))


def episode(step: Callable[[Any], Any], actions: Any, worlds: Any) -> Play:
    """Whole episodes, so that every window pays its share of the resets."""

    def play() -> int:
        for _ in range(worlds.task.max_cycles):
            step(next(actions))
        return worlds.task.max_cycles * worlds.n_worlds

    return play


def batch_play(worlds: Any) -> Play:
    worlds.reset(seed=0)
    return episode(worlds.step, random_actions(worlds.action_space, worlds.n_worlds, worlds.n_agents), worlds)


def reset_play(worlds: Any) -> Play:
    return lambda: len(worlds.reset().state)


def vector_play(adapt: Callable[[Any], Any], worlds: Any) -> Play:
    env = adapt(worlds)
    env.reset()
    return episode(env.step, random_actions(worlds.action_space, env.num_envs), worlds)


def parallel_play(env: Any) -> Play:
    env.reset(seed=0)
    names = env.possible_agents
    moves = random_actions(env.action_space(names[0]), len(names))
    actions = cycle([dict(zip(names, next(moves).tolist(), strict=True)) for _ in range(31)])

    def play() -> int:
        env.reset()
        steps = 0
        while env.agents:
            env.step(next(actions))
            steps += 1
        return steps

    return play


def aec_play(env: Any) -> Play:
    actions = random_actions(env.action_space("agent_0"))

    def play() -> int:
        env.reset()
        moves = 0
        for _ in env.agent_iter():
            _, _, terminated, truncated, _ = env.last()
            env.step(None if terminated or truncated else next(actions))
            moves += not (terminated or truncated)
        return moves // env.max_num_agents

    return play


def single_play(env: Any) -> Play:
    actions = random_actions(env.action_space)

    def play() -> int:
        env.reset()
        steps = 1
        while not any(env.step(next(actions))[2:4]):
            steps += 1
        return steps

    return play


def short(value: float) -> str:
    unit, suffix = (1e6, "M") if value >= 1e6 else (1e3, "k")
    return f"{value / unit:.3g}{suffix}"


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    print(f"\n{title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(map(str, row)), "|", flush=True)


def batch(env_id: str, n_worlds: int) -> Any:
    return commzoo.make_batch(env_id, n_worlds, n_agents=AGENTS)


def peers(tasks: Sequence[str]) -> None:
    rates = {name: {size: rate(batch_play(batch(name, size))) for size in OUR_SIZES} for name in tasks}
    alone = {name: rate(parallel_play(commzoo.make(name, n_agents=AGENTS))) for name in tasks}
    alone["mpe2"] = rate(parallel_play(mpe2_spread(AGENTS)))
    for name, build in (("VMAS", vmas_spread), ("JaxMARL", jaxmarl_spread)):
        rates[name] = {size: rate(build(size, AGENTS)) for size in PEER_SIZES[name]}
    fastest = max(max(rates[name].values()) for name in PEER_SIZES)
    rows = []
    for name, by_size in rates.items():
        best = max(by_size.values())
        tried = ", ".join(f"{short(value)} at {size:,}" for size, value in by_size.items())
        rows.append([name, short(best), f"{best / fastest:.1f}x", tried])
    table("Batches, world-steps a second", ["", "best", "against the faster peer", "by worlds"], rows)
    rows = [[name, short(value), f"{value / alone['mpe2']:.1f}x"] for name, value in alone.items()]
    table("One PettingZoo ParallelEnv, steps a second", ["", "steps", "against mpe2"], rows)
    print("\n" + ", ".join(f"{name} {version(name)}" for name in ("vmas", "torch", "jaxmarl", "jax", "mpe2")))


def adapters(tasks: Sequence[str]) -> None:
    size = OUR_SIZES[0]
    plays: dict[str, Callable[[str], Play]] = {
        f"batch of {size:,}": lambda name: batch_play(batch(name, size)),
        f"`as_vector` of {size:,}": lambda name: vector_play(commzoo.as_vector, batch(name, size)),
        f"`as_sb3` of {size:,}": lambda name: vector_play(commzoo.as_sb3, batch(name, size)),
        "batch of 1": lambda name: batch_play(batch(name, 1)),
        "`as_parallel`": lambda name: parallel_play(commzoo.as_parallel(batch(name, 1))),
        "`as_aec`": lambda name: aec_play(commzoo.as_aec(batch(name, 1))),
        "`as_single`, scripted teammates": lambda name: single_play(commzoo.as_single(batch(name, 1))),
        f"resets, batch of {size:,}": lambda name: reset_play(batch(name, size)),
        "resets, batch of 1": lambda name: reset_play(batch(name, 1)),
    }
    rows = [[label, *(short(rate(play(name))) for name in tasks)] for label, play in plays.items()]
    table("Interfaces, world-steps (or resets) a second", ["", *tasks], rows)


def crowd(env_id: str, n_agents: int) -> Any:
    """One world on one thread, with as much room for each agent as the default team has."""
    default = make_task(env_id)
    arena = default.arena * math.sqrt(n_agents / default.n_agents)
    return commzoo.make_batch(env_id, 1, threads=1, n_agents=n_agents, arena=arena)


def cost_per_agent(env_id: str, n_agents: int) -> tuple[float, float]:
    """Nanoseconds a step, and the peak bytes of building a world and playing an episode."""
    nanoseconds = 1e9 / rate(batch_play(crowd(env_id, n_agents)))
    tracemalloc.start()  # NumPy and Numba both report their arrays to it
    batch_play(crowd(env_id, n_agents))()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return nanoseconds / n_agents, peak / n_agents


def scaling(tasks: Sequence[str]) -> None:
    rows = []
    for name in tasks:
        row = [name]
        for few, many in zip(cost_per_agent(name, 100), cost_per_agent(name, 1000), strict=True):
            row += [f"{few:,.0f}", f"{many:,.0f}", f"{many / few:.2f}x"]
        rows.append(row)
    header = ["", "ns at 100", "ns at 1,000", "growth", "bytes at 100", "bytes at 1,000", "growth"]
    table("Cost per agent from 100 to 1,000 agents at constant density", header, rows)


def first_step_seconds(env_id: str) -> float:
    code = f"import commzoo; e = commzoo.make({env_id!r}); e.reset(); e.step(dict.fromkeys(e.agents, 0))"
    began = time.perf_counter()
    subprocess.run([sys.executable, "-c", code], check=True)
    return time.perf_counter() - began


def start(tasks: Sequence[str]) -> None:
    # The median also discards a first run that had to compile.
    seconds = [f"{statistics.median(first_step_seconds(name) for _ in range(3)):.2f}" for name in tasks]
    table("Seconds for a new process to import, make, reset, step and exit", tasks, [seconds])


def main(
    parts: tuple[Part, ...] = ("start", "scaling", "adapters", "peers"), tasks: tuple[str, ...] = ()
) -> None:
    """Time `parts` on `tasks`: ids or `module:Name`, by default all that are registered."""
    print(f"{os.cpu_count()} cores, {AGENTS} agents, numba {version('numba')}")
    for part in parts:
        {"peers": peers, "adapters": adapters, "scaling": scaling, "start": start}[part](tasks or task_ids())


if __name__ == "__main__":
    tyro.cli(main)
