"""A counting sort, for kernels."""

import numpy as np

from commzoo.envs.engine.jit import njit

type Array = np.ndarray


@njit(cache=True, nogil=True)
def grouped(key: Array, order: Array, size: int) -> tuple[Array, Array]:
    """Where each key from 0 to `size` starts, and `order` sorted by `key`: stable, and in linear time."""
    start = np.zeros(size + 2, np.int64)
    for value in key:
        start[value + 2] += 1
    start, result = np.cumsum(start), np.empty_like(order)
    for index in order:
        result[start[key[index] + 1]] = index
        start[key[index] + 1] += 1
    return start[:-1], result
