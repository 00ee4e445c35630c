"""A team's learned policies: one shared by each group of agents with equal spaces."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from commzoo.agents.heads import head_for
from commzoo.agents.normaliser import Normaliser
from commzoo.agents.readers import Inputs, Reader

Array = np.ndarray


class Group(NamedTuple):
    members: slice | list[int]
    """Which agents of each world. `slice(None)` serves a team of any size."""
    action_space: spaces.Space


def _mlp(inputs: int, hidden: int, outputs: int, last_gain: float) -> nn.Sequential:
    layers = [nn.Linear(inputs, hidden), nn.Linear(hidden, hidden), nn.Linear(hidden, outputs)]
    for layer, gain in zip(layers, (2**0.5, 2**0.5, last_gain), strict=True):
        nn.init.orthogonal_(layer.weight, gain)
        nn.init.zeros_(layer.bias)
    return nn.Sequential(layers[0], nn.ReLU(inplace=True), layers[1], nn.ReLU(inplace=True), layers[2])


class ActorCritic(nn.Module):
    """A reader, and separate MLPs for actions and values on its output."""

    def __init__(self, group: Group, reader: Reader, hidden: int) -> None:
        super().__init__()
        self.members, self.reader, self.head = group.members, reader, head_for(group.action_space)
        self.actor = _mlp(reader.size, hidden, self.head.size, 0.01)
        self.critic = _mlp(reader.size, hidden, 1, 1.0)
        # The critic works in units of its recent targets, so that the rewards' own do not matter.
        self.values = Normaliser(1, floor=1e-12, least_share=0.2)

    def rows(self, array: Array) -> Array:
        """`array` [worlds, agents, ...] as [worlds * members, ...]. The one place that orders rows."""
        return np.ascontiguousarray(array[:, self.members]).reshape(-1, *array.shape[2:])

    def prepare(self, obs: Mapping[str, Array]) -> Inputs:
        return self.reader.prepare({key: self.rows(value) for key, value in obs.items()})

    def forward(self, inputs: Inputs) -> tuple[Tensor, Tensor]:
        """The actor's outputs [rows, head.size], and values [rows]."""
        features = self.reader(*inputs)
        return self.actor(features), self.values.undo(self.critic(features))[:, 0]


class Team(nn.Module):
    """A `Policy` on observations of known objects. It samples its actions, as in training."""

    def __init__(self, policies: Sequence[ActorCritic], seed: int = 0) -> None:
        super().__init__()
        self.policies = list(policies)
        self.groups = nn.ModuleList(policies)
        self.generator = torch.Generator().manual_seed(seed)

    def reseed(self, seed: int) -> None:
        self.generator.manual_seed(seed)

    @torch.no_grad()
    def forward(self, obs: Mapping[str, Array], fresh: Array | None = None) -> Array:
        outputs = (policy.actor(policy.reader(*policy.prepare(obs))) for policy in self.policies)
        drawn = [
            p.head.sample(output, self.generator) for p, output in zip(self.policies, outputs, strict=True)
        ]
        return self.joint(drawn, obs["self"].shape[:2])

    def joint(self, drawn: Sequence[Tensor], shape: tuple[int, ...]) -> Array:
        """Each group's actions as one array for a batch of `shape`. Unlike groups are padded to [..., k]."""
        actions = [policy.head.to_env(each) for policy, each in zip(self.policies, drawn, strict=True)]
        if len(actions) == 1:
            return actions[0].reshape(*shape, *actions[0].shape[1:])
        joint = np.zeros((*shape, max(each.shape[1] for each in drawn)))
        for policy, each, raw in zip(self.policies, actions, drawn, strict=True):
            joint[:, policy.members, : raw.shape[1]] = each.reshape(shape[0], -1, raw.shape[1])
        return joint
