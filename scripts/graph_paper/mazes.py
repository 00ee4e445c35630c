"""Representation policy iteration on one task at a time. Each experiment gives one seed's numbers."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.ndimage import label

from commzoo.agents.linear import Learner, Lspi, QLearning, SoftmaxIteration
from commzoo.envs.grids.generators import build_rooms, grow_maze
from commzoo.envs.grids.layout import FREE, GOAL, HARD, WALL, Layout, as_text
from commzoo.envs.mazes.env import MazeEnv
from commzoo.envs.mazes.mdp import Score
from commzoo.envs.rng import streams
from commzoo.jobs.rpi import rpi
from commzoo.pretrain import bases
from commzoo.pretrain.bases.graph import laplacian, sampled_graph, true_graph
from commzoo.pretrain.bases.pvf import ProtoValues
from commzoo.pretrain.bases.spectrum import lowest

SMALL = "two_room", "obstacles"
LEARNED = "geodesic", "pvf", "node2vec", "state2vec", "vgae", "struc2vec", "graphwave"
ARMS = *LEARNED, "random", "pvf, true graph", "pvf, walls kept"
DIMS = 3, 5, 10, 20, 30, 40, 50, 60, 70
UNSEEN = range(1000, 1040)  # the defaults were tuned on mazes 0 to 119
LARGER: dict[str, dict[str, Any]] = {
    "FrozenLake8x8-v1": {"env": "FrozenLake8x8-v1", "dim": 20, "discount": 0.99, "walks": 10_000},
    "Taxi-v4": {
        "env": "Taxi-v4",
        "dim": 100,
        "discount": 0.99,
        "walks": 2000,
        "basis_options": {"decay": 0.9},
        "learner_options": {"exploration": 0.01},
    },
}
KINDS = "corridors", "corridors with loops", "rooms", "clutter"
FIRST_MAP = 2000  # rpi's defaults were tuned on other maps


def score(env: MazeEnv, learner: Learner, basis: bases.Basis, samples: bases.Samples) -> Score:
    return env.mdp.score(learner.fit(basis.vectors, samples).probabilities, env.max_cycles)


def _basis(arm: str, env: MazeEnv, samples: bases.Samples, dim: int, seed: int) -> bases.Basis:
    if arm == "pvf, true graph":
        return ProtoValues(dim=dim).fit(samples, true_graph(env.maze))
    if arm == "pvf, walls kept":  # each wall cell is a node with no edge
        states, walls = samples.shape[0], int((env.maze.cells == WALL).sum())
        graph = sparse.block_diag([sampled_graph(samples), sparse.csr_array((walls, walls))], "csr")
        return bases.Basis(lowest(laplacian(graph), dim).vectors[:states])
    return bases.fit(arm, samples, dim=dim, seed=seed)


def by_dimension(seed: int) -> dict[str, float]:
    """Mean steps, with the slides' 100 walks of 100."""
    result = {}
    for maze in SMALL:
        env = MazeEnv(maze)
        samples = bases.sample(env, 100, 100, seed)
        for arm in ARMS:
            for dim in DIMS:
                basis = _basis(arm, env, samples, dim, seed)
                trials: dict[str, tuple[Learner, bases.Basis]] = {
                    "lspi": (Lspi(), basis),
                    "softmax": (SoftmaxIteration(), basis),
                }
                if dim == 20:
                    trials |= {
                        "q-learning": (QLearning(seed=seed), basis),
                        "lspi, lookahead": (Lspi(), basis.looking_ahead(samples)),
                        "lspi, 0.95": (Lspi(discount=0.95), basis),
                        "softmax, 0.95": (SoftmaxIteration(discount=0.95), basis),
                    }
                for name, trial in trials.items():
                    result[f"{maze}/{arm}/{dim}/{name}"] = score(env, *trial, samples).steps
    return result


def by_ridge(seed: int) -> dict[str, float]:
    """LSPI's mean steps at dimension 30 with next to no ridge."""
    result = {}
    for maze in SMALL:
        env = MazeEnv(maze)
        samples = bases.sample(env, 100, 100, seed)
        for arm in LEARNED[:4]:
            basis = bases.fit(arm, samples, dim=30, seed=seed)
            result[f"{maze}/{arm}"] = score(env, Lspi(ridge=1e-6), basis, samples).steps
    return result


def random_layout(number: int) -> str:
    """50 to 100 states and one goal. In turn: corridors, corridors with loops, rooms, and clutter."""
    rng, kind = np.random.default_rng(number), number % 4
    while True:
        state = streams(int(rng.integers(10**9)), 1)[0]
        if kind < 2:
            grid = np.zeros(2 * rng.integers(4, 8, 2) + 1, np.uint8)
            grow_maze(grid, state, 0.7 if kind else 1.0, np.zeros(grid.size, np.int32))
        elif kind == 2:
            room = int(rng.integers(3, 6))
            grid = np.zeros(rng.integers([1, 2], 4) * (room + 1) + 1, np.uint8)
            build_rooms(grid, state, room)
        else:
            grid = rng.choice([FREE, WALL, HARD], rng.integers(7, 13, 2), p=[0.65, 0.25, 0.1])
        if label(grid != WALL)[1] == 1 and 50 <= (grid != WALL).sum() <= 100:
            grid.flat[rng.choice(np.flatnonzero(grid == FREE))] = GOAL
            return as_text(grid)


def unseen(seed: int) -> dict[str, list[float]]:
    """Steps over the least possible, at dimension 30, on each maze."""
    result: dict[str, list[float]] = {}
    for number in UNSEEN:
        env = MazeEnv(random_layout(number))
        samples, least = bases.sample(env, 300, 100, seed), env.mdp.least_steps(env.max_cycles)
        few = samples.head(np.flatnonzero(samples.first)[100])
        trials = {
            "geodesic, softmax": ("geodesic", SoftmaxIteration(), samples),
            "the same, discount 0.95": ("geodesic", SoftmaxIteration(discount=0.95), samples),
            "the same, 100 walks": ("geodesic", SoftmaxIteration(), few),
            "pvf, softmax": ("pvf", SoftmaxIteration(), samples),
            "random, softmax": ("random", SoftmaxIteration(), samples),
            "geodesic, lspi": ("geodesic", Lspi(), samples),
        }
        for name, (method, learner, data) in trials.items():
            basis = bases.fit(method, data, dim=30, seed=seed)
            result.setdefault(name, []).append(score(env, learner, basis, data).steps / least)
    return result


def larger(seed: int) -> dict[str, dict[str, float]]:
    return {name: rpi(seed=seed, **options) for name, options in LARGER.items()}


def large_layout(kind: str, number: int) -> str:
    """A map of 32 to 64 cells a side, with one goal."""
    rng, state = np.random.default_rng(number), streams(number, 1)[0]
    if kind == "clutter":
        grid = np.where(rng.random(rng.integers(32, 65, 2)) < rng.uniform(0.1, 0.35), WALL, FREE)
    elif kind == "rooms":
        room = int(rng.choice([3, 5, 7]))
        grid = np.zeros(rng.integers(36, 64, 2) // (room + 1) * (room + 1) + 1, np.uint8)
        build_rooms(grid, state, room)
    else:
        grid = np.zeros(2 * rng.integers(16, 32, 2) + 1, np.uint8)
        grow_maze(grid, state, 1.0 if kind == "corridors" else 0.7, np.zeros(grid.size, np.int32))
    grid = Layout(as_text(grid)).cells.copy()  # without pockets
    grid.flat[rng.choice(np.flatnonzero(grid == FREE))] = GOAL
    return as_text(grid)


def defaults(seed: int) -> dict[str, dict[str, float]]:
    """`rpi` with no options, on a new map of each kind."""
    return {kind: rpi(maze=large_layout(kind, FIRST_MAP + seed), seed=seed) for kind in KINDS}
