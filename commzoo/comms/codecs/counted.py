"""Codecs that spend a latent's first number on the count, which is therefore always right."""

from abc import abstractmethod

import torch
from torch import Tensor, nn

from commzoo.comms.codecs.base import COUNT_STEP, Codec, rounded_count


class Counted(Codec):
    """z = (n, numbers, zeros). A set of n elements fills at most n * width numbers."""

    @abstractmethod
    def numbers(self, slots: Tensor, count: Tensor) -> Tensor:
        """Standardised slots -> [sets, signal_size(capacity)], zero past each set's `signal_size`."""

    @abstractmethod
    def slots(self, numbers: Tensor, count: Tensor) -> Tensor:
        """The inverse of `numbers`."""

    def write(self, slots: Tensor, count: Tensor) -> Tensor:
        return self._joined(self.numbers(slots, count), count)

    def count(self, z: Tensor) -> Tensor:
        return rounded_count(z[:, 0] / COUNT_STEP, self.capacity)

    def read(self, z: Tensor, count: Tensor) -> Tensor:
        return self.slots(z[:, 1 : 1 + self.signal_size(self.capacity)], count)

    def signal(self, z: Tensor, count: Tensor) -> Tensor:
        return nn.functional.pad(z[:, 1:], (0, 1))

    def from_signal(self, signal: Tensor, count: Tensor) -> Tensor:
        used = torch.arange(self.latent - 1, device=signal.device) < self.width * count[:, None]
        return self._joined(signal[:, :-1] * used, count)

    def signal_size(self, count: int) -> int:
        return min(count * self.width, self.latent - 1)

    def _joined(self, numbers: Tensor, count: Tensor) -> Tensor:
        spare = numbers.new_zeros(len(numbers), self.latent - 1 - numbers.shape[1])
        return torch.cat([COUNT_STEP * count[:, None], numbers, spare], 1)
