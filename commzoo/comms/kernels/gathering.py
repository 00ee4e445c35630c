"""Chosen rows of a large array. Torch waits for memory at each row; this asks for the next ones meanwhile."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from commzoo.comms.arrays import kernels_take
from commzoo.comms.kernels.simd import prefetch
from commzoo.envs.engine.jit import njit

type Array = np.ndarray
_AHEAD = 4  # rows
_LINE = 16  # numbers in a cache line


@njit(cache=True, nogil=True)
def _gathered(table: Array, rows: Array) -> Array:
    if len(rows) and not 0 <= rows.min() <= rows.max() < len(table):
        raise IndexError("no such row")
    out = np.empty((len(rows), table.shape[1]), np.float32)
    for i in range(len(rows)):
        for c in range(0, table.shape[1], _LINE):
            prefetch(table, (rows[min(i + _AHEAD, len(rows) - 1)], c))
        given, taken = table[rows[i]], out[i]
        for c in range(len(given)):
            taken[c] = given[c]
    return out


def rows_of(tensor: Tensor, rows: Tensor) -> Tensor:
    """`tensor[rows]`, for int64 `rows` [n] that are not negative."""
    if not kernels_take(tensor) or tensor.requires_grad or tensor.dtype is torch.bfloat16:
        return tensor.index_select(0, rows)
    table = tensor.numpy()
    if (
        table.dtype != np.float32
        or not 4 * _LINE <= table[:1].size <= 64 * _LINE
        or not table.flags.c_contiguous
    ):
        return torch.from_numpy(table.take(rows.numpy(), axis=0))
    taken = _gathered(table.reshape(len(table), -1), rows.numpy())
    return torch.from_numpy(taken.reshape(-1, *table.shape[1:]))


def joined(parts: Sequence[Tensor]) -> Tensor:
    """`torch.cat`. NumPy asks for large pages, which spares a rollout most of its page faults."""
    if not kernels_take(parts[0]) or parts[0].requires_grad or parts[0].dtype is torch.bfloat16:
        return torch.cat(list(parts))
    return torch.from_numpy(np.concatenate([part.numpy() for part in parts]))
