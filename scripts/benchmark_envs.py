"""Time the tasks, adapters and peers in one run, and print the tables of docs/env-speed.md.

`make benchmark` installs the peers and runs all parts. Only `sensors` and `peers` need them.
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
from typing import Any, Literal, get_args

import numpy as np
import tyro

import commzoo
from commzoo.envs.engine.kernel import MANY_WORLDS
from commzoo.envs.registry import make_task

type Play = Callable[[], int]  # does some work, and says how many world-steps that was
type Part = Literal["start", "scaling", "adapters", "limits", "boards", "sensors", "peers"]

AGENTS = 4
TASKS = ("Forage-v0", "Track-v0", "MazeSearch-v0", "Rescue-v0")
OUR_SIZES = (1000, 4000, 12000)
ORIGINAL_RATES = {"TrafficJunction-v0": 6500, "PredatorPrey-v0": 20900}  # on medium, and on another machine
PEER_SIZES = {"VMAS": (16384, 65536, 262144), "JaxMARL": (1024, 4096, 16384)}
SENSING_TASKS, SENSING_SIZES, DISCOVERY_SIZES = ("Find-v0", "Explore-v0"), (250, 800), (1024, 4096, 16384)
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


def render_play(env_id: str) -> Play:
    env = commzoo.make(env_id, n_agents=AGENTS, render_mode="rgb_array")
    env.reset(seed=0)
    return lambda: len([env.render()])


def short(value: float) -> str:
    unit, suffix = (1e6, "M") if value >= 1e6 else (1e3, "k") if value >= 1e3 else (1, "")
    return f"{value / unit:.3g}{suffix}"


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    print(f"\n{title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(map(str, row)), "|", flush=True)


def batch(env_id: str, n_worlds: int, **options: Any) -> Any:
    return commzoo.make_batch(env_id, n_worlds, **{"n_agents": AGENTS} | options)


def peers(tasks: Sequence[str], n_agents: int) -> None:
    from benchmark_peers import jaxmarl_spread, mpe2_spread, vmas_play

    rates = {
        name: {size: rate(batch_play(batch(name, size, n_agents=n_agents))) for size in OUR_SIZES}
        for name in tasks
    }
    alone = {name: rate(parallel_play(commzoo.make(name, n_agents=n_agents))) for name in tasks}
    alone["mpe2"] = rate(parallel_play(mpe2_spread(n_agents)))
    for name, build in (("VMAS", vmas_play), ("JaxMARL", jaxmarl_spread)):
        rates[name] = {size: rate(build(size, n_agents)) for size in PEER_SIZES[name]}
    fastest = max(max(rates[name].values()) for name in PEER_SIZES)
    rows = []
    for name, by_size in rates.items():
        best = max(by_size.values())
        tried = ", ".join(f"{short(value)} at {size:,}" for size, value in by_size.items())
        rows.append([name, short(best), f"{best / fastest:.1f}x", tried])
    header = ["", "best", "against the faster peer", "by worlds"]
    table(f"Batches of {n_agents} agents, world-steps a second", header, rows)
    rows = [[name, short(value), f"{value / alone['mpe2']:.1f}x"] for name, value in alone.items()]
    table("One PettingZoo ParallelEnv, steps a second", ["", "steps", "against mpe2"], rows)
    print("\n" + ", ".join(f"{name} {version(name)}" for name in ("vmas", "torch", "jaxmarl", "jax", "mpe2")))


def boards(_: Sequence[str]) -> None:
    """The two tasks from the literature, as published, against their authors' Python."""
    rows = []
    for name, original in ORIGINAL_RATES.items():
        rates = {size: rate(batch_play(commzoo.make_batch(name, size))) for size in OUR_SIZES}
        tried = ", ".join(f"{short(value)} at {size:,}" for size, value in rates.items())
        rows.append([name, short(original), f"{max(rates.values()) / original:.0f}x", tried])
    table("Level medium, world-steps a second", ["", "the original", "best against it", "by worlds"], rows)


def sensors(_: Sequence[str]) -> None:
    """The tasks with a camera and a lidar, against the VMAS scenario that has a lidar."""
    from benchmark_peers import vmas_play

    rates = {
        name: {size: rate(batch_play(batch(name, size))) for size in SENSING_SIZES} for name in SENSING_TASKS
    }
    rates["VMAS's discovery"] = peer = {
        size: rate(vmas_play(size, AGENTS, "discovery")) for size in DISCOVERY_SIZES
    }
    rows = []
    for name, by_size in rates.items():
        best, tried = (
            max(by_size.values()),
            (f"{short(value)} at {size:,}" for size, value in by_size.items()),
        )
        rows.append([name, short(best), f"{best / max(peer.values()):.1f}x", ", ".join(tried)])
    table(
        f"Batches of {AGENTS} agents, world-steps a second", ["", "best", "against VMAS", "by worlds"], rows
    )


def limits_of(env_id: str) -> dict[str, float]:
    """What one world-step of a large batch costs, and what it could not go below."""
    size = OUR_SIZES[1]
    worlds = batch(env_id, size, threads=1)
    view = worlds.reset(seed=0)
    returned = sum(array.nbytes for array in (*view.obs.values(), view.links, view.state, view.ids)) // size
    ranges = {"sense_range", "reach", "blind_range"} & worlds.task.as_dict().keys()

    def nanoseconds(play: Play) -> float:
        return 1e9 / rate(play)

    return {
        "ns on all threads": nanoseconds(batch_play(batch(env_id, size))),
        "ns on one thread": nanoseconds(batch_play(worlds)),
        "of which resets": nanoseconds(reset_play(worlds)) / worlds.task.max_cycles,
        "ns on one thread, sensing range 0": nanoseconds(
            batch_play(batch(env_id, size, threads=1, **dict.fromkeys(ranges, 0)))
        ),
        "ns on one thread, with the loop for all sizes": nanoseconds(
            batch_play(batch(env_id, min(MANY_WORLDS - 1, size), threads=1))
        ),
        "bytes returned": returned,
        "ns to fill as many bytes": nanoseconds(lambda: len(np.ones((size, returned), np.uint8))),
    }


def limits(tasks: Sequence[str]) -> None:
    columns = [limits_of(name) for name in tasks]
    rows = [[label, *(f"{column[label]:,.0f}" for column in columns)] for label in columns[0]]
    table(f"One world-step in a batch of {OUR_SIZES[1]:,}", ["", *tasks], rows)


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
        "pictures": render_play,
    }
    rows = [[label, *(short(rate(play(name))) for name in tasks)] for label, play in plays.items()]
    table("Interfaces, world-steps (or resets, or pictures) a second", ["", *tasks], rows)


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


def process_seconds(code: str) -> float:
    """The median of three new processes, which also discards a first run that had to compile."""
    seconds = []
    for _ in range(3):
        began = time.perf_counter()
        subprocess.run([sys.executable, "-c", code], check=True)
        seconds.append(time.perf_counter() - began)
    return statistics.median(seconds)


def start(tasks: Sequence[str]) -> None:
    first_step = "import commzoo; e = commzoo.make({!r}); e.reset(); e.step(dict.fromkeys(e.agents, 0))"
    codes = {name: first_step.format(name) for name in tasks}
    codes["one compiled call"] = "from commzoo.envs import rng; rng.random(rng.streams(0, 1)[0])"
    seconds = [f"{process_seconds(code):.2f}" for code in codes.values()]
    table("Seconds for a new process to import, make, reset, step and exit", list(codes), [seconds])


PARTS = {
    "start": start,
    "scaling": scaling,
    "adapters": adapters,
    "limits": limits,
    "boards": boards,
    "sensors": sensors,
}


def main(
    parts: tuple[Part, ...] = get_args(Part.__value__),
    tasks: tuple[str, ...] = TASKS,
    teams: tuple[int, ...] = (AGENTS, 3, 7),
) -> None:
    """Time `parts` on `tasks`, which are ids or `module:Name`. The peers are met with each of `teams`."""
    print(f"{os.cpu_count()} cores, {AGENTS} agents, numba {version('numba')}")
    for part in parts:
        if part == "peers":
            for n_agents in teams:
                peers(tasks, n_agents)
        else:
            PARTS[part](tasks)


if __name__ == "__main__":
    tyro.cli(main)
