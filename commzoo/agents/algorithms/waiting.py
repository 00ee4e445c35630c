"""Values of agents that wait for their turn when a rollout ends."""

import torch
from torch import Tensor

from commzoo.agents.algorithms.experience import Experience
from commzoo.agents.models.networks import Actor, Critic


class WaitingCritic(Critic):
    """What a waiting agent will earn depends on its last action, which its observation may not show.

    So this critic also reads that action, and the steps since. Without it, a reward that comes after the
    end of a rollout would never reach the action that earned it.
    """

    def __init__(self, actor: Actor) -> None:
        size = actor.size + actor.head.size + 1
        super().__init__(size, actor.hidden)
        self.size = size


def waiting_features(actor: Actor, experience: Experience, rows: Tensor) -> Tensor:
    """A `WaitingCritic`'s input, for `rows` of `experience.observed`."""
    assert experience.pending is not None
    _, actions, waited = experience.pending
    parts = experience.features[rows], actor.head.encoded(actions[rows]), waited[rows, None].log1p()
    return torch.cat(parts, dim=1)
