"""Matching an object that has suddenly moved further than any was seen to, as after a rest."""

import numpy as np

from commzoo.comms.fusion.sets import AGE
from commzoo.envs.engine.jit import njit

type Array = np.ndarray
_LONGEST = 5  # steps between the two sightings
_CLEAR = 4  # the squared distance from either copy to any other object, over that between them


@njit(cache=True, nogil=True, error_model="numpy")
def _squared_gap(x: Array, k: int, sent: Array, j: int, leap: Array) -> float:
    total = 0.0
    for c in range(len(leap)):
        total += ((x[c, k] - sent[j, c]) / leap[c]) ** 2
    return total


@njit(cache=True, nogil=True, error_model="numpy")
def match_leaps(
    x: Array, tags: Array, size: int, sent: Array, sent_tags: Array, leap: Array, skew: int, partner: Array
) -> None:
    """Give a `partner` among the first `size` of `x` [width, n] to objects of `sent` that have none.

    One copy vanished as the other appeared: neither has a match, they were sensed a few steps apart,
    they are within `leap` times the root of those steps in every column, and all other objects are much
    further from both.
    """
    for j in range(len(sent)):
        if partner[j] >= 0:
            continue
        k, nearest, second = -1, np.inf, np.inf
        for other in range(size):
            gap = _squared_gap(x, other, sent, j, leap)
            k, nearest, second = (other, gap, nearest) if gap < nearest else (k, nearest, min(second, gap))
        steps = abs(tags[k, AGE] - np.int64(sent_tags[j, AGE])) + skew if k >= 0 else 0
        if not 1 <= steps <= _LONGEST:
            continue
        fits = second > _CLEAR * nearest
        for c in range(len(leap)):
            fits &= abs(x[c, k] - sent[j, c]) <= leap[c] * np.sqrt(steps)
        for other in range(len(sent) if fits else 0):
            fits &= other == j or (
                partner[other] != k and _squared_gap(x, k, sent, other, leap) > _CLEAR * nearest
            )
        if fits:
            partner[j] = k
