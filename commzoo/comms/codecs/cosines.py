"""An orthonormal cosine transform across the filled slots of each set."""

from typing import Any

import numpy as np
import torch
from scipy.fft import dct, idct
from torch import Tensor, nn

from commzoo.comms.arrays import beside, to_numpy

_MOST_TABLED = 128  # slots; a matrix for each count takes 8 MB here, and would take 4 GB at 1,024


class Cosines(nn.Module):
    """Slots [sets, capacity, width] -> waves of that shape, or back. Both are zero past each count."""

    table: Tensor | None

    def __init__(self, capacity: int) -> None:
        super().__init__()
        table = None
        if capacity <= _MOST_TABLED:
            table = torch.zeros(capacity + 1, capacity, capacity)
            for n in range(1, capacity + 1):
                table[n, :n, :n] = torch.from_numpy(dct(np.eye(n), axis=0, norm="ortho"))
        self.register_buffer("table", table, persistent=False)

    def forward(self, x: Tensor, count: Tensor, inverse: bool = False) -> Tensor:
        if self.table is None:
            return _ByFft.apply(x, count, inverse)
        matrices = self.table.index_select(0, count)
        return torch.bmm(matrices.mT if inverse else matrices, x)


class _ByFft(torch.autograd.Function):
    """The map is orthonormal, so its gradient is its inverse."""

    @staticmethod
    def forward(context: Any, x: Tensor, count: Tensor, inverse: bool) -> Tensor:
        context.count, context.inverse = count, inverse
        values, counts, transform = to_numpy(x), to_numpy(count), idct if inverse else dct
        result = np.zeros_like(values)
        for n in np.unique(counts[counts > 0]):
            result[counts == n, :n] = transform(values[counts == n, :n], axis=1, norm="ortho")
        return beside(x, result)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        return _ByFft.apply(gradients[0], context.count, not context.inverse), None, None
