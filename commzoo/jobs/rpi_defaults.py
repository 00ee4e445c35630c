"""The settings that `rpi` chooses from its samples: the number of walks, the discount, and the basis's size.

Nothing here sees an env's table, so a default never knows more than the learner does.
"""

from collections.abc import Container, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import gymnasium
import numpy as np
from scipy.sparse.csgraph import dijkstra

from commzoo.agents.linear import Learner, LinearPolicy, SoftmaxIteration
from commzoo.agents.linear.planning import Planner, shortfall
from commzoo.envs.mazes.mdp import choices
from commzoo.pretrain import bases
from commzoo.pretrain.bases.sampling import MAX_SAMPLES, discrete_spaces

_LEAST_WALKS, _ENOUGH_GOALS = 300, 20
_ENOUGH_SAMPLES, _ENOUGH_A_STATE = 400_000, 300  # having both ends the sampling, whatever it has seen
_FIRST_DIM, _LAST_DIM = (20, 100), 1000
_SEARCH_ITERATIONS = 150  # a larger basis is a surer cure than more iterations on a small one
_NEAR_A_PENALTY = 1e-4  # softmax's exploration where a random step can cost much
_GOOD, _FAIR, _SAME = 0.03, 0.1, 0.01  # shortfalls


def goals_seen(samples: bases.Samples) -> int:
    return int(_goals(samples).sum())


def _goals(samples: bases.Samples) -> np.ndarray:
    """Steps that ended an episode with a reward or, where steps cost something, at no more than that cost."""
    usual = samples.idle_reward
    return samples.ends & (samples.reward >= usual if usual < 0 else samples.reward > 0)


def _shows_every_way(samples: bases.Samples) -> bool:
    """Whether the samples hold enough goals, and a way to one from every state that they acted in."""
    goals = _goals(samples)
    if goals.sum() < _ENOUGH_GOALS:
        return False
    backwards = (choices(np.ones(samples.shape)) @ samples.model.moves).T
    distances = dijkstra(backwards, indices=np.unique(samples.state[goals]), min_only=True)
    return bool(np.isfinite(distances[samples.state]).all())


def enough_samples(env: gymnasium.Env, length: int, seed: int) -> bases.Samples:
    """A walk for each state, and twice as many again while that leaves the way to a goal unknown."""
    states = int(discrete_spaces(env)[0].n)
    walks, most = max(_LEAST_WALKS, states), max(_ENOUGH_SAMPLES, _ENOUGH_A_STATE * states)
    while True:
        samples = bases.sample(env, walks, length, seed)
        walks *= 2
        if len(samples) >= most or walks * length > MAX_SAMPLES or _shows_every_way(samples):
            return samples


def tuned(
    learner: Learner, given: Container[str], samples: bases.Samples, horizon: int, searching: bool
) -> Learner:
    """`learner`, with the options that suit the samples in place of those that were not `given`.

    `searching` says that it is for `first_sufficient`.
    """
    exploration = 0.0
    if isinstance(learner, SoftmaxIteration):
        if searching and "iterations" not in given:
            learner = replace(learner, iterations=_SEARCH_ITERATIONS)
        if samples.reward.min() < samples.idle_reward and "exploration" not in given:
            learner = replace(learner, exploration=_NEAR_A_PENALTY)
        exploration = learner.exploration
    if "discount" in given:
        return learner
    return replace(learner, discount=Planner(samples, horizon, exploration).discount)


def dims(states: int) -> Iterator[int]:
    """The sizes to try, in order: a fifth of the states, from 20 to 100, and then twice as many."""
    dim = int(np.clip(states // 5, *_FIRST_DIM))
    yield dim
    while dim < min(states, _LAST_DIM):
        dim = min(2 * dim, states, _LAST_DIM)
        yield dim


class Trial(NamedTuple):
    shortfall: float
    """Of the policy, beside a table's, on the samples."""
    arrives: bool
    """Whether it reaches a goal as often as the table's does."""
    basis: bases.Basis
    policy: LinearPolicy


def first_sufficient(
    sizes: Iterable[list[bases.Basis]], learner: Learner, samples: bases.Samples, horizon: int
) -> Trial:
    """The first basis whose policy does nearly as well on the samples as a table, or else the best one.

    `sizes` gives the bases of each size, smallest first.
    """
    planner = Planner(samples, horizon)
    table = planner.score(planner.plan(learner.discount))
    kept = None
    for forms in sizes:
        trials = []
        for basis in forms:
            policy = learner.fit(basis.vectors, samples)
            score = planner.score(policy.probabilities)
            trials.append(Trial(shortfall(score, table), score.success > table.success - 1e-6, basis, policy))
            if trials[-1].shortfall <= _GOOD:
                return trials[-1]
        best = min(trials, key=lambda trial: trial.shortfall)
        # A table also fits the samples' luck, which leaves a small shortfall that no size removes.
        no_gain = kept is not None and best.shortfall > kept.shortfall - _SAME
        if kept is None or best.shortfall < kept.shortfall:
            kept = best
        if no_gain and kept.arrives and kept.shortfall < _FAIR:
            break
    assert kept is not None
    return kept
