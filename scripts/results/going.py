"""The go-to skill alone on one fixed maze: each agent is told where its goal is."""

from collections.abc import Callable

import numpy as np
from scipy.sparse.csgraph import shortest_path

from commzoo.agents.evaluation import UNSEEN
from commzoo.agents.hierarchy.navigator import Navigator
from commzoo.envs.engine.batch import Batch
from commzoo.envs.grids.layout import WALL
from commzoo.envs.mazes.maze import Maze
from commzoo.envs.registry import make_task
from commzoo.envs.tasks.maze_search import ARRIVED
from commzoo.jobs.setup.assembly import assembly
from commzoo.jobs.setup.hierarchy import HierarchyOptions
from commzoo.jobs.setup.learning import Learning
from commzoo.pretrain.bases.graph import true_graph

LAYOUT = "\n".join("".join(row) for row in np.where(Maze("four_room_a").cells == WALL, "#", "."))
OPTIONS = {"layout": LAYOUT, "distance": 30, "max_cycles": 50}
WORLDS = 256


def _measure(walk: Callable[[np.ndarray, np.ndarray], np.ndarray], seed: int) -> list[float]:
    """The share of agents that arrive, and their mean steps, in which a failure counts as the time limit."""
    worlds = Batch(make_task("MazeSearch-v0", **OPTIONS), WORLDS)
    own = worlds.reset(UNSEEN + seed).obs["self"]
    goals, arrived, steps = worlds.objects[..., :2].copy(), np.zeros(own.shape[:2], bool), 0.0
    for _ in range(OPTIONS["max_cycles"]):
        steps += np.mean(~arrived)
        step = worlds.step(walk(own, goals))
        own, arrived = step.obs["self"], arrived | (step.final_obs["self"][..., ARRIVED] > 0)
    return [float(arrived.mean()), float(steps)]


def _by(navigator: Navigator) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    def walk(own: np.ndarray, goals: np.ndarray) -> np.ndarray:
        return navigator(own[..., :2].reshape(-1, 2), goals.reshape(-1, 2))[0].reshape(WORLDS, -1)

    return walk


def going(seed: int) -> dict[str, list[float]]:
    config = Learning(env="MazeSearch-v0", env_options=OPTIONS, agent="hierarchical", seed=seed).resolved()
    practice = assembly(config, config.scheme()).trainer().stages[0]
    while not practice.finished:
        practice.update()
    skills, task = practice.team, practice.team.task

    def learned(own: np.ndarray, goals: np.ndarray) -> np.ndarray:
        return skills(skills.observations(own, np.zeros(own.shape[:2], bool), goals), np.zeros(WORLDS, bool))

    distances = shortest_path(true_graph(Maze(LAYOUT, reward_free=True)), unweighted=True)
    walks = {"shortest paths": _by(Navigator(task, -distances)), "PPO": learned}
    for basis in "successor", "state2vec", "geodesic":
        walks[f"`{basis}`"] = _by(HierarchyOptions(basis=basis).navigator(task, seed))
    return {name: _measure(walk, seed) for name, walk in walks.items()}
