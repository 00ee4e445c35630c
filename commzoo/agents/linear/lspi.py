"""Least-squares policy iteration (Lagoudakis and Parr, 2003)."""

from dataclasses import dataclass

import numpy as np

from commzoo.agents.linear.features import Features
from commzoo.agents.linear.learner import Learner, Ridge
from commzoo.envs.mazes.mdp import greedy
from commzoo.envs.mazes.samples import Samples
from commzoo.options import Count, NonNegative


@dataclass(frozen=True, kw_only=True)
class Lspi(Learner):
    """LSPI: LSTDQ for the greedy policy, again and again, until the weights settle or cycle.

    Solves (ridge I + sum f (f - discount f')^T) w = sum f r, where f' is the policy's feature in the next
    state. Equal samples are counted first, so an iteration costs the same for any number of them.
    """

    ridge: Ridge = 0.1
    tolerance: NonNegative = 1e-5
    iterations: Count = 50

    def weights(self, features: Features, samples: Samples) -> np.ndarray:
        counts, model, (states, actions) = samples.counts, samples.model, samples.shape
        own = features.gram(counts) + self.ridge * np.eye(features.size)
        rewards = features.total(counts * model.reward)
        arriving = np.zeros((states, features.size))  # the summed features of the samples that lead there
        for action, (vectors, block) in enumerate(features.blocks):
            arriving[:, block] += model.moves[action::actions].T @ (counts[:, [action]] * vectors)
        history = [np.zeros(features.size)]
        for _ in range(self.iterations):
            onward = features.under(greedy(features.scores(history[-1])))
            history.append(np.linalg.solve(own - self.discount * (arriving.T @ onward), rewards))
            if np.linalg.norm(np.array(history[:-1]) - history[-1], axis=1).min() <= self.tolerance:
                break
        return history[-1]
