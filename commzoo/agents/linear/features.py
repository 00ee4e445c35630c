"""State-action features of a basis, without ever forming the matrix [states x actions, weights]."""

import numpy as np

from commzoo.errors import UsageError

MAX_WEIGHTS = 4000


def require_few(weights: int) -> None:
    if weights > MAX_WEIGHTS:
        raise UsageError(
            f"a linear learner takes at most {MAX_WEIGHTS:,} weights, not {weights:,}; lower dim"
        )


class Features:
    """Vectors [states, dim] go in the action's block of weights; [states, actions, dim] share one block."""

    def __init__(self, vectors: np.ndarray, shape: tuple[int, int]) -> None:
        (states, actions), self.vectors = shape, np.asarray(vectors, np.float64)
        if self.vectors.shape[:-1] not in ((states,), shape):
            raise UsageError(
                f"a basis {list(self.vectors.shape)} does not fit {states:,} states and {actions} actions"
            )
        dim, self.shared = self.vectors.shape[-1], self.vectors.ndim == 3
        self.size = dim if self.shared else dim * actions
        require_few(self.size)
        self.blocks = [
            (self.vectors[:, a], slice(dim)) if self.shared else (self.vectors, slice(a * dim, (a + 1) * dim))
            for a in range(actions)
        ]
        """For each action, its vectors [states, dim] and the weights that they meet."""

    def scores(self, weights: np.ndarray) -> np.ndarray:
        """[states, actions]"""
        if self.shared:
            return self.vectors @ weights
        return self.vectors @ weights.reshape(len(self.blocks), -1).T

    def total(self, amounts: np.ndarray) -> np.ndarray:
        """[weights]: the sum of all features, each times its entry in `amounts` [states, actions]."""
        if self.shared:
            return amounts.ravel() @ self.vectors.reshape(-1, self.size)
        return (amounts.T @ self.vectors).ravel()

    def gram(self, amounts: np.ndarray) -> np.ndarray:
        """[weights, weights]: the same sum of the features' outer products."""
        result = np.zeros((self.size, self.size))
        for (vectors, block), amount in zip(self.blocks, amounts.T, strict=True):
            result[block, block] += vectors.T * amount @ vectors
        return result

    def under(self, policy: np.ndarray) -> np.ndarray:
        """[states, weights]: each state's expected feature under `policy` [states, actions]."""
        result = np.zeros((len(policy), self.size))
        for (vectors, block), chance in zip(self.blocks, policy.T, strict=True):
            result[:, block] += chance[:, None] * vectors
        return result
