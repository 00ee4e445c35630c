"""What the linear learners share, and the policy that they return."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np

from commzoo.agents.linear.features import Features
from commzoo.envs.mazes.mdp import greedy
from commzoo.envs.mazes.samples import Samples
from commzoo.errors import UsageError
from commzoo.options import Between, Options, Seed

type Discount = Annotated[float, Between(0, 0.9999)]
type Ridge = Annotated[float, Between(1e-9)]


@dataclass(frozen=True, eq=False)
class LinearPolicy:
    """Takes an action of the highest score, and breaks ties at random."""

    weights: np.ndarray
    scores: np.ndarray
    """[states, actions]: action values, or logits from `SoftmaxIteration`."""

    @cached_property
    def probabilities(self) -> np.ndarray:
        """[states, actions]"""
        return greedy(self.scores)

    def __call__(self, state: int, rng: np.random.Generator | None = None) -> int:
        """An action. Without `rng`, a tie goes to the first."""
        best = np.flatnonzero(self.probabilities[state])
        return int(best[0 if rng is None else rng.integers(len(best))])


@dataclass(frozen=True, kw_only=True)
class Learner(Options, ABC):
    discount: Discount = 0.8
    seed: Seed = 0

    @abstractmethod
    def weights(self, features: Features, samples: Samples) -> np.ndarray: ...

    def fit(self, vectors: np.ndarray, samples: Samples) -> LinearPolicy:
        """A policy on the basis `vectors`, [states, dim] or [states, actions, dim], from `samples` alone."""
        features = Features(vectors, samples.shape)
        weights = self.weights(features, samples)
        if not np.isfinite(weights).all():
            raise UsageError(
                f"{type(self).__name__} diverged on this basis; lower the discount, or use softmax"
            )
        return LinearPolicy(weights, features.scores(weights))
