"""PISA (Kortvelesy, Morad and Prorok, 2023) with linear value and output maps."""

from typing import Any

import torch
from torch import Tensor, nn

from commzoo.comms.codecs.base import LIMIT, Codec

_COUNT_STEP = 0.125  # the cardinality term's size for each element; it keeps latents near unit scale
_LENT_GAIN = 0.45 * _COUNT_STEP / LIMIT


class Pisa(Codec):
    """z = sum_i key(i) * value(x_i) + n * lambda;  x_i = output((z - n * lambda) * query(i)).

    Element i is the one of rank i. Keys and queries see only ranks, so they are tables, and with
    linear maps each direction folds into one matrix.

    The value map is one small matrix, repeated along the latent. In that form training finds an
    exact code in seconds; with a dense map it stalls near an error of 1e-4.

    The cardinality term lambda lies along the first coordinate, and the count is that coordinate
    rounded. But 16 elements of 6 numbers and a count are 97 numbers. So where the latent is just
    `capacity * width`, a full set lends one number of its last element to that coordinate, at a gain
    so low that no value within the codec's range moves it by half a count.
    """

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.value = nn.Parameter(torch.eye(self.width))
        self.output = nn.Parameter(torch.eye(self.width))
        self.keys = nn.Parameter(0.03 * torch.randn(self.capacity, self.latent))
        self.queries = nn.Parameter(0.03 * torch.randn(self.capacity, self.latent))

    def matrices(self) -> tuple[Tensor, Tensor]:
        """The encoder and the decoder, each [capacity * width, latent], without the cardinality term."""
        keys, queries = self.keys.clone(), self.queries.clone()
        keys[:, 0] = queries[:, 0] = 0
        if self.latent == self.capacity * self.width:
            keys[-1, :: self.width] = queries[-1, :: self.width] = 0
            # Dividing by the 1-norm keeps the count right whatever training does to the value map.
            keys[-1, 0] = gain = _LENT_GAIN / self.value[:, 0].abs().sum().detach()
            queries[-1, 0] = (1 + self.queries[-1, 0]) / gain
        repeated = torch.arange(self.latent) % self.width
        encoder, decoder = (
            keys[:, None] * self.value[:, repeated],
            queries[:, None] * self.output[:, repeated],
        )
        return encoder.flatten(0, 1), decoder.flatten(0, 1)

    def write(self, slots: Tensor, count: Tensor) -> Tensor:
        z = slots.flatten(1) @ self.matrices()[0]
        z[:, 0] += _COUNT_STEP * count
        return z

    def count(self, z: Tensor) -> Tensor:
        return (z[:, 0].detach() / _COUNT_STEP).round().clamp(0, self.capacity).long()

    def read(self, z: Tensor, count: Tensor) -> Tensor:
        z = z.clone()
        z[:, 0] = z[:, 0] - _COUNT_STEP * count
        return (z @ self.matrices()[1].T).view(-1, self.capacity, self.width)

    def loss(self, slots: Tensor, count: Tensor) -> Tensor:
        """The cardinality term cancels exactly, so it is left out, and with it its rounding error."""
        encoder, decoder = self.matrices()
        return self.squared_error((slots.flatten(1) @ encoder @ decoder.T).view(slots.shape), slots, count)
