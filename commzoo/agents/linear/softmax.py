"""Policy iteration that fits which action is best, not how much it is worth."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from scipy import linalg
from scipy.special import softmax

from commzoo.agents.linear.features import Features
from commzoo.agents.linear.learner import Learner, Ridge
from commzoo.envs.mazes.mdp import greedy
from commzoo.envs.mazes.samples import Samples
from commzoo.options import Between, Count

_STEP = 2.0  # the inverse of the softmax loss's largest curvature
_MOMENTUM = 0.9
_SHARPNESS = 10.0  # an iteration asks for the worst action's odds to fall by this much, in logs
_NOISE = 0.1  # a smaller regret may be no more than the samples' luck
_ROUND = 15  # iterations between checks of the greedy policy
_BOOST, _MOST_EMPHASIS = 3.0, 1e4
_TINY = 1e-300


class _Critic:
    """Evaluates policies on the sampled transitions. An untried action wastes a step."""

    def __init__(self, samples: Samples, discount: float) -> None:
        self.model, self.discount = samples.completed_model, discount
        self.idle = samples.idle_reward / (1 - discount)
        """The value of wasting every step."""

    def __call__(self, policy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Values [states] above idling, and regrets [states, actions].

        A regret is 0 for a state's best action, and 1 for its worst or for one that loses two steps.
        """
        model = self.model
        values = model.discounted(policy, (policy * model.reward).sum(axis=1), self.discount)
        q = model.reward + self.discount * model.ahead(values)
        best = q.max(axis=1, keepdims=True)
        two_steps = 2 * (1 - self.discount) * np.abs(best - self.idle)
        scale = np.minimum(best - q.min(axis=1, keepdims=True), two_steps) + 1e-12 * np.abs(best) + _TINY
        return values - self.idle, np.minimum(best - q, scale) / scale


@dataclass(frozen=True, kw_only=True)
class SoftmaxIteration(Learner):
    """Policy iteration on a linear softmax policy: steadier than LSPI, at any discount.

    Far from a goal, discounted values are smaller than the error of a linear fit to them, which is what
    breaks LSPI. Here the policy is evaluated on the sampled transitions themselves, by one sparse solve.
    Each state's advantages are scaled to one range, and a least-squares step moves the logits towards them.
    So the basis carries the policy alone, and the scores are not values.
    """

    ridge: Ridge = 1e-6
    iterations: Count = 1000
    """At most. It stops once the samples show no better action than the greedy one."""
    exploration: Annotated[float, Between(1e-12, 1)] = 0.01
    """The share of random actions in the policy that is evaluated, so that value reaches a stuck state.

    As in SARSA, it also keeps the policy away from the edge of a large penalty.
    """

    def weights(self, features: Features, samples: Samples) -> np.ndarray:
        critic, actions = _Critic(samples, self.discount), samples.shape[1]
        emphasis = samples.counts.any(axis=1, keepdims=True).astype(float)
        weights = velocity = kept = np.zeros(features.size)
        kept_values = None
        for done in range(0, self.iterations, _ROUND):
            solve = self._solver(features, emphasis)
            for _ in range(min(_ROUND, self.iterations - done)):
                policy = softmax(features.scores(weights + _MOMENTUM * velocity), axis=1)
                policy += self.exploration * (1 / actions - policy)
                wanted = softmax(np.log(policy) - _SHARPNESS * critic(policy)[1], axis=1)
                slope = features.total(emphasis * (wanted - policy))
                velocity = _MOMENTUM * velocity + _STEP * solve(slope)
                weights = weights + velocity
            choice = greedy(features.scores(weights))
            values, regrets = critic(choice)
            regret = (choice * regrets).sum(axis=1, keepdims=True)
            if regret.max() < _NOISE:
                return weights
            # One wrong state, such as a door, can stop everyone, so the wrong ones count for more.
            emphasis = np.minimum(emphasis * (1 + _BOOST * regret), _MOST_EMPHASIS)
            # A basis that is too small keeps trading one state against another. Keep its best trade.
            if kept_values is None or _relative_gain(values, kept_values) > 0:
                kept, kept_values = weights, values
        return kept

    def _solver(self, features: Features, emphasis: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """Divides a slope by the features' weighted spread among each state's actions."""
        actions, vectors = len(features.blocks), features.vectors
        if features.shared:
            centred = vectors - vectors.mean(axis=1, keepdims=True)
            rows, copies = (np.sqrt(emphasis)[:, None] * centred).reshape(-1, features.size), 1
        else:
            # A slope sums to zero over the actions, so each action's block meets the same small matrix.
            rows, copies = np.sqrt(emphasis) * vectors, actions - 1
        spread = rows.T @ rows
        floor = self.ridge + 1e-12 * copies * spread.trace()  # above rounding, whatever the basis's scale
        factor = linalg.cho_factor(spread + floor * np.eye(len(spread)), check_finite=False)

        def solve(slope: np.ndarray) -> np.ndarray:
            return linalg.cho_solve(factor, slope.reshape(-1, len(spread)).T, check_finite=False).T.ravel()

        return solve


def _relative_gain(new: np.ndarray, old: np.ndarray) -> float:
    return float(np.sum((new - old) / (np.abs(new) + np.abs(old) + _TINY)))
