"""An actor, which is all that a trained agent needs, and the critic that trains it."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from commzoo.agents.heads import head_for
from commzoo.agents.normaliser import Moments, Normaliser
from commzoo.agents.readers import Inputs, Reader

type Array = np.ndarray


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


class Actor(nn.Module):
    """The policy of one group: a reader, a GRU if `recurrent`, and an MLP on the features of both."""

    def __init__(self, group: Group, reader: Reader, hidden: int, recurrent: bool = False) -> None:
        super().__init__()
        self.members, self.reader, self.head = group.members, reader, head_for(group.action_space)
        self.cell = nn.GRUCell(reader.size, hidden) if recurrent else None
        self.size = reader.size + hidden * recurrent
        self.mlp = _mlp(self.size, hidden, self.head.size, 0.01)

    @property
    def device(self) -> torch.device:
        return self.reader.normaliser.mean.device

    def rows(self, array: Array) -> Array:
        """`array` [worlds, agents, ...] as [worlds * members, ...]. The one place that orders rows."""
        chosen = np.ascontiguousarray(array[:, self.members])
        return chosen.reshape(chosen.shape[0] * chosen.shape[1], *array.shape[2:])

    def prepare(self, obs: Mapping[str, Array]) -> Inputs:
        inputs = self.reader.prepare({key: self.rows(value) for key, value in obs.items()})
        return tuple(each.to(self.device) for each in inputs)

    def read(self, inputs: Inputs) -> Tensor:
        return self.reader(*inputs)

    def features(self, read: Tensor, memory: Tensor, fresh: Tensor) -> Tensor:
        """[steps * rows, size], of which the last columns are the memory after each step.

        `read` holds one step after another, `memory` [rows, hidden] is from before the first, and
        bool `fresh` [steps * rows] marks the starts of episodes.
        """
        if self.cell is None:
            return read
        memories = []
        for now, forget in zip(read.split(len(memory)), fresh[:, None].split(len(memory)), strict=True):
            memories.append(memory := self.cell(now, memory.masked_fill(forget, 0)))
        return torch.cat([read, torch.cat(memories)], dim=1)

    def memory_in(self, features: Tensor) -> Tensor:
        return features[:, self.reader.size :]

    def forward(self, features: Tensor, inputs: Inputs) -> Tensor:
        """What the head makes a distribution of: [rows, head.size]."""
        return self.mlp(features)


class Critic(nn.Module):
    """Values from an actor's features. With a `state_size` it is central, and sees the world's state too.

    Then its MLP reads the state, once for each team, and an agent's features join in the second layer.
    """

    def __init__(self, size: int, hidden: int, state_size: int = 0) -> None:
        super().__init__()
        self.mlp = _mlp(state_size or size, hidden, 1, 1.0)
        self.own = nn.Linear(size, hidden, bias=False) if state_size else None
        self.states = Normaliser(state_size)
        # It works in units of its recent targets, so that the rewards' own do not matter.
        self.values = Moments(1, least_share=0.2)

    @property
    def central(self) -> bool:
        return self.own is not None

    def forward(self, features: Tensor, states: Tensor) -> Tensor:
        """[rows]. `states` [teams, state_size] serve equally many consecutive rows each."""
        return (self.values.mean + self._deviation * self.standardised(features, states)).float()

    def error(self, features: Tensor, states: Tensor, targets: Tensor) -> Tensor:
        """How far each row's value lies above its target, in standard deviations of the recent targets."""
        return self.standardised(features, states) - ((targets - self.values.mean) / self._deviation).float()

    @property
    def _deviation(self) -> Tensor:
        return torch.maximum(self.values.variance.sqrt(), 1e-6 * self.values.mean.abs()).clamp(min=1e-30)

    def standardised(self, features: Tensor, states: Tensor) -> Tensor:
        if self.own is None:
            return self.mlp(features)[:, 0]
        shared = self.mlp[:3](self.states(states))
        hidden = self.own(features).unflatten(0, (len(states), -1)) + shared[:, None]
        return self.mlp[-1](hidden.relu_().flatten(0, 1))[:, 0]
