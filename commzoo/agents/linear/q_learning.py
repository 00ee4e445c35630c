"""Linear Q-learning."""

from dataclasses import dataclass

import numpy as np

from commzoo.agents.linear.features import Features
from commzoo.agents.linear.learner import Learner
from commzoo.envs.engine.jit import njit
from commzoo.envs.mazes.samples import Samples
from commzoo.options import Count, Fraction


@njit(cache=True, fastmath={"reassoc", "contract"}, inline="always")
def _value(weights: np.ndarray, vectors: np.ndarray, state: int, action: int) -> float:
    """Either array may have one entry for all actions."""
    row, column, value = action % len(weights), action % vectors.shape[1], 0.0
    for k in range(weights.shape[1]):
        value += weights[row, k] * vectors[state, column, k]
    return value


@njit(cache=True, fastmath={"reassoc", "contract"})
def _replay(
    weights: np.ndarray, vectors: np.ndarray, columns: tuple, order: np.ndarray, discount: float, rate: float
) -> None:
    state, action, reward, after, ends = columns
    for i in order:
        best = -np.inf
        for other in range(max(len(weights), vectors.shape[1])):
            best = max(best, _value(weights, vectors, after[i], other))
        error = (
            reward[i] + (0.0 if ends[i] else discount * best) - _value(weights, vectors, state[i], action[i])
        )
        row, column = action[i] % len(weights), action[i] % vectors.shape[1]
        for k in range(weights.shape[1]):
            weights[row, k] += rate * error * vectors[state[i], column, k]


@dataclass(frozen=True, kw_only=True)
class QLearning(Learner):
    """Q-learning, one sample at a time, replayed in random order. It can diverge, as LSPI can cycle."""

    epochs: Count = 50
    learning_rate: Fraction = 0.5
    """The largest share of a sample's error that its update removes. Falls to zero over the epochs."""

    def weights(self, features: Features, samples: Samples) -> np.ndarray:
        (states, actions), dim = samples.shape, features.vectors.shape[-1]
        # Learned bases have nearly parallel columns, along which gradient steps crawl. Whiten them.
        flat = features.vectors.reshape(-1, dim)
        spread, axes = np.linalg.eigh(flat.T @ flat)
        whiten = axes / np.sqrt(np.maximum(spread, 1e-9 * spread[-1] or 1))
        whiten /= np.linalg.norm(flat @ whiten, axis=1).max() or 1
        vectors = (flat @ whiten).reshape(states, -1, dim)
        weights, rng = np.zeros((1 if features.shared else actions, dim)), np.random.default_rng(self.seed)
        columns = samples.state, samples.action, samples.reward, samples.after, samples.ends
        for epoch in range(self.epochs):
            rate = self.learning_rate * (1 - epoch / self.epochs)
            _replay(weights, vectors, columns, rng.permutation(len(samples)), self.discount, rate)
            if not np.abs(weights).max() < 1e100:
                return np.full(features.size, np.nan)
        return (weights @ whiten.T).ravel()
