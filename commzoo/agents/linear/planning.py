"""What the samples alone say about a task: which discount it needs, and how good a policy is."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from commzoo.envs.mazes.mdp import Score, greedy
from commzoo.envs.mazes.samples import Samples

DISCOUNTS = 0.8, 0.9, 0.95, 0.98, 0.99, 0.995, 0.998, 0.999, 0.9995, 0.9999
_ITERATIONS = 30  # of policy iteration, which mostly settles in under ten
_RETURN_SLACK, _STEPS_SLACK = 0.01, 0.02  # two plans that differ by less are as good as each other


def shortfall(score: Score, best: Score) -> float:
    """The share by which `score` is behind `best`, in steps or in return, whichever is worse."""
    return max(score.steps / best.steps - 1, (best.reward - score.reward) / (abs(best.reward) or 1))


class Planner:
    """Solves the sampled transitions as a table. Episodes are cut at `horizon`.

    A plan is valued as if it took a share `exploration` of random actions, as `SoftmaxIteration` does.
    """

    def __init__(self, samples: Samples, horizon: int, exploration: float = 0.0) -> None:
        self.samples, self.horizon, self.exploration = samples, horizon, exploration
        # Half the episodes start in any visited state, because few walks show few of an env's starts.
        model, visited = samples.completed_model, samples.counts.any(axis=1)
        self.model = replace(model, starts=(model.starts + visited / visited.sum()) / 2)

    def score(self, policy: np.ndarray) -> Score:
        """How `policy` [states, actions] does on the samples."""
        return self.model.score(policy, self.horizon)

    def plan(self, discount: float) -> np.ndarray:
        """The best policy [states, actions] at this discount, by policy iteration."""
        model, actions = self.model, self.samples.shape[1]
        policy = np.full(self.samples.shape, 1 / actions)
        for _ in range(_ITERATIONS):
            played = policy + self.exploration * (1 / actions - policy)
            values = model.discounted(played, (played * model.reward).sum(axis=1), discount)
            old, policy = policy, greedy(model.reward + discount * model.ahead(values))
            if np.array_equal(policy, old):
                break
        return policy

    @cached_property
    def discount(self) -> float:
        """The lowest of `DISCOUNTS` whose plan gets the highest return and, with that, the fewest steps.

        A lower one gives up a far goal to avoid a near penalty. A higher one makes values harder to fit.
        """
        scores = {discount: self.score(self.plan(discount)) for discount in DISCOUNTS}
        most = max(score.reward for score in scores.values())
        enough = most - _RETURN_SLACK * abs(most)
        steps = {discount: score.steps for discount, score in scores.items() if score.reward >= enough}
        return min(each for each in steps if steps[each] <= (1 + _STEPS_SLACK) * min(steps.values()))
