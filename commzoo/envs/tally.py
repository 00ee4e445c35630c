"""Returns and lengths of the episodes that a batch plays."""

import numpy as np

from commzoo.envs.worlds import Step
from commzoo.stateful import Stateful

AGENT_KEYS = ("present", "agent_terminated", "agent_truncated", "action_mask")  # in adapters' infos
OWN_FIGURES = {
    *("steps", "return", "episode_length", "bytes_sent", "dropped", "clipped"),
    *("missed", "ghosts", "sensed_by_team"),
    *("policy_loss", "value_loss", "entropy", "approx_kl", "clip_fraction", "explained_variance"),
    *("mean_return", "standard_error", "random_return", "scripted_return", "score", "score_error"),
    *("episodes", "mean_length", "format", "version", "inputs", "changes", "failed"),
    *AGENT_KEYS,
    *("episode", "final_obs", "final_info", "terminal_observation"),
}


def figure_name(name: str) -> str:
    """Where an env's figure goes among metrics, results and infos, so as not to replace one of commzoo's."""
    return f"env_{name}" if name in OWN_FIGURES else name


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
