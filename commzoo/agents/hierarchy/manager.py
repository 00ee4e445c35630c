"""The actor that chooses among orders: explore, wait, go to a beacon, or go to a known object."""

from collections.abc import Mapping

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from commzoo.agents.networks import Actor, Group
from commzoo.agents.readers import Inputs, Reader, SetReader

EXPLORE, WAIT, FIRST_PLACE = range(3)
_NEVER = -1e9  # the logit of a slot that holds no object


class Manager(Actor):
    """Its actions are EXPLORE, WAIT, each of the task's `beacons`, then each slot of the agent's objects.

    On a set reader it points: one small MLP scores each object beside the agent's features, so any number
    of slots will do. On a flat reader each slot has an output of its own.
    """

    def __init__(self, reader: Reader, beacons: int, capacity: int, hidden: int, recurrent: bool) -> None:
        self.fixed = FIRST_PLACE + beacons
        super().__init__(
            Group(slice(None), spaces.Discrete(self.fixed + capacity)), reader, hidden, recurrent
        )
        if isinstance(reader, SetReader):
            self.context, self.key = nn.Linear(self.size, hidden), nn.Linear(reader.columns, hidden)
            self.score = nn.Sequential(nn.ReLU(), nn.Linear(hidden, hidden), nn.ReLU(), nn.Linear(hidden, 1))

    def prepare(self, obs: Mapping[str, np.ndarray]) -> Inputs:
        return *super().prepare(obs), torch.tensor(self.rows(obs["mask"]), device=self.device)

    def read(self, inputs: Inputs) -> Tensor:
        return self.reader(*inputs[:-1])

    def forward(self, features: Tensor, inputs: Inputs) -> Tensor:
        (fixed, slots), mask = self.mlp(features).tensor_split([self.fixed], dim=1), inputs[-1]
        if isinstance(self.reader, SetReader):
            row, slot = mask.nonzero(as_tuple=True)
            keys = self.key(self.reader.object_normaliser(inputs[1][row, slot]))
            scores = self.score(self.context(features).index_select(0, row) + keys)
            slots = slots.new_zeros(mask.shape).index_put((row, slot), scores[:, 0])
        return torch.cat([fixed, slots.masked_fill(~mask, _NEVER)], dim=1)
