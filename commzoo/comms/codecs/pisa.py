"""PISA (Kortvelesy, Morad and Prorok, 2023) with linear value and output maps."""

from typing import Any

import torch
from torch import Tensor, nn

from commzoo.comms.codecs.base import LIMIT, Codec

_COUNT_STEP = 0.125  # the cardinality term's size for each element; it keeps latents near unit scale
_LENT_GAIN = 0.4 * _COUNT_STEP / LIMIT


class Pisa(Codec):
    """z = sum_i key(i) * value(x_i) + n * lambda;  x_i = output((z - n * lambda) * query(i)).

    Element i is the one of rank i. Keys and queries see only ranks, so they are tables, and with
    linear maps each direction folds into one matrix.

    The cardinality term lambda lies along the first coordinate, and the count is that coordinate
    rounded. 16 elements of 6 numbers and a count are 97 numbers, one more than a latent of 96 has.
    So the last key, which only a full set uses, also writes to that coordinate, at a gain so low
    that no value within the codec's range moves it by half a count.
    """

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        # Each latent coordinate starts on one column. From there training finds an exact code in
        # seconds; from dense random maps it stalls near an error of 1e-4.
        columns = torch.eye(self.width)[torch.arange(self.latent) % self.width]
        self.value = nn.Parameter(columns.T.contiguous())  # [width, latent]
        self.output = nn.Parameter(columns.T.contiguous())
        self.keys = nn.Parameter(0.03 * torch.randn(self.capacity, self.latent))
        self.queries = nn.Parameter(0.03 * torch.randn(self.capacity, self.latent))

    def matrices(self) -> tuple[Tensor, Tensor]:
        """The encoder and the decoder, each [capacity * width, latent], without the cardinality term."""
        gain = torch.ones_like(self.keys)
        gain[:, 0] = 0
        # Bounding the lent weight's 1-norm is what makes the count right whatever training does.
        strength = (self.keys[-1, 0].abs() * self.value[:, 0].abs().sum()).detach().clamp(min=1)
        gain[-1, 0] = _LENT_GAIN / strength
        undo = torch.ones_like(self.keys[0])
        undo[0] = 1 / gain[-1, 0]
        encoder = (self.keys * gain)[:, None] * self.value
        decoder = (self.queries * undo)[:, None] * self.output
        return encoder.flatten(0, 1), decoder.flatten(0, 1)

    def write(self, slots: Tensor, count: Tensor) -> Tensor:
        z = slots.flatten(1) @ self.matrices()[0]
        z[:, 0] += _COUNT_STEP * count
        return z

    def count(self, z: Tensor) -> Tensor:
        return (z[:, 0].detach() / _COUNT_STEP).round().clamp(0, self.capacity).long()

    def read(self, z: Tensor, count: Tensor) -> Tensor:
        z = z.clone()
        z[:, 0] = (z[:, 0] - _COUNT_STEP * count) * (count == self.capacity)
        return (z @ self.matrices()[1].T).view(-1, self.capacity, self.width)
