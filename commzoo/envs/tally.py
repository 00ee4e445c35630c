"""Returns and lengths of the episodes that a batch plays."""

import numpy as np

from commzoo.envs.worlds import Step
from commzoo.stateful import Stateful


class Tally(Stateful):
    """Running totals of each world's current episode."""

    kept = ("returns", "lengths")

    def __init__(self, n_worlds: int, n_agents: int) -> None:
        self.returns = np.zeros((n_worlds, n_agents))
        self.lengths = np.zeros(n_worlds, np.int64)

    def add(self, step: Step) -> tuple[np.ndarray, np.ndarray]:
        """Count `step`. Gives the returns [ended, agents] and lengths [ended] of the episodes it ended."""
        self.returns += step.reward
        self.lengths += 1
        ended = step.ended
        finished = self.returns[ended], self.lengths[ended]
        self.returns[ended], self.lengths[ended] = 0, 0
        return finished
