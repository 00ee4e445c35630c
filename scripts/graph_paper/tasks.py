"""One basis for the four-room tasks, made without reward, and then weights alone for each task."""

from collections.abc import Callable
from functools import partial

import numpy as np

from commzoo.agents.linear import Learner, LinearPolicy, Lspi, QLearning, SoftmaxIteration
from commzoo.agents.linear.successor import SuccessorFeatures, successor_representation
from commzoo.envs.mazes.env import FourRoomEnv
from commzoo.envs.mazes.mdp import Score, greedy
from commzoo.pretrain import bases
from scripts.graph_paper.mazes import LEARNED, score

TASKS = "abcd"
DIMS = 5, 10, 15, 20, 30, 50, 100
EPISODES = 5, 10, 20, 50, 100, 200, 300
EMBEDDINGS = {
    "state2vec": ("state2vec", {}),
    "state2vec, no discount": ("state2vec", {"discount": 1.0}),
    "state2vec, pairs": ("state2vec", {"pairs": True}),
    "node2vec": ("node2vec", {"sharing": 10}),  # the trainer's setting in state2vec
}
SIZES = [round(50 * 2 ** (k / 2)) for k in range(16)]
SUCCESSORS, GPI, ONE_HOT_AHEAD = "exact successors", "successor features, GPI", "one-hot, lookahead"
ARMS = *LEARNED, SUCCESSORS, "one-hot", "random", ONE_HOT_AHEAD
SETTINGS: dict[str, Learner] = {
    "softmax": SoftmaxIteration(iterations=150),
    "q-learning": QLearning(),
    **{f"lspi, ridge {ridge}": Lspi(ridge=ridge, iterations=20) for ridge in (0.1, 3, 30)},
}
_AHEAD = ", lookahead"


class Rooms:
    """One seed's reward-free walks, and its 300 episodes of 50 steps in each task."""

    def __init__(self, seed: int) -> None:
        self.seed, self.free = seed, FourRoomEnv(reward_free=True)
        self.explored = bases.sample(self.free, 300, 100, seed)
        self.envs = {task: FourRoomEnv(task) for task in TASKS}
        self.samples = {
            task: bases.sample(env, 300, 50, seed + 1000 * k)
            for k, (task, env) in enumerate(self.envs.items(), 1)
        }

    def basis(self, arm: str) -> bases.Basis:
        if arm == SUCCESSORS:
            visits = successor_representation(self.free.mdp)
            return bases.Basis(visits / np.sqrt(np.square(visits).sum(axis=1).mean()))
        return bases.fit(arm.removesuffix(_AHEAD), self.explored, dim=100, seed=self.seed)

    def learner(self, basis: bases.Basis, setting: str) -> Callable[[bases.Samples], LinearPolicy]:
        vectors = (basis.looking_ahead(self.explored) if setting.endswith(_AHEAD) else basis).vectors
        return partial(SETTINGS[setting.removesuffix(_AHEAD)].fit, vectors)

    def curve(
        self, task: str, learn: Callable[[bases.Samples], LinearPolicy], sizes: list[int]
    ) -> list[Score]:
        env, samples = self.envs[task], self.samples[task]
        return [env.mdp.score(learn(samples.head(size)).probabilities, env.max_cycles) for size in sizes]


def transfer(seed: int) -> dict[str, Score]:
    """The slides' figures: by dimension with 300 episodes, and by episodes at dimension 50."""
    rooms, result = Rooms(seed), {}
    for arm, (method, options) in EMBEDDINGS.items():
        for dim in DIMS:
            basis = bases.fit(method, rooms.explored, dim=dim, seed=seed, **options)
            for task, samples in rooms.samples.items():
                cuts = [*np.flatnonzero(samples.first), len(samples)]
                for episodes in EPISODES if (arm, dim) == ("state2vec", 50) else EPISODES[-1:]:
                    for name, learner in (("lspi", Lspi(iterations=20)), ("softmax", SoftmaxIteration())):
                        found = score(rooms.envs[task], learner, basis, samples.head(cuts[episodes]))
                        result[f"{arm}/{dim}/{task}/{episodes}/{name}"] = found
    return result


def tuning(seed: int) -> dict[str, dict[str, float]]:
    """Each arm's mean success with each setting. Lookahead is pretraining, so the controls lack it."""
    rooms, result = Rooms(seed), {}
    for arm in ARMS:
        basis = rooms.basis(arm)
        endings = {"one-hot": [""], "random": [""], ONE_HOT_AHEAD: [_AHEAD]}.get(arm, ["", _AHEAD])
        result[arm] = {}
        for setting in (name + ending for name in SETTINGS for ending in endings):
            learn = rooms.learner(basis, setting)
            found = [each.success for task in TASKS for each in rooms.curve(task, learn, [400, 1000, 2500])]
            result[arm][setting] = float(np.mean(found))
    return result


def best_settings(trials: list[dict[str, dict[str, float]]]) -> dict[str, str]:
    return {
        arm: max(trials[0][arm], key=lambda name: sum(each[arm][name] for each in trials)) for arm in ARMS
    }


def efficiency(settings: dict[str, str], seed: int) -> dict[str, list]:
    """For each arm, scores [tasks, sizes]; and for each task, the samples up to its first goal."""
    rooms = Rooms(seed)
    result: dict[str, list] = {
        GPI: [],
        "first goal": [int(s.ends.argmax()) + 1 for s in rooms.samples.values()],
    }
    for arm in ARMS:
        learn = rooms.learner(rooms.basis(arm), settings[arm])
        result[arm] = [rooms.curve(task, learn, SIZES) for task in TASKS]
    solved = {task: greedy(env.mdp.value_iteration(0.8)) for task, env in rooms.envs.items()}
    for task in TASKS:  # it knows the uniform policy, and the best ones of the other three tasks
        known = [np.full(rooms.explored.shape, 0.25), *(solved[other] for other in TASKS if other != task)]
        result[GPI].append(rooms.curve(task, SuccessorFeatures(rooms.explored.model, known).fit, SIZES))
    return result
