"""The exact successor representation, and successor features with generalised policy improvement."""

from collections.abc import Sequence

import numpy as np

from commzoo.agents.linear.learner import Discount, LinearPolicy
from commzoo.envs.mazes.mdp import Mdp
from commzoo.envs.mazes.samples import Samples
from commzoo.errors import UsageError
from commzoo.options import checked

MAX_NUMBERS = 50_000_000


def _require_small(numbers: int) -> None:
    if numbers > MAX_NUMBERS:
        raise UsageError(f"these successors need {numbers:,} numbers, and the limit is {MAX_NUMBERS:,}")


def successor_representation(
    model: Mdp, discount: float = 0.8, policy: np.ndarray | None = None
) -> np.ndarray:
    """(I - discount P)^-1 [states, states]: discounted visits under `policy`, by default the uniform one."""
    states, actions = model.reward.shape
    _require_small(states**2)
    policy = np.full((states, actions), 1 / actions) if policy is None else policy
    return model.discounted(policy, np.eye(states), checked("discount", discount, Discount))


class SuccessorFeatures:
    """The discounted future of some policies, which values them all for any reward without more planning.

    `model` is the process without goals, true or sampled. `policies` are each [states, actions].
    A reward is taken to be linear in the `cumulants` [states, dim] of the state reached, by default one-hot.
    """

    def __init__(
        self,
        model: Mdp,
        policies: Sequence[np.ndarray],
        discount: float = 0.8,
        cumulants: np.ndarray | None = None,
    ) -> None:
        (states, actions), discount = model.reward.shape, checked("discount", discount, Discount)
        if not len(policies) or any(policy.shape != (states, actions) for policy in policies):
            raise UsageError(f"give one or more policies, each of shape [{states}, {actions}]")
        _require_small(
            len(policies) * states * actions * (states if cumulants is None else cumulants.shape[1])
        )
        self.cumulants = np.eye(states) if cumulants is None else cumulants
        futures = [model.moves @ model.discounted(policy, self.cumulants, discount) for policy in policies]
        self.features = np.reshape(futures, (len(policies), states, actions, -1))
        """[policies, states, actions, dim]"""

    def improve(self, weights: np.ndarray) -> LinearPolicy:
        """For the reward `cumulants @ weights`, act on the highest value that any of the policies gives."""
        return LinearPolicy(weights, (self.features @ weights).max(axis=0))

    def fit(self, samples: Samples) -> LinearPolicy:
        """`improve`, for the least-squares fit to the sampled rewards."""
        visits, rewards = (np.bincount(samples.after, x, len(self.cumulants)) for x in (None, samples.reward))
        gram = self.cumulants.T * visits @ self.cumulants
        return self.improve(np.linalg.solve(gram + 1e-6 * np.eye(len(gram)), rewards @ self.cumulants))
