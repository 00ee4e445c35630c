"""The compiled half of `ShortWire`: round sets to symbols, and work out how long their messages are."""

from typing import NamedTuple

import numpy as np

from commzoo.comms.fusion.sets import AGE, ERROR, HOPS, MAX_TAG, SENDER, SENSOR_BITS, SENSORS, TAGS
from commzoo.comms.network.alphabet import PARTS
from commzoo.comms.network.usefulness import by_usefulness
from commzoo.envs.engine.jit import njit

type Array = np.ndarray
SOURCE, LINKS = -2, -1  # an object's symbols after its cells
OWN = 0  # as a source: the sender's own reading of this step. Any other copy's source is 1 + its age


class Rounding(NamedTuple):
    """How objects become symbols. Each array has an entry for each column."""

    origin: Array
    spacing: Array
    first: Array
    last: Array
    error: int  # the code of the most that this moves an object
    noisy: bool  # whether a message names the sensor behind its own readings
    counts_links: bool
    signed: bool


class Costs(NamedTuple):
    """In `PARTS` of a bit, and never too few. Arrays are padded to the most segments and contexts."""

    edges: Array  # [symbols of an object, segments + 1]
    segments: Array  # [the same]: how many there are
    symbol: Array  # [the same, contexts, segments]
    parent: Array  # [the same]: the symbol that gives the context, or -1
    context: Array  # [the same, the parent's segments]
    head: Array  # [2, most objects + 1]: by whether all are `OWN`, and the count
    sensor: int
    log2: Array  # [most objects + 1], rounded down


@njit(cache=True, inline="always")
def _precedes(symbols: Array, row: int, a: int, b: int) -> int:
    """1, 0 or -1, as slot `a` comes before `b`, equals it, or comes after it."""
    for c in range(symbols.shape[2]):
        if symbols[row, a, c] != symbols[row, b, c]:
            return 1 if symbols[row, a, c] < symbols[row, b, c] else -1
    return 0


@njit(cache=True, nogil=True, error_model="numpy")
def rounded(
    objects: Array, sizes: Array, tags: Array, steps: Array, round_number: int, rounding: Rounding, rank: bool
) -> tuple[Array, Array]:
    """Symbols [rows, n, width + 2], the most useful first if they are to `rank`; and each row's sensor."""
    rows, capacity, width = objects.shape
    symbols, sensors = np.empty((rows, capacity, width + 2), np.int64), np.zeros(rows, np.int64)
    slots = np.arange(capacity)
    for row in range(rows):
        size = sizes[row]
        order = by_usefulness(tags[row], size, steps[row], round_number) if rank and size > 1 else slots
        for i in range(size):
            slot = order[i]
            for c in range(width):
                cell = np.rint((objects[row, slot, c] - rounding.origin[c]) / rounding.spacing[c])
                symbols[row, i, c] = min(max(cell, rounding.first[c]), rounding.last[c])
            if rounding.signed:
                symbols[row, i, 0] = tags[row, slot, SENDER]
            own = tags[row, slot, AGE] == 0 and tags[row, slot, HOPS] == 0
            symbols[row, i, SOURCE] = OWN if own else 1 + tags[row, slot, AGE]
            symbols[row, i, LINKS] = tags[row, slot, HOPS] * rounding.counts_links
            for bit in range(SENSOR_BITS if own else 0):
                sensors[row] = bit if tags[row, slot, SENSORS] >> bit & 1 else sensors[row]
    return symbols, sensors


@njit(cache=True, nogil=True)
def fitted(symbols: Array, sizes: Array, costs: Costs, room: int) -> tuple[Array, Array]:
    """How many of each row's first objects fit in `room` bytes, and their bytes. It sorts them in place."""
    rows, _, length = symbols.shape
    fits, lengths, segment = np.zeros(rows, np.int64), np.zeros(rows, np.int64), np.empty(length, np.int64)
    for row in range(rows):
        of_objects = of_sources = owned = 0
        for i in range(min(sizes[row], len(costs.log2) - 1)):
            for c in range(length):
                low, high = 0, costs.segments[c]
                while high - low > 1:
                    middle = (low + high) // 2
                    low, high = (
                        (middle, high) if costs.edges[c, middle] <= symbols[row, i, c] else (low, middle)
                    )
                segment[c] = low
                context = costs.context[c, segment[costs.parent[c]]] if costs.parent[c] >= 0 else 0
                if c == length + SOURCE:
                    of_sources += costs.symbol[c, context, low]
                else:
                    of_objects += costs.symbol[c, context, low]
            copies = 1
            for other in range(i):
                copies += _precedes(symbols, row, other, i) == 0
            of_objects += costs.log2[copies] + (copies > 1) - costs.log2[i + 1]  # order is free
            owned += symbols[row, i, SOURCE] == OWN
            all_own = int(owned == i + 1)
            cost = costs.head[all_own, i + 1] + costs.sensor * (owned > 0) + of_objects
            needed = max(-(-(cost + (0 if all_own else of_sources)) // (8 * PARTS)), 1)
            if needed > room:
                break
            fits[row], lengths[row] = i + 1, needed
        for i in range(1, fits[row]):
            while i and _precedes(symbols, row, i, i - 1) > 0:
                for c in range(length):
                    symbols[row, i, c], symbols[row, i - 1, c] = symbols[row, i - 1, c], symbols[row, i, c]
                i -= 1
    return fits, lengths


@njit(cache=True, nogil=True)
def restored(
    symbols: Array, sizes: Array, sensors: Array, round_number: int, rounding: Rounding
) -> tuple[Array, Array]:
    """The objects and tags that arrive."""
    rows, capacity, width = len(symbols), symbols.shape[1], len(rounding.origin)
    objects, tags = np.zeros((rows, capacity, width), np.float32), np.zeros((rows, capacity, TAGS), np.uint16)
    for row in range(rows):
        for i in range(sizes[row]):
            for c in range(width):
                objects[row, i, c] = rounding.origin[c] + symbols[row, i, c] * rounding.spacing[c]
            if symbols[row, i, SOURCE] == OWN:
                tags[row, i, SENSORS] = rounding.noisy << sensors[row]
            else:
                tags[row, i, AGE] = symbols[row, i, SOURCE] - 1
                guess = min(max(round_number, 1), MAX_TAG)
                tags[row, i, HOPS] = symbols[row, i, LINKS] if rounding.counts_links else guess
            tags[row, i, SENDER], tags[row, i, ERROR] = symbols[row, i, 0] * rounding.signed, rounding.error
    return objects, tags
