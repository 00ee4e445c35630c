"""The compiled half of `GridWire`: fit a set into a budget, and lay it out as fields of bits."""

import numpy as np

from commzoo.comms.fusion.sets import AGE, ERROR, ERRORS, HOPS, MAX_TAG, SENDER, SENSORS, error_code
from commzoo.comms.network.usefulness import by_usefulness
from commzoo.envs.engine.jit import njit

type Array = np.ndarray
LEVELS, NEEDED = 32, 8  # each level halves the grid's spacing; at this one, columns have their precision
DECLARED, SHARED, SHARED_OR_ZERO, EACH = range(4)  # how a message gives the window of each column's values
EXCESS_STRIDE = 2  # error codes
_ON_THE_GRID = 0.02  # of its spacing: a value this near was rounded before, and loses nothing more
_NEVER = 2**40  # bits


@njit(cache=True, inline="always")
def _bit_length(value: int) -> int:
    length = 0
    while value >> length:
        length += 1
    return length


@njit(cache=True, inline="always")
def _folded(value: int) -> int:
    """0, -1, 1, -2, ... as 0, 1, 2, 3, ..."""
    return 2 * value if value >= 0 else -2 * value - 1


@njit(cache=True, inline="always")
def _number_bits(value: int) -> int:
    """The length of its exponential Golomb code."""
    return 2 * _bit_length(value + 1) - 1


@njit(cache=True)
def rounding_error(level: int, columns: int) -> int:
    """The code of the most that rounding moves an object in so many `columns`."""
    return error_code(0.5 * 2.0 ** (NEEDED - level) * np.sqrt(max(columns, 1)))


@njit(cache=True, nogil=True, error_model="numpy")
def _round(
    cells: Array, tags: Array, order: Array, level: int, points: Array, sent: Array, window: Array
) -> int:
    """Round the objects in `order`, given as `cells` of the needed level, to `points` of this one.

    Fills their tags as `sent`, with the excess over `rounding_error` as the error, and each column's
    least and greatest point in `window`. Returns how many columns are not all zero.
    """
    width, stretch, varying = cells.shape[1], 2.0 ** (level - NEEDED), 0
    for c in range(width):
        low, high = _NEVER << 20, -_NEVER << 20
        for i in range(len(order)):
            points[i, c] = np.rint(cells[order[i], c] * stretch)
            low, high = min(low, points[i, c]), max(high, points[i, c])
        window[0, c], window[1, c] = low, high
        varying += (low != 0) | (high != 0)
    usual = rounding_error(level, varying)
    for i, slot in enumerate(order):
        squared = 0.0
        for c in range(width):
            squared += (cells[slot, c] * stretch - points[i, c]) ** 2
        error = ERRORS[tags[slot, ERROR]] + (np.sqrt(squared) / stretch if squared > _ON_THE_GRID**2 else 0)
        sent[i, ERROR] = -((usual - error_code(error)) // EXCESS_STRIDE) if error > ERRORS[usual] else 0
        sent[i, AGE], sent[i, HOPS], sent[i, SENDER] = tags[slot, AGE], tags[slot, HOPS], tags[slot, SENDER]
        sent[i, SENSORS] = 0 if tags[slot, AGE] else tags[slot, SENSORS]  # old copies are not worth averaging
    return varying


@njit(cache=True, nogil=True)
def windows(window: Array, declared: Array, size: int) -> tuple[int, int]:
    """The mode that gives the fewest bits for the windows and the points together, and those bits."""
    width, low, high, varying = window.shape[1], window[0, 0], window[1, 0], 0
    as_declared = each = 0
    for c in range(width):
        least, most = window[0, c], window[1, c]
        inside = declared[c] >= 0 and least >= 0 and most >> declared[c] == 0
        as_declared += size * declared[c] if inside else _NEVER
        bits = _bit_length(most - least)
        each += _number_bits(_folded(least)) + _number_bits(bits) + size * bits
        low, high, varying = min(low, least), max(high, most), varying + ((least != 0) | (most != 0))
    bits = _bit_length(high - low)
    shared = _number_bits(_folded(low)) + _number_bits(bits)
    costs = as_declared, shared + size * width * bits, shared + width + size * varying * bits, each
    fewest = min(costs)
    return costs.index(fewest), fewest


@njit(cache=True, nogil=True)
def _tag_bits(sent: Array, size: int, travels: Array) -> tuple[bool, int]:
    """Whether any object has an age, hops or an excess error, and the bits that all the tags take."""
    total = 0
    for tag in (AGE, HOPS, ERROR):
        bits = 0
        for i in range(size if travels[tag] else 0):
            bits += _number_bits(sent[i, tag])
        total += bits if bits > size else 0
    tagged, previous = total > 0, 0
    total += 3 * tagged
    for i in range(size):
        if travels[SENSORS] and not sent[i, AGE]:
            sensors = sent[i, SENSORS]
            total += 1 if sensors == previous else 6 if sensors and not sensors & (sensors - 1) else 18
            previous = sensors
        total += _number_bits(sent[i, SENDER]) if travels[SENDER] else 0
    return tagged, total


@njit(cache=True, nogil=True, error_model="numpy")
def fit_sets(
    objects: Array,
    sizes: Array,
    tags: Array,
    steps: Array,
    round_number: int,
    origin: Array,
    spacing: Array,
    bounds: Array,
    declared: Array,
    travels: Array,
    room: int,
    coarsest: int,
    finest: int,
) -> tuple[Array, Array, Array, Array, Array]:
    """For each set, the most objects that fit in `room` bits at the needed level, on the finest that fits.

    A lone object that does not fit goes on a coarser level, down to `coarsest`, or else stays unsent.
    `declared` [LEVELS, width] holds the bits of each column's declared window, or -1, and `travels` [TAGS]
    says which tags are sent.

    Returns the objects, within `bounds`, and tags as they arrive; each message's (size, level, mode,
    whether it is tagged, bits); and the last message's points and tags as they are written.
    """
    rows, capacity, width = objects.shape
    arrived, arrived_tags = np.zeros_like(objects), np.zeros_like(tags)
    summary, slots = np.zeros((rows, 5), np.int64), np.arange(capacity)
    cells, window = np.empty((capacity, width)), np.empty((2, width), np.int64)
    points, sent = np.empty((capacity, width), np.int64), np.empty((capacity, tags.shape[2]), np.int64)
    inverse = 1 / spacing
    for row in range(rows):
        size, level, order = sizes[row], NEEDED, slots
        for i in range(size):
            for c in range(width):
                cells[i, c] = (objects[row, i, c] - origin[c]) * inverse[c]
        fits, too_many, refined = 0, size + 1, False
        while size:
            varying = _round(cells, tags[row], order[:size], level, points, sent, window)
            mode, bits = windows(window, declared[level], size)
            tagged, tag_bits = _tag_bits(sent, size, travels)
            spare, numbers = room - bits - tag_bits, size * max(varying, 1)
            if level == NEEDED and too_many > fits + 1:  # still looking for the size
                fits, too_many = (size, too_many) if spare >= 0 else (fits, size)
                if spare < 0 and size == sizes[row]:
                    order = by_usefulness(tags[row], size, steps[row], round_number)
                guess = min(max(size * room // max(room - spare, 1), fits + 1), too_many - 1)
                if max(guess, 1) != size:
                    size = max(guess, 1)
                    continue
            if spare < 0:
                level = max(level + spare // numbers, NEEDED) if level > NEEDED else level - 1
                size = size if level >= coarsest else 0
            elif level == NEEDED < finest and spare >= numbers and not refined:
                level, refined = min(NEEDED + spare // numbers, finest), True
            else:
                summary[row, 0], summary[row, 1], summary[row, 2] = size, level, mode
                summary[row, 3], summary[row, 4] = tagged, room - spare
                break

        shrink, usual = 2.0 ** (NEEDED - level), rounding_error(level, varying) if size else 0
        for i in range(size):
            for c in range(width):
                value = origin[c] + points[i, c] * shrink * spacing[c]
                arrived[row, i, c] = min(max(value, bounds[0, c]), bounds[1, c])
            for tag in (AGE, SENSORS, SENDER):
                arrived_tags[row, i, tag] = sent[i, tag]
            arrived_tags[row, i, HOPS] = sent[i, HOPS] if travels[HOPS] else min(round_number, MAX_TAG)
            arrived_tags[row, i, ERROR] = min(usual + EXCESS_STRIDE * sent[i, ERROR], MAX_TAG)
    return arrived, arrived_tags, summary, points, sent
