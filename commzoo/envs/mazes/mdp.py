"""A finite decision process as sparse tables, with its exact solutions: the ground truth for learners."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.linalg import lu_factor, lu_solve
from scipy.sparse.linalg import splu

from commzoo.errors import UsageError

_MAX_SWEEPS = 100_000
_DENSE = 128  # up to this many states, setting up a sparse solver costs more than a dense solution


class Score(NamedTuple):
    """Exact expectations over the starts, for episodes that are cut at a horizon."""

    steps: float
    """Steps to a goal. An episode that never reaches one counts as the whole horizon."""
    success: float
    reward: float
    """The undiscounted return."""


def greedy(q: np.ndarray) -> np.ndarray:
    """Action probabilities [states, actions] that share each state evenly among its best actions."""
    best = q.max(axis=1, keepdims=True)
    tied = q >= best - 1e-12 * np.abs(best)
    return tied / tied.sum(axis=1, keepdims=True)


def choices(policy: np.ndarray) -> sparse.csr_array:
    """`policy` [states, actions] as a matrix [states, states * actions], which averages over actions."""
    rows = np.arange(0, policy.size + 1, policy.shape[1])
    return sparse.csr_array((policy.ravel(), np.arange(policy.size), rows), shape=(len(policy), policy.size))


@dataclass(frozen=True, eq=False)
class Mdp:
    """A goal is a move that ends the episode with a positive reward; if none does so, any end is one."""

    moves: sparse.csr_array
    """[states * actions, states]: the chance of each next state, leaving out moves that end the episode."""
    reward: np.ndarray
    """[states, actions]: expected reward."""
    wins: np.ndarray
    """[states, actions]: the chance of reaching a goal with this move."""
    starts: np.ndarray
    """[states]: the chance of starting there."""

    @classmethod
    def from_outcomes(
        cls,
        shape: tuple[int, int],
        pair: np.ndarray,
        chance: np.ndarray,
        after: np.ndarray,
        reward: np.ndarray,
        ends: np.ndarray,
        starts: np.ndarray,
    ) -> Self:
        """From one entry for each outcome of a `pair`, which is state * actions + action."""
        size, goes_on = shape[0] * shape[1], ~ends & (chance > 0)
        moves = sparse.csr_array((chance[goes_on], (pair[goes_on], after[goes_on])), shape=(size, shape[0]))
        paid = ends & (reward > 0)
        goal = paid if paid.any() else ends
        mean, wins = (np.bincount(pair, chance * each, size).reshape(shape) for each in (reward, goal))
        return cls(moves, mean, wins, starts)

    @classmethod
    def from_table(cls, table: Mapping[int, Mapping[int, Sequence[tuple]]], starts: np.ndarray) -> Self:
        """From the `P` and `initial_state_distrib` of one of Gymnasium's toy text envs."""
        shape = len(table), len(table[0])
        rows = [(s * shape[1] + a, *each) for s in table for a in table[s] for each in table[s][a]]
        pair, chance, after, reward, ends = np.array(rows, float).T
        return cls.from_outcomes(shape, pair.astype(int), chance, after.astype(int), reward, ends > 0, starts)

    @cached_property
    def _dense_moves(self) -> np.ndarray:
        return self.moves.toarray().reshape(*self.reward.shape, -1)

    def ahead(self, values: np.ndarray) -> np.ndarray:
        """[states, actions]: the expected value of the next state, which is 0 once the episode is over."""
        return (self.moves @ values).reshape(self.reward.shape)

    def value_iteration(self, discount: float) -> np.ndarray:
        """The optimal action values [states, actions], with the same relative precision however small."""
        q = self.reward
        for _ in range(_MAX_SWEEPS):
            old, q = q, self.reward + discount * self.ahead(_best(q))
            if (np.abs(q - old) <= 1e-13 * np.abs(q)).all():
                return q
        raise UsageError(f"values did not settle in {_MAX_SWEEPS:,} sweeps at discount {discount}; lower it")

    def discounted(self, policy: np.ndarray, gains: np.ndarray, discount: float) -> np.ndarray:
        """The expected discounted sum, from each state, of `gains` [states, ...] under `policy`."""
        # Both solvers pivot on the diagonal, so nothing cancels, and tiny values far from a goal stay exact.
        if len(policy) <= _DENSE:
            small = np.eye(len(policy)) - discount * (policy[:, None] @ self._dense_moves)[:, 0]
            return lu_solve(lu_factor(small.T, check_finite=False), gains, trans=1, check_finite=False)
        system = sparse.eye_array(len(policy)) - discount * (choices(policy) @ self.moves)
        return splu(system.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0).solve(gains)

    def least_steps(self, horizon: int) -> float:
        """The least `Score.steps` of any policy."""
        saved = np.zeros(len(self.starts))  # the part of the horizon that is left on reaching a goal
        for left in range(horizon):
            old, saved = saved, _best(self.wins * left + self.ahead(saved))
            if np.abs(saved - old - 1)[self.starts > 0].max() < 1e-10:  # more time would all be left over
                return left + 1 - float(self.starts @ saved)
        return horizon - float(self.starts @ saved)

    def most_reward(self, horizon: int) -> float:
        """The highest `Score.reward` of any policy."""
        values = np.zeros(len(self.starts))
        for _ in range(horizon):
            old, values = values, _best(self.reward + self.ahead(values))
            if np.abs(values - old).max() < 1e-12:
                break
        return float(self.starts @ values)

    def score(self, policy: np.ndarray, horizon: int) -> Score:
        """How `policy` [states, actions] does, found by moving the distribution of states forwards."""
        onward = (choices(policy) @ self.moves).T.tocsr()
        wins, rewards = (policy * self.wins).sum(axis=1), (policy * self.reward).sum(axis=1)
        here, saved, success, reward = self.starts, 0.0, 0.0, 0.0
        for left in reversed(range(horizon)):
            won = float(here @ wins)
            saved, success, reward = saved + won * left, success + won, reward + float(here @ rewards)
            here, before = onward @ here, here
            here[here < 1e-30] = 0  # subnormal numbers are slow
            if np.abs(here - before).sum() < 1e-15:  # nothing moves any more
                reward += left * float(here @ rewards)
                break
        return Score(horizon - saved, min(success, 1.0), reward)


def _best(q: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(q.T).max(axis=0)  # many times faster than reducing short rows
