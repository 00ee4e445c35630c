"""The maximum over each set's objects. Torch's own ragged forms take longer than the MLP before them."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from commzoo.comms.arrays import to_numpy
from commzoo.envs.engine.jit import njit

type Array = np.ndarray


@njit(cache=True, nogil=True)
def _largest(rows: Array, sizes: Array) -> Array:
    pooled, row = np.zeros((len(sizes), rows.shape[1]), rows.dtype), 0
    for s in range(len(sizes)):
        best = pooled[s]
        for _ in range(sizes[s]):
            values = rows[row]
            for c in range(len(best)):
                best[c] = max(best[c], values[c])
            row += 1
    return pooled


@njit(cache=True, nogil=True)
def _spread(gradient: Array, rows: Array, sizes: Array, pooled: Array) -> Array:
    """Each maximum's gradient, given to the first row that reached it."""
    spread, left, row = np.empty_like(rows), np.empty(rows.shape[1], rows.dtype), 0

    for s in range(len(sizes)):
        best = pooled[s]
        for c in range(len(left)):
            left[c] = gradient[s, c]
        for _ in range(sizes[s]):
            values, out = rows[row], spread[row]
            for c in range(len(left)):
                share = left[c] * (values[c] == best[c])
                out[c] = share
                left[c] -= share
            row += 1
    return spread


class _MaxPool(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, rows: Tensor, sizes: Tensor) -> Tensor:
        pooled = torch.from_numpy(_largest(to_numpy(rows), to_numpy(sizes)))
        context.save_for_backward(rows, sizes, pooled)
        return pooled

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        spread = _spread(*map(to_numpy, (gradient, *context.saved_tensors)))
        return torch.from_numpy(spread), None


def max_pool(rows: Tensor, sizes: Tensor) -> Tensor:
    """[sets, c]: the maximum of 0 and each set's `rows` [sum of sizes, c], which lie set after set."""
    return _MaxPool.apply(rows, sizes) if rows.is_cpu else scattered_max(rows, sizes)


def scattered_max(rows: Tensor, sizes: Tensor) -> Tensor:
    """`max_pool` in torch alone, which is the quick form on a GPU."""
    owner = torch.repeat_interleave(sizes, output_size=len(rows))[:, None].expand_as(rows)
    return rows.new_zeros(len(sizes), rows.shape[1]).scatter_reduce(0, owner, rows, "amax")
