"""What the collector hands to an algorithm."""

from typing import NamedTuple

import torch
from torch import Tensor

from commzoo.agents.models.networks import Observed


class Pending(NamedTuple):
    """For each row of `Experience.observed`: the agent's last action, while it waits for its next turn."""

    waiting: Tensor  # bool [rows]
    actions: Tensor  # [rows, k]
    waited: Tensor  # [rows]: steps since that action


class Experience(NamedTuple):
    """One group's part of a rollout. Unless it says otherwise, a field is [steps, worlds, members].

    `observed` has a row for each step, world and member, in that order. The rows of one more step follow,
    and then those of the final observations of truncated episodes.
    """

    observed: Observed
    features: Tensor
    """[rows, size]: what the actor made of each row of `observed`, as it played."""
    states: Tensor
    """[rows / members, state_size]: the world's state, for each team in `observed`."""
    successors: Tensor
    """The row of `observed` that each action led to. It has no meaning where the agent was `terminated`."""
    actions: Tensor
    """[steps, worlds, members, k], as the actor's distribution gives them."""
    log_probs: Tensor
    rewards: Tensor
    terminated: Tensor
    """The agent's episode ended, and nothing follows."""
    truncated: Tensor
    """It was cut short, so its successor still has a value."""
    chose: Tensor
    """Whether the action was a choice that reached the world. It was not if the agent was away, or carried
    on with an earlier choice, which then earns this step's reward too."""
    pending: Pending | None = None
    """None in most envs, where nobody waits."""

    def acted_on(self) -> Observed:
        """The first rows of `observed`: one for each of the actions."""
        return self.observed.take(torch.arange(self.chose.numel(), device=self.chose.device))
