"""The actor that chooses among orders: explore, wait, go to a beacon, or go to a known object."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from commzoo.agents.models.networks import Actor, Group, Observed
from commzoo.agents.models.readers import Reader, SetReader

EXPLORE, WAIT, FIRST_PLACE = range(3)


class Manager(Actor):
    """Its actions are EXPLORE, WAIT, each of the task's `beacons`, then each slot of the agent's objects.

    On a set reader it is a pointer network (Vinyals, Fortunato and Jaitly, 2015): one small MLP
    scores each object beside the agent's features, so any number of slots will do. On a flat reader each
    slot has an output of its own.
    """

    def __init__(self, reader: Reader, beacons: int, capacity: int, hidden: int, recurrent: bool) -> None:
        self.fixed = FIRST_PLACE + beacons
        super().__init__(
            Group(slice(None), spaces.Discrete(self.fixed + capacity)), reader, hidden, recurrent
        )
        if isinstance(reader, SetReader):
            self.context, self.key = nn.Linear(self.size, hidden), nn.Linear(reader.columns, hidden)
            self.score = nn.Sequential(nn.ReLU(), nn.Linear(hidden, hidden), nn.ReLU(), nn.Linear(hidden, 1))

    def allowed(self, obs: Mapping[str, np.ndarray]) -> np.ndarray:
        return np.pad(obs["mask"], [(0, 0), (self.fixed, 0)], constant_values=True)

    def outputs(self, observed: Observed, features: Tensor) -> Tensor:
        logits = self.mlp(features)
        if not isinstance(self.reader, SetReader):
            return logits
        inputs: Any = observed.inputs
        row, slot = inputs.mask.nonzero(as_tuple=True)
        keys = self.key(self.reader.object_normaliser(inputs.objects[row, slot]))
        scores = self.score(self.context(features).index_select(0, row) + keys)
        slots = logits.new_zeros(inputs.mask.shape).index_put((row, slot), scores[:, 0].float())
        return torch.cat([logits[:, : self.fixed], slots], dim=1)
