"""Transitions from an env with discrete states and actions: all that bases and linear learners see."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from commzoo.envs.mazes.mdp import Mdp


@dataclass(frozen=True, eq=False)
class Samples:
    """Each array has an entry for each transition, walk after walk. States and actions count from 0."""

    shape: tuple[int, int]
    """The env's numbers of states and of actions."""
    state: np.ndarray
    action: np.ndarray
    reward: np.ndarray
    after: np.ndarray
    ends: np.ndarray
    """The episode terminated. A time limit does not count: `after` keeps its value."""
    first: np.ndarray
    """A walk starts here."""

    def __len__(self) -> int:
        return len(self.state)

    def head(self, count: int) -> Self:
        """The first `count` transitions."""
        names = ("state", "action", "reward", "after", "ends", "first")
        return replace(self, **{name: getattr(self, name)[:count] for name in names})

    @property
    def pair(self) -> np.ndarray:
        return self.state * self.shape[1] + self.action

    @cached_property
    def counts(self) -> np.ndarray:
        """[states, actions]: how often each action was tried in each state."""
        return np.bincount(self.pair, minlength=self.shape[0] * self.shape[1]).reshape(self.shape)

    @cached_property
    def model(self) -> Mdp:
        """The process with the sampled frequencies. An action that was never tried has no outcome."""
        pair, starts = self.pair, np.bincount(self.state[self.first], minlength=self.shape[0])
        chance = 1 / self.counts.ravel()[pair]
        return Mdp.from_outcomes(
            self.shape, pair, chance, self.after, self.reward, self.ends, starts / starts.sum()
        )

    @cached_property
    def idle_reward(self) -> float:
        """The reward of a step that achieves nothing: the usual one if that is a cost, and else 0."""
        return min(float(np.median(self.reward)), 0.0)

    @cached_property
    def completed_model(self) -> Mdp:
        """`model`, in which an action that was never tried wastes a step."""
        model, untried = self.model, np.flatnonzero(self.counts == 0)
        entries = untried, untried // self.shape[1]
        stays = sparse.csr_array((np.ones(len(untried)), entries), model.moves.shape)
        reward = np.where(self.counts, model.reward, self.idle_reward)
        return replace(model, moves=model.moves + stays, reward=reward)
