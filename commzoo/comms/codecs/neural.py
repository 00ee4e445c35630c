"""What the PISA paper's own codec and its baselines share: a learned count, and the choice of a set loss."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import torch
from torch import Tensor, nn

from commzoo.comms.codecs.base import COUNT_STEP, Codec, CodecSettings, rounded_count
from commzoo.comms.codecs.matching import aligned, chamfer
from commzoo.options import Between

_COUNT_WEIGHT = 0.01  # a count that is off by 0.1 then weighs as much as a squared error of 1e-4


@dataclass(frozen=True, kw_only=True)
class NeuralSettings(CodecSettings):
    hidden: Annotated[int, Between(4, 8192)] = 128
    """Units in a hidden layer."""


@dataclass(frozen=True, kw_only=True)
class MatchingSettings(NeuralSettings):
    loss: Literal["hungarian", "chamfer"] = "hungarian"
    """How decoded objects are paired with true ones: one to one, or each with its nearest."""


def mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.SiLU(), nn.Linear(hidden, outputs))


class Neural(Codec):
    """z = summary(set) + n * lambda;  n = round(MLP(z)).

    The count is learned, as in the paper, so it can be wrong. Between agents it travels apart.
    """

    Settings = NeuralSettings
    settings: NeuralSettings
    any_order = False  # a network that trains on sorted sets comes to rely on their order

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.hidden = self.settings.hidden
        self.cardinality = nn.Parameter(torch.randn(self.latent) / self.latent**0.5)
        self.counter = mlp(self.latent, self.hidden, 1)

    @abstractmethod
    def summary(self, slots: Tensor, mask: Tensor) -> Tensor:
        """Standardised slots, and bool [sets, capacity] for the filled ones -> [sets, latent]."""

    @abstractmethod
    def objects(self, summary: Tensor, mask: Tensor) -> Tensor:
        """The inverse of `summary`, as [filled slots, width]."""

    def write(self, slots: Tensor, count: Tensor) -> Tensor:
        return self.summary(slots, self.mask(count)) + self.count_term(count)

    def count(self, z: Tensor) -> Tensor:
        return rounded_count(self._real_count(z), self.capacity)

    def read(self, z: Tensor, count: Tensor) -> Tensor:
        mask = self.mask(count)
        return padded(self.objects(z - self.count_term(count), mask), mask)

    def loss(self, slots: Tensor, count: Tensor) -> Tensor:
        z = self.write(slots, count)
        miscount = (self._real_count(z) - count).square().mean()
        return self.set_error(self.read(z, count), slots, count) + _COUNT_WEIGHT * miscount

    def set_error(self, decoded: Tensor, slots: Tensor, count: Tensor) -> Tensor:
        if getattr(self.settings, "loss", None) == "chamfer":
            return chamfer(decoded, slots, self.mask(count))
        return self.squared_error(aligned(self, decoded, slots, count), slots, count)

    def count_term(self, count: Tensor) -> Tensor:
        return COUNT_STEP * count[:, None] * self.cardinality

    def _real_count(self, z: Tensor) -> Tensor:
        return self.counter(z)[:, 0] / COUNT_STEP


def padded(rows: Tensor, mask: Tensor) -> Tensor:
    """[filled slots, k] -> [sets, capacity, k]. Networks run on filled slots alone, about half of all."""
    return rows.new_zeros(*mask.shape, rows.shape[1]).index_put_((mask,), rows)


def summed(rows: Tensor, owner: Tensor, sets: int) -> Tensor:
    """[filled slots, k] -> [sets, k], where `owner` numbers each row's set."""
    return rows.new_zeros(sets, rows.shape[1]).index_add_(0, owner, rows)
