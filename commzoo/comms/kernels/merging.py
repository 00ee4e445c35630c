"""The compiled loop of the merge, which tests every object of every message against what an agent knows."""

import numpy as np

from commzoo.comms.fusion.sets import AGE, HOPS, SENSORS, TAGS
from commzoo.comms.kernels.simd import below, load, lowest_bit, magnitude
from commzoo.envs.engine.jit import njit

type Array = np.ndarray

_ROOM = 1024  # objects that an agent collects before it sheds the least wanted; it bounds a link's cost
_BLOCK = 16  # objects that one instruction compares with a newcomer
_COMMON_WIDTH = 6  # that of the shipped schemes


def unrolled(width: int) -> tuple[int, ...]:
    """A tuple's length is part of its type, so the commonest width gets a kernel with unrolled loops."""
    return (0,) * width if width == _COMMON_WIDTH else ()


@njit(cache=True, nogil=True)
def _shed(x: Array, tags: Array, origin: Array, size: int, keep: int, place: Array) -> None:
    """Move the `keep` most wanted of the first `size` entries to the front, in their present order."""
    cost = np.zeros(size)
    for i in range(size):
        for c in range(len(place)):
            cost[i] += (x[c, i] - place[c]) ** 2
        if len(place) == 0:
            cost[i] = tags[i, AGE] * 1024.0 + tags[i, HOPS]
    for slot, i in enumerate(np.sort(np.argsort(cost, kind="mergesort")[:keep])):
        origin[slot] = origin[i]
        for c in range(len(x)):
            x[c, slot] = x[c, i]
        for t in range(TAGS):
            tags[slot, t] = tags[i, t]


@njit(cache=True)
def _bit_count(bits: int) -> int:
    count = 0
    while bits:
        bits &= bits - 1
        count += 1
    return count


@njit(cache=True, inline="always")
def _standing(age: int, weight: int, hops: int) -> int:
    """The copy with the lower one wins. One number, because comparing three in turn is three branches."""
    return (age << 32) - (weight << 16) + hops


@njit(cache=True, nogil=True, error_model="numpy")
def merge_sets(
    held: Array,
    held_count: Array,
    held_tags: Array,
    sent: Array,
    sent_count: Array,
    sent_tags: Array,
    start: Array,
    source: Array,
    precision: Array,
    drift: Array,
    reach: Array,
    place: Array,
    fixed_width: tuple[int, ...],
    out: Array,
    out_count: Array,
    out_tags: Array,
    index: Array,
    dropped: Array,
) -> None:
    """Fill the last five arguments; `fusion.merge.merge` says what they mean, and states the rules.

    Indices that come from data are unsigned, which spares each use the test for a negative one.
    """
    rows, capacity, width = len(out), out.shape[1], len(fixed_width) if len(fixed_width) else out.shape[2]
    room = _ROOM + max(capacity, held.shape[1]) + sent.shape[1]
    x = np.empty((width, room + _BLOCK), np.float32)  # by column, so that a block is one load
    tags, origin = np.empty((room, TAGS), np.int64), np.empty(room, np.int64)
    matched_by, last = np.full(room, -1), precision.shape[1] - 1

    for row in range(rows):
        size, oldest, furthest = held_count[row], np.int64(0), np.int64(0)
        for i in range(size):
            origin[i] = row * held.shape[1] + i
            for c in range(width):
                x[c, i] = held[row, i, c]
            for t in range(TAGS):
                tags[i, t] = held_tags[row, i, t]
            oldest, furthest = max(oldest, tags[i, AGE]), max(furthest, tags[i, HOPS])

        for message in range(start[row], start[row + 1]):
            m = np.uint64(source[message])
            if size + sent_count[m] > room:
                _shed(x, tags, origin, size, capacity, place[row])
                dropped[row] = max(dropped[row], size - capacity)
                size = capacity
            before, n = size, np.uint64(min(max(size, sent_count[m]), len(precision) - 1))
            for j in range(sent_count[m]):
                age, hops = np.int64(sent_tags[m, j, AGE]), np.int64(sent_tags[m, j, HOPS])
                sensors = np.int64(sent_tags[m, j, SENSORS])
                oldest, furthest = max(oldest, age), max(furthest, hops)

                # Only objects that are close in the first column get the full test.
                gate = reach[n, np.uint64(min(hops + furthest, last))] + drift[0] * np.float32(oldest)
                best, least = np.uint64(size), np.float32(1)
                for block in range(0, before, _BLOCK):
                    close = below(magnitude(load(x, (0, block), _BLOCK) - sent[m, j, 0]), gate)
                    close &= (1 << min(before - block, _BLOCK)) - 1
                    while close:
                        k = np.uint64(block + lowest_bit(close))
                        close &= close - 1
                        steps, cost = np.float32(abs(tags[k, AGE] - age)), np.float32(0)
                        h = np.uint64(min(tags[k, HOPS] + hops, last))
                        for c in range(width):
                            gap = max(abs(x[c, k] - sent[m, j, c]) - drift[c] * steps, np.float32(0))
                            cost += precision[n, h, c] * gap * gap
                        if (cost < least) & (matched_by[k] != message):
                            best, least = k, cost

                if least == 1:
                    size += 1
                else:
                    matched_by[best] = message
                    theirs, mine = max(_bit_count(sensors), 1), max(_bit_count(tags[best, SENSORS]), 1)
                    if (age == tags[best, AGE]) & (sensors != 0) & (sensors & tags[best, SENSORS] == 0):
                        share = np.float32(theirs / (theirs + mine))
                        for c in range(width):
                            x[c, best] += share * (sent[m, j, c] - x[c, best])
                        tags[best, HOPS] = max(hops, tags[best, HOPS])
                        tags[best, SENSORS] |= sensors
                        continue
                    if _standing(age, theirs, hops) >= _standing(tags[best, AGE], mine, tags[best, HOPS]):
                        continue
                origin[best] = rows * held.shape[1] + source[message] * sent.shape[1] + j
                for t in range(TAGS):
                    tags[best, t] = sent_tags[m, j, t]
                for c in range(width):
                    x[c, best] = sent[m, j, c]

        if size > capacity:
            _shed(x, tags, origin, size, capacity, place[row])
            dropped[row] = max(dropped[row], size - capacity)
        out_count[row] = min(size, capacity)
        for i in range(capacity):
            index[row, i] = origin[i] if i < size else -1
        for i in range(out_count[row]):
            for c in range(width):
                out[row, i, c] = x[c, i]
            for t in range(TAGS):
                out_tags[row, i, t] = tags[i, t]
