"""Sort the objects and pad with zeros: the control that learns nothing."""

from typing import Any

import torch
from torch import Tensor

from commzoo.comms.codecs.counted import Counted
from commzoo.errors import UsageError


class SortPad(Counted):
    """z = (n, x_1, ..., x_n, 0, ..., 0), with the objects sorted column by column. It is exact.

    `latent` is `capacity * width + 1`, and may be left out.
    """

    additive = True
    any_order = False  # the floats survive any order, but sorted slots vary less, and so quantise better

    def __init__(self, **settings: Any) -> None:
        shape = self.Settings.of(settings)
        needed = shape.capacity * shape.width + 1
        if settings.get("latent", needed) != needed:
            raise UsageError(
                f"sort-pad needs a latent of capacity * width + 1 = {needed}, not {shape.latent}"
            )
        super().__init__(**{**settings, "latent": needed})
        self.direction = (torch.arange(self.width) == 0).float()

    def numbers(self, slots: Tensor, count: Tensor) -> Tensor:
        return slots.flatten(1)

    def slots(self, numbers: Tensor, count: Tensor) -> Tensor:
        return numbers.view(-1, self.capacity, self.width)
