"""Which objects a message holds, when not all of them fit in its budget."""

import numpy as np

from commzoo.comms.fusion.sets import AGE, HOPS, Sets
from commzoo.comms.network.coder import Moment
from commzoo.envs.engine.jit import njit

type Array = np.ndarray
_GOLDEN = (5**0.5 - 1) / 2  # its multiples spread evenly round a circle, however many are taken


@njit(cache=True, nogil=True)
def by_usefulness(tags: Array, size: int, step: int, round_number: int) -> Array:
    """The slots of one set, the most useful first.

    The youngest lead. Among those, an agent's own go first in even rounds, and those that it relays in odd
    ones. Equals take turns, from round to round and from step to step, so that each is sent before long.
    """
    rank = np.empty(size, np.int64)
    for i in range(size):
        rank[i] = 2 * tags[i, AGE] + ((tags[i, HOPS] > 0) != round_number % 2)
    keys, turn = np.empty(size), (step + round_number // 2) * _GOLDEN
    for i in range(size):
        before = equals = 0
        for other in range(size):
            equals += rank[other] == rank[i]
            before += (rank[other] == rank[i]) & (other < i)
        keys[i] = rank[i] + (before / equals + turn) % 1
    return np.argsort(keys)


@njit(cache=True, nogil=True)
def _first(tags: Array, sizes: Array, most: Array, steps: Array, round_number: int) -> Array:
    keep = np.zeros(tags.shape[:2], np.bool_)
    for row in range(len(sizes)):
        if sizes[row] <= most[row]:
            keep[row, : sizes[row]] = True
        else:
            keep[row][by_usefulness(tags[row], sizes[row], steps[row], round_number)[: most[row]]] = True
    return keep


def most_useful(sets: Sets, most: Array, moment: Moment) -> Sets:
    """`sets`, each cut to its entry of `most` [rows]."""
    return sets.where(_first(sets.tags, sets.sizes, most, *moment)) if (sets.sizes > most).any() else sets
