"""Putting each set's objects into slots, in an order that depends on their values alone."""

import numpy as np

from commzoo.envs.engine.jit import njit

type Array = np.ndarray
FINE, TOO_MANY, NOT_FINITE, TOO_LARGE = range(4)


@njit(cache=True, inline="always")
def _goes_first(x: Array, s: int, i: int, j: int) -> bool:
    """The tie-break between objects `i` and `j` of set `s`: column by column, then by position."""
    for c in range(x.shape[2]):
        if x[s, i, c] != x[s, j, c]:
            return x[s, i, c] < x[s, j, c]
    return i < j


@njit(cache=True, nogil=True)
def rank(x: Array, mask: Array, keys: Array, slots: Array, index: Array, count: Array) -> None:
    """Sort each set of `x` [sets, n, width] by `keys` [sets, n], ties by value, and drop its padding.

    Fills `slots` [sets, capacity, width], which arrives zeroed, `index` [sets, capacity] with each
    slot's row of the flattened `x` or -1, and `count` [sets]. Sets must fit.
    """
    n, width = x.shape[1], x.shape[2]
    present, key = np.empty(n + 1, np.int64), np.empty(n + 1, np.float32)
    index.fill(-1)
    for s in range(len(x)):
        size = 0
        for i in range(n):
            present[size], key[size] = i, keys[s, i]
            size += mask[s, i]
        for a in range(size):
            place, above, mine, row = 0, 0, key[a], np.uint64(present[a])
            for b in range(size):
                place += key[b] < mine
                above += key[b] > mine
            if place + above + 1 < size:  # some keys are equal
                for b in range(size):
                    place += key[b] == mine and _goes_first(x, s, present[b], present[a])
            index[s, np.uint64(place)] = s * n + present[a]
            for c in range(width):
                slots[s, np.uint64(place), c] = x[s, row, c]
        count[s] = size


@njit(cache=True, nogil=True)
def within(x: Array, bounds: Array) -> bool:
    """Whether all of `x` lies in the range that every column's `bounds` share, as it mostly does."""
    low, high, outside = bounds[0].max(), bounds[1].min(), np.int32(0)
    flat = x.ravel()
    for i in range(len(flat)):
        outside = np.int32(outside | (not low <= flat[i]) | (flat[i] > high))
    return not outside


@njit(cache=True, nogil=True)
def project(
    x: Array, mask: Array, shift: Array, direction: Array, bounds: Array, capacity: int, keys: Array
) -> tuple[int, int]:
    """Fill `keys` [sets, n] with each object's product with `direction`, and check the sets on the way.

    Returns FINE, or the first fault, with its set. A plain loop, unlike a matrix product, rounds the
    same in any batch, so a set's order never depends on its company.
    """
    for s in range(len(x)):
        size = 0
        for i in range(x.shape[1]):
            key = np.float32(0)
            if mask[s, i]:
                size += 1
                for c in range(x.shape[2]):
                    value = x[s, i, c]
                    if not bounds[0, c] <= value <= bounds[1, c]:
                        return TOO_LARGE if np.isfinite(value) else NOT_FINITE, s
                    key += (value - shift[c]) * direction[c]
            keys[s, i] = key
        if size > capacity:
            return TOO_MANY, s
    return FINE, 0


@njit(cache=True, nogil=True)
def sort_groups(slots: Array, index: Array, count: Array, shift: Array, direction: Array) -> None:
    """Cut each sorted set into about sqrt(count) groups, and sort each along `direction`, in place.

    Groups run up and down in turn, so that neighbouring slots are always alike. Ties keep their order.
    """
    _, capacity, width = slots.shape
    key, rows = np.empty(capacity, np.float32), np.empty(capacity, np.int64)
    before = np.empty((capacity, width), np.float32)
    for s in range(len(slots)):
        size = count[s]
        for i in range(size):
            total = np.float32(0)
            for c in range(width):
                before[i, c] = slots[s, i, c]
                total += (slots[s, i, c] - shift[c]) * direction[c]
            key[i], rows[i] = total, index[s, i]
        groups = int(np.sqrt(size) + 0.5)
        for group in range(groups):
            start, stop = group * size // groups, (group + 1) * size // groups
            for i in range(start, stop):
                rank_in_group = 0
                for j in range(start, stop):
                    rank_in_group += (key[j] < key[i]) | ((key[j] == key[i]) & (j < i))
                place = stop - 1 - rank_in_group if group % 2 else start + rank_in_group
                index[s, place] = rows[i]
                for c in range(width):
                    slots[s, place, c] = before[i, c]


@njit(cache=True, nogil=True)
def feature_ranks(features: Array, count: Array, capacity: int) -> Array:
    """count * capacity + the rank of each feature within its set, largest first."""
    rows, start = np.empty(features.shape, np.int64), 0
    for size in count:
        for i in range(start, start + size):
            row, mine = rows[i], features[i]
            row[:] = size * capacity
            for j in range(start, i):
                for f in range(len(row)):
                    row[f] += features[j, f] >= mine[f]
            for j in range(i + 1, start + size):
                for f in range(len(row)):
                    row[f] += features[j, f] > mine[f]
        start += size
    return rows
