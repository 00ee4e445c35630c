"""The actor, which is all that a trained agent needs, and the critic that helps to train it."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from commzoo.agents.models.distributions import Distribution, Head
from commzoo.agents.models.gru import GRU
from commzoo.agents.models.mlp import MLP
from commzoo.agents.models.readers import Inputs, Reader, map_inputs
from commzoo.agents.normaliser import Moments, Normaliser
from commzoo.comms.arrays import on_device
from commzoo.comms.kernels.gathering import joined, rows_of

type Array = np.ndarray


class Group(NamedTuple):
    """Agents that share a policy."""

    members: slice | list[int]
    """Which agents of each world. `slice(None)` serves a team of any size."""
    action_space: spaces.Space


class Observed(NamedTuple):
    """All that an actor acts on, with one row for each agent. A team's rows lie together."""

    inputs: Inputs
    """What its reader prepared."""
    memory: Tensor
    """[rows, hidden] from the step before, or [rows, 0] if it is not recurrent."""
    fresh: Tensor
    """bool [rows]: whether the agent's episode starts here."""
    action_mask: Tensor | None
    """bool [rows, alternatives], where some actions may be forbidden."""

    def take(self, rows: Tensor) -> Observed:
        mask = None if self.action_mask is None else rows_of(self.action_mask, rows)
        inputs = map_inputs(lambda each: rows_of(each, rows), self.inputs)
        return Observed(inputs, rows_of(self.memory, rows), rows_of(self.fresh, rows), mask)

    @staticmethod
    def joined(parts: Sequence[Observed]) -> Observed:
        inputs = map_inputs(lambda *each: joined(each), *(part.inputs for part in parts))
        memory, fresh = joined([part.memory for part in parts]), torch.cat([part.fresh for part in parts])
        masks = [part.action_mask for part in parts if part.action_mask is not None]
        return Observed(inputs, memory, fresh, torch.cat(masks) if masks else None)


def _mlp(inputs: int, hidden: int, outputs: int, last_gain: float) -> MLP:
    mlp = MLP(inputs, hidden, hidden, outputs)
    for (matrix, bias), gain in zip(mlp.layers(mlp.weights.data), (2**0.5, 2**0.5, last_gain), strict=True):
        nn.init.orthogonal_(matrix, gain)
        nn.init.zeros_(bias)
    return mlp


class Actor(nn.Module):
    """The policy of one group: a reader, a GRU if `recurrent`, and an MLP on the features of both."""

    dtype = torch.float32
    """That of matrix products as it learns."""

    def __init__(self, group: Group, reader: Reader, hidden: int, recurrent: bool = False) -> None:
        super().__init__()
        self.members, self.reader, self.head = group.members, reader, Head(group.action_space)
        self.cell = GRU(reader.size, hidden) if recurrent else None
        self.hidden, self.size = hidden, reader.size + hidden * recurrent
        self.mlp = _mlp(self.size, hidden, self.head.size, 0.01)

    @property
    def device(self) -> torch.device:
        return self.mlp.weights.device

    @property
    def compiled(self) -> bool:
        """Whether kernels do nearly all of its work, so that they should have the cores and not torch."""
        return (
            self.reader.compiled
            and self.mlp.small
            and self.device.type == "cpu"
            and self.dtype is torch.float32
        )

    def learning(self) -> AbstractContextManager:
        """Within this, a thread's matrix products are in `dtype`."""
        return nullcontext() if self.dtype is torch.float32 else torch.autocast(self.device.type, self.dtype)

    def rows(self, array: Array) -> Array:
        """`array` [worlds, agents, ...] as [worlds * members, ...]. The one place that orders rows."""
        chosen = np.ascontiguousarray(array[:, self.members])
        return chosen.reshape(chosen.shape[0] * chosen.shape[1], *array.shape[2:])

    def observe(self, obs: Mapping[str, Array], fresh: Array, memory: Tensor) -> Observed:
        """From a batch's `obs`, and bool `fresh` [worlds]. Any `memory` of another length counts as none."""
        mine = {key: self.rows(value) for key, value in obs.items()}
        inputs = map_inputs(lambda each: each.to(self.device), self.reader.prepare(mine))
        anew = fresh.repeat(len(mine["self"]) // len(fresh))
        starts = on_device(anew | mine["vacated"] if "vacated" in mine else anew, self.device)
        if len(memory) != len(starts):
            memory = torch.zeros(len(starts), self.size - self.reader.size)
        allowed = self.allowed(mine)
        mask = None if allowed is None else torch.tensor(allowed, dtype=torch.bool, device=self.device)
        return Observed(inputs, memory.to(self.device), starts, mask)

    def allowed(self, obs: Mapping[str, Array]) -> Array | None:
        """The action mask for the rows of `obs`, if there is one."""
        return obs["action_mask"][:, : self.head.n_logits] if "action_mask" in obs else None

    def features(self, observed: Observed, steps: int = 1, read: Tensor | None = None) -> Tensor:
        """[rows, size]: the reader's output, then the GRU's new memory.

        With several `steps`, the rows are consecutive steps of the same agents, one step after another,
        and gradients flow through the memory. `read` stands in for the reader's output.
        """
        read = self.reader(*observed.inputs) if read is None else read
        if self.cell is None:
            return read
        return self.cell.sequences(read, observed.memory[: len(read) // steps], observed.fresh)

    def memory_in(self, features: Tensor) -> Tensor:
        return features[:, self.reader.size :]

    def forward(self, observed: Observed, features: Tensor | None = None) -> Distribution:
        """Each row's distribution over actions. Give `features` if you have them already."""
        features = self.features(observed) if features is None else features
        return self.head(self.outputs(observed, features).float(), observed.action_mask)

    def outputs(self, observed: Observed, features: Tensor) -> Tensor:
        """[rows, head.size]: logits and means."""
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

    def forward(self, features: Tensor, states: Tensor) -> Tensor:
        """[rows]. `states` [teams, state_size] serve equally many consecutive rows each."""
        return (self.values.mean + self._deviation * self.standardised(features, states)).float()

    def targets(self, returns: Tensor) -> Tensor:
        """What `standardised` should give for these `returns`."""
        return ((returns - self.values.mean) / self._deviation).float()

    @property
    def _deviation(self) -> Tensor:
        return torch.maximum(self.values.variance.sqrt(), 1e-6 * self.values.mean.abs()).clamp(min=1e-30)

    def standardised(self, features: Tensor, states: Tensor) -> Tensor:
        if self.own is None:
            return self.mlp(features).squeeze(1)
        shared = self.mlp(self.states(states), stop=2)
        hidden = self.own(features).unflatten(0, (len(states), -1)) + shared[:, None]
        return self.mlp(hidden.relu_().flatten(0, 1), first=2).squeeze(1)
