"""Codecs that spend a latent's first number on the count, which is therefore always right."""

from abc import abstractmethod
from typing import NamedTuple

import torch
from torch import Tensor

from commzoo.comms.codecs.base import COUNT_STEP, Codec, rounded_count
from commzoo.comms.codecs.memo import remembered
from commzoo.comms.kernels.by_count import Inset, Rescaling


class _Layout(NamedTuple):
    """Maps between a latent, its numbers without the count, and its signal."""

    to_latent: Inset
    to_numbers: Inset
    to_signal: Inset
    used: Rescaling  # zeroes the numbers that a count does not use


class Counted(Codec):
    """z = (n, numbers, zeros). A set of n objects fills at most n * width numbers."""

    @abstractmethod
    def numbers(self, slots: Tensor, count: Tensor) -> Tensor:
        """Standardised slots -> [sets, signal_size(capacity)], zero past each set's `signal_size`."""

    @abstractmethod
    def slots(self, numbers: Tensor, count: Tensor) -> Tensor:
        """The inverse of `numbers`."""

    def write(self, slots: Tensor, count: Tensor) -> Tensor:
        return self._layout().to_latent(self.numbers(slots, count), count)

    def count(self, z: Tensor) -> Tensor:
        return rounded_count(z[:, 0] / COUNT_STEP, self.capacity)

    def read(self, z: Tensor, count: Tensor) -> Tensor:
        return self.slots(self._layout().to_numbers(z, count), count)

    def signal(self, z: Tensor, count: Tensor) -> Tensor:
        return self._layout().to_signal(z, count)

    def from_signal(self, signal: Tensor, count: Tensor) -> Tensor:
        layout = self._layout()
        return layout.to_latent(layout.used(signal, count), count)

    def signal_size(self, count: int) -> int:
        return min(count * self.width, self.latent - 1)

    @remembered("filled")
    def _layout(self) -> _Layout:
        counts, columns = (
            self.filled.sum(1, keepdim=True),
            torch.arange(self.latent, device=self.filled.device),
        )
        cardinality = COUNT_STEP * counts * (columns == 0)
        zeros = torch.zeros_like(cardinality)
        return _Layout(
            Inset(into=cardinality, at=1),
            Inset(into=zeros[:, : self.signal_size(self.capacity)].clone(), skip=1),
            Inset(into=zeros, skip=1),
            Rescaling(times=(columns < self.width * counts).float()),
        )
