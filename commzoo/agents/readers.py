"""Readers turn what an agent knows into a vector. A new one is a class and a line in READERS."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from commzoo.agents.normaliser import Normaliser
from commzoo.agents.pooling import max_pool
from commzoo.comms.codecs import Codec
from commzoo.comms.frame import in_own_frame
from commzoo.comms.informed import latent_observations
from commzoo.comms.sensor import Sensor

Array = np.ndarray
Inputs = tuple[Tensor, ...]


class Senses(NamedTuple):
    """What a reader needs to know about its agents' observations."""

    codec: Codec
    sensor: Sensor
    own_size: int


class Reader(nn.Module, ABC):
    """`prepare` is frozen and runs once for each observation; `forward` is learned."""

    size: int
    """Numbers that `forward` gives for each agent."""
    normaliser: Normaliser
    """Of the first of the prepared inputs."""

    def __init__(self, senses: Senses) -> None:
        super().__init__()
        self.senses = senses  # a tuple, so the frozen codec never becomes part of the policy's weights

    @abstractmethod
    def prepare(self, obs: Mapping[str, Array]) -> Inputs:
        """Observations with one row for each agent -> tensors with one row for each agent."""


class SetReader(Reader):
    """One MLP on each known object, in the agent's frame and with its age, then a maximum over objects."""

    def __init__(self, senses: Senses, hidden: int = 64) -> None:
        super().__init__(senses)
        self.normaliser = Normaliser(senses.own_size)
        self.element = nn.Sequential(
            nn.Linear(senses.codec.width + 2, hidden), nn.ReLU(inplace=True), nn.Linear(hidden, hidden)
        )
        self.size = senses.own_size + hidden

    def prepare(self, obs: Mapping[str, Array]) -> Inputs:
        codec, sensor, _ = self.senses
        objects, gaps = in_own_frame(sensor.frame, obs["self"], obs["objects"], obs["mask"])
        shift, scale = codec.shift.numpy().copy(), codec.scale.numpy()
        shift[list(sensor.frame)] = 0
        if shift.any() or (scale != 1).any():
            objects = (objects - shift) / scale
        elements = np.empty((*gaps.shape, codec.width + 2), np.float32)
        elements[..., :-2], elements[..., -2] = objects, 1 / (1 + 4 * np.sqrt(gaps))
        elements[..., -1] = np.log1p(obs["age"]) if "age" in obs else 0
        return (
            torch.tensor(obs["self"]),
            torch.from_numpy(elements),
            torch.tensor(obs["mask"], dtype=torch.bool),
        )

    def forward(self, own: Tensor, elements: Tensor, mask: Tensor) -> Tensor:
        present = mask.flatten().nonzero()[:, 0]  # only real objects pass through the MLP
        embedded = self.element(elements.flatten(0, 1).index_select(0, present))
        return torch.cat([self.normaliser(own), max_pool(embedded, mask.sum(1))], dim=1)


class LatentReader(Reader):
    """The frozen encoder's output alone, as `comms.wrap` gives it to outside trainers."""

    def __init__(self, senses: Senses) -> None:
        super().__init__(senses)
        self.size = senses.own_size + senses.codec.latent
        self.normaliser = Normaliser(self.size)

    def prepare(self, obs: Mapping[str, Array]) -> Inputs:
        codec, sensor, _ = self.senses
        return (
            torch.from_numpy(
                latent_observations(codec, sensor.frame, obs["self"], obs["objects"], obs["mask"])
            ),
        )

    def forward(self, flat: Tensor) -> Tensor:
        return self.normaliser(flat)


READERS: dict[str, type[Reader]] = {"set": SetReader, "latent": LatentReader}
