"""What a `Normaliser` does to rows, in one pass. Torch takes four, each slow on short rows."""

import numpy as np

from commzoo.envs.engine.jit import njit

type Array = np.ndarray
type Standard = tuple[Array, Array, float]
"""A float64 mean and gain for each column, and the limit."""


@njit(inline="always")
def standardise_row(row: Array, mean: Array, gain: Array, limit: float, out: Array) -> None:
    """out = (row - mean) * gain, clipped at `limit`. A NaN stays."""
    for c in range(len(row)):
        value = (row[c] - mean[c]) * gain[c]
        value = -limit if value < -limit else value
        out[c] = limit if value > limit else value


@njit(cache=True, nogil=True)
def standardised(rows: Array, mean: Array, gain: Array, limit: float) -> Array:
    out = np.empty(rows.shape, np.float32)
    for i in range(len(rows)):
        standardise_row(rows[i], mean, gain, limit, out[i])
    return out
