"""The selection step of fusion: which of the objects that an agent holds or receives it keeps.

An agent's own objects all stay apart, however alike. Each message is then matched against what the
agent has so far, one to one. What matches nothing is added. Of two copies of one object:

- the younger wins;
- at equal age, readings from disjoint sets of sensors are averaged, weighted by their number;
- otherwise the copy with more sensors behind it wins, then the one from fewer hops away.

So a reading that comes round a loop is recognised, and never counted twice.
"""

from typing import NamedTuple

import numpy as np

from commzoo.comms.arrays import chosen_rows, to_numpy
from commzoo.comms.fusion.sets import AGE, HOPS, SENSORS, TAGS, Sets
from commzoo.comms.kernels.counting_sort import grouped
from commzoo.comms.kernels.simd import below, bit_count, load, lowest_bit, magnitude
from commzoo.envs.engine.jit import njit
from commzoo.envs.task import WIDTH

type Array = np.ndarray

_ROOM = 1024  # objects that an agent collects before it sheds the least wanted; it bounds a link's cost
_BLOCK = 16  # objects that one instruction compares with a newcomer


class Inboxes(NamedTuple):
    """Who receives what: row r reads the messages `source[start[r] : start[r + 1]]`, in that order."""

    start: Array
    source: Array


class Tolerance(NamedTuple):
    """Copies match if sum_c precision[n, hops, c] * max(|gap_c| - drift_c * age gap, 0)^2 < 1.

    `hops` is the two copies' sum. Fuller messages are coarser, and n is the size of the fullest
    that either copy is likely to have crossed a link in: the larger of the two sets that hold them.
    """

    precision: Array  # float32 [sizes, hops, width]; the last entry of an axis serves beyond it
    drift: Array  # float32 [width]: the most that a column changes in one step
    reach: Array  # float32 [sizes, hops]: a gap in the first column that alone rules out a match

    @classmethod
    def of(cls, radius: Array, hop_error: Array | float = 0.0, drift: Array | float = 0.0) -> Tolerance:
        """`radius` [width], widened in quadrature by `hop_error` [sizes, width] for each link crossed."""
        error = np.maximum.accumulate(np.atleast_2d(hop_error))[:, None]
        matters = (error > 0.02 * radius).any()
        error, hops = (error, np.arange(32)[:, None]) if matters else (error[:1], np.arange(1)[:, None])
        squared = np.square(radius) + hops * np.square(error)
        parts = 1 / squared, np.broadcast_to(drift, radius.shape), 1.001 * np.sqrt(squared[..., 0])
        return cls(*(part.astype(np.float32) for part in parts))


class Merged(NamedTuple):
    sets: Sets
    origin: Array  # int64 [rows, capacity]: where a slot came from, among held, then message slots; or -1
    dropped: Array  # int64 [rows]: distinct objects for which there was no room; exact up to _ROOM


@njit(cache=True, nogil=True)
def inboxes(sender: Array, receiver: Array, rows: int) -> Inboxes:
    """Group links by receiver, so that their order never matters. Linear in links.

    A receiver reads the senders after itself first, so that in a crowd each is first for someone.
    """
    ahead = sender - receiver
    by_sender = grouped(ahead + rows * (ahead < 0), np.arange(len(sender)), rows)[1]
    start, order = grouped(receiver, by_sender, rows)
    return Inboxes(start, sender[order])


def merge(
    held: Sets,
    messages: Sets,
    mail: Inboxes,
    tolerance: Tolerance,
    capacity: int,
    centre: Array | None = None,
) -> Merged:
    """Add `messages` to `held`, as `mail` delivers them.

    Past `capacity`, an agent keeps the objects nearest to its `centre` [rows, 2]. With no centre it
    keeps the youngest, then those from fewest hops away, then the first to arrive.
    """
    mine, theirs = (to_numpy(held.objects), *held[1:]), (to_numpy(messages.objects), *messages[1:])
    rows, _, width = mine[0].shape
    objects, sizes = np.zeros((rows, capacity, width), np.float32), np.empty(rows, np.int64)
    tags = np.zeros((rows, capacity, TAGS), np.uint16)
    origin, dropped = np.empty((rows, capacity), np.int64), np.zeros(rows, np.int64)
    centre = np.empty((rows, 0), np.float32) if centre is None else np.ascontiguousarray(centre, np.float32)
    # A tuple's length is part of its type, so the tasks' width gets a kernel with its loops unrolled.
    unrolled = (0,) * WIDTH if width == WIDTH else ()
    _merge(*mine, *theirs, *mail, *tolerance, centre, unrolled, objects, sizes, tags, origin, dropped)
    kept = chosen_rows([held.objects, messages.objects], origin, objects)
    return Merged(Sets(kept, sizes, tags), origin, dropped)


@njit(cache=True, nogil=True)
def _shed(x: Array, tags: Array, origin: Array, size: int, keep: int, centre: Array) -> None:
    """Move the `keep` most wanted of the first `size` entries to the front, in their present order."""
    cost = np.zeros(size)
    for i in range(size):
        for c in range(len(centre)):
            cost[i] += (x[c, i] - centre[c]) ** 2
        if len(centre) == 0:
            cost[i] = tags[i, AGE] * 1024.0 + tags[i, HOPS]
    for slot, i in enumerate(np.sort(np.argsort(cost, kind="mergesort")[:keep])):
        origin[slot] = origin[i]
        for c in range(len(x)):
            x[c, slot] = x[c, i]
        for t in range(TAGS):
            tags[slot, t] = tags[i, t]


@njit(cache=True, inline="always")
def _standing(age: int, weight: int, hops: int) -> int:
    """The copy with the lower one wins. One number, because comparing three in turn is three branches."""
    return (age << 32) - (weight << 16) + hops


@njit(cache=True, nogil=True, error_model="numpy")
def _merge(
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
    centre: Array,
    unrolled: tuple[int, ...],
    out: Array,
    out_count: Array,
    out_tags: Array,
    index: Array,
    dropped: Array,
) -> None:
    """Indices that come from data are unsigned, which spares each use the test for a negative one."""
    rows, capacity, width = len(out), out.shape[1], len(unrolled) if len(unrolled) else out.shape[2]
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

        for letter in range(start[row], start[row + 1]):
            m = np.uint64(source[letter])
            if size + sent_count[m] > room:
                _shed(x, tags, origin, size, capacity, centre[row])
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
                        if (cost < least) & (matched_by[k] != letter):
                            best, least = k, cost

                if least == 1:
                    size += 1
                else:
                    matched_by[best] = letter
                    theirs, mine = max(bit_count(sensors), 1), max(bit_count(tags[best, SENSORS]), 1)
                    if (age == tags[best, AGE]) & (sensors != 0) & (sensors & tags[best, SENSORS] == 0):
                        share = np.float32(theirs / (theirs + mine))
                        for c in range(width):
                            x[c, best] += share * (sent[m, j, c] - x[c, best])
                        tags[best, HOPS] = max(hops, tags[best, HOPS])
                        tags[best, SENSORS] |= sensors
                        continue
                    if _standing(age, theirs, hops) >= _standing(tags[best, AGE], mine, tags[best, HOPS]):
                        continue
                origin[best] = rows * held.shape[1] + source[letter] * sent.shape[1] + j
                for t in range(TAGS):
                    tags[best, t] = sent_tags[m, j, t]
                for c in range(width):
                    x[c, best] = sent[m, j, c]

        if size > capacity:
            _shed(x, tags, origin, size, capacity, centre[row])
            dropped[row] = max(dropped[row], size - capacity)
        out_count[row] = min(size, capacity)
        for i in range(capacity):
            index[row, i] = origin[i] if i < size else -1
        for i in range(out_count[row]):
            for c in range(width):
                out[row, i, c] = x[c, i]
            for t in range(TAGS):
                out_tags[row, i, t] = tags[i, t]
