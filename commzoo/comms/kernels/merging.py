"""The compiled loop of the merge, which tests every object of every message against what an agent knows."""

import numpy as np

from commzoo.comms.fusion.sets import AGE, ERROR, ERRORS, HOPS, SENSORS, TAGS
from commzoo.comms.kernels.assignment import assign
from commzoo.comms.kernels.following import DOUBT, GAIN, LEAD, SIGMAS, follow
from commzoo.comms.kernels.leaps import match_leaps
from commzoo.comms.kernels.simd import below, filled, load, lowest_bit, magnitude, multiply_add
from commzoo.envs.engine.jit import njit

type Array = np.ndarray

_RADIUS, _STATIC, _UNIT, _DRIFT, _LEAP = range(5)  # the rows of `Tolerance.columns`
_ROOM = 1024  # objects that an agent collects before it sheds the least wanted; it bounds a link's cost
_BLOCK = 16  # objects that one instruction compares with a newcomer
_TABLED = 16  # links crossed by two copies together, below which a table holds their tolerance
_COMMON_WIDTH = 6  # that of the shipped schemes
_STRANGER = 0.6  # the cost at which two copies are as likely to be two objects
_ANY = 0.2  # the benefit of any pair, so that one likely pair seldom displaces two unlikely ones
_JUMP = 0.1  # the most that a change costs in a column beyond the position, since such columns may jump


def unrolled(width: int) -> tuple[int, ...]:
    """A tuple's length is part of its type, so the commonest width gets a kernel with unrolled loops."""
    return (0,) * width if width == _COMMON_WIDTH else ()


@njit(cache=True, nogil=True)
def _shed(x: Array, tags: Array, moving: Array, origin: Array, size: int, keep: int, place: Array) -> None:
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
        for c in range(moving.shape[1]):
            moving[slot, c] = moving[i, c]


@njit(cache=True)
def _bit_count(bits: int) -> int:
    count = 0
    while bits:
        bits &= bits - 1
        count += 1
    return count


@njit(cache=True, inline="always")
def _standing(age: int, weight: int, error: int, hops: int) -> int:
    """The copy with the lower one wins. One number, because comparing four in turn is four branches."""
    return (age << 48) - (weight << 32) + (error << 16) + hops


@njit(cache=True)
def _squared_limit(radius: float, static: float, coding: float, hops: float) -> float:
    """Noise adds in quadrature. An error from `coding` is a bound, and so adds to the whole."""
    return radius * radius + hops * static * static + coding * (coding + radius + radius + static + static)


@njit(cache=True, inline="always")
def _gate(columns: Array, c: int, links: int, error: float, steps: int) -> float:
    """The widest gap in column `c` between copies of one object, with so much behind them."""
    coding, hops = np.float32(error) * columns[_UNIT, c], np.float32(links)
    limit = np.sqrt(_squared_limit(columns[_RADIUS, c], columns[_STATIC, c], coding, hops))
    return np.float32(1.001) * (limit + columns[_DRIFT, c] * np.float32(steps))


@njit(cache=True, nogil=True, error_model="numpy")
def _weigh(
    x: Array,
    tags: Array,
    moving: Array,
    sent: Array,
    sent_tags: Array,
    sent_moving: Array,
    columns: Array,
    forecast: Array,
    skew: int,
    first: Array,
    candidate: Array,
    benefit: Array,
) -> None:
    """The `benefit` of taking each object of one message for each of its candidates.

    It falls with the pair's negative log likelihood, and stays above 0, since any candidate beats none.
    """
    width = len(x)
    for j in range(len(sent)):
        for edge in range(first[j], first[j + 1]):
            k = candidate[edge]
            later = tags[k, AGE] - np.int64(sent_tags[j, AGE])
            hops = np.float32(tags[k, HOPS] + sent_tags[j, HOPS])
            error = ERRORS[tags[k, ERROR]] + ERRORS[sent_tags[j, ERROR]]
            moves = len(forecast) > 0 and later != 0
            velocity = sent_moving[j] if moves and len(sent_moving) and not moving[k, width] else moving[k]
            cost, vagueness = 0.0, 1.0
            for c in range(width):
                coding = error * columns[_UNIT, c]
                spread = _squared_limit(columns[_RADIUS, c], columns[_STATIC, c], coding, hops)
                gap, doubt = sent[j, c] - x[c, k], 0.0
                if moves:
                    followed = int(velocity[width])
                    gap -= np.sign(later) * velocity[c] * forecast[followed, abs(later), LEAD, c]
                    doubt = SIGMAS**2 * forecast[followed, abs(later), DOUBT, c]
                elif skew:
                    gap = max(abs(gap) - skew * columns[_DRIFT, c], 0)
                if c < 2 or not doubt:
                    vagueness *= 1 + doubt / spread
                    cost += gap * gap / (spread + doubt)
                else:
                    cost += min(gap * gap / (spread + doubt), _JUMP)
            cost += min(np.log(vagueness) / SIGMAS**2, _STRANGER / 2)
            benefit[edge] = _ANY + max(_STRANGER - cost, 0) + 0.02 / (1 + cost)


@njit(cache=True, nogil=True, error_model="numpy")
def merge_sets(
    held: Array,
    held_count: Array,
    held_tags: Array,
    held_moving: Array,
    sent: Array,
    sent_count: Array,
    sent_tags: Array,
    sent_moving: Array,
    start: Array,
    source: Array,
    columns: Array,
    forecast: Array,
    skew: int,
    place: Array,
    fixed_width: tuple[int, ...],
    out: Array,
    out_count: Array,
    out_tags: Array,
    out_moving: Array,
    index: Array,
    dropped: Array,
    changed: Array,
) -> None:
    """Fill the last seven arguments; `fusion.merge.merge` says what they mean, and states the rules.

    Those named `moving` are `Sets.velocities`, or empty. With an empty `index`, the results take the place
    of what is held. Indices that come from data are unsigned, which spares each use the test for a
    negative one.
    """
    rows, capacity, width = len(out), out.shape[1], len(fixed_width) if len(fixed_width) else out.shape[2]
    room, following = _ROOM + max(capacity, held.shape[1]) + sent.shape[1], len(forecast) > 0
    x = np.empty((width, room + _BLOCK), np.float32)  # by column, so that a block is one load
    x[:, :_BLOCK] = 0
    tags, origin = np.empty((room, TAGS), np.int64), np.empty(room, np.int64)
    moving = np.empty((room, width + 2 if following else 0), np.float32)
    first, partner = np.zeros(sent.shape[1] + 1, np.int64), np.empty(sent.shape[1], np.int64)
    candidate, benefit = np.empty(sent.shape[1] * room, np.int32), np.empty(sent.shape[1] * room, np.float32)
    wanted_by, static = np.full(room, -1), columns[_STATIC].any()
    in_place, leaps, shed = not len(index), columns[_LEAP].any(), False
    still = not (following or leaps or columns[_DRIFT].any())
    moved, limit = np.empty(width, np.float32), np.empty(width, np.float32)
    precision, second = np.empty((_TABLED if static else 1, width), np.float32), min(1, width - 1)
    for n in range(len(precision)):  # for copies that coding has not moved
        for c in range(width):
            precision[n, c] = 1 / _squared_limit(columns[_RADIUS, c], columns[_STATIC, c], 0, n)

    for row in range(rows):
        mail = 0
        for message in range(start[row], start[row + 1]):
            mail += sent_count[np.uint64(source[message])]
        changed[row] = False
        if in_place and not mail:
            continue
        size, oldest, furthest, coarsest = held_count[row], np.int64(0), np.int64(0), np.int64(0)
        untouched = size if in_place and still else 0  # so many objects need not be written back
        for i in range(size):
            origin[i] = row * held.shape[1] + i
            for c in range(width):
                x[c, i] = held[row, i, c]
            for t in range(TAGS):
                tags[i, t] = held_tags[row, i, t]
            for c in range(moving.shape[1]):
                moving[i, c] = held_moving[row, i, c] if len(held_moving) else 0
            oldest, furthest = max(oldest, tags[i, AGE]), max(furthest, tags[i, HOPS])
            coarsest = max(coarsest, tags[i, ERROR])

        for message in range(start[row], start[row + 1]):
            m = np.uint64(source[message])
            count = sent_count[m]
            if not count:
                continue

            # Mostly, each object is plainly new or a worse copy. That shows without a branch to mispredict.
            if still and size <= _BLOCK and count < 64 and not coarsest:
                unclear, taken, new = False, 0, 0
                for j in range(count):
                    age, hops = np.int64(sent_tags[m, j, AGE]), np.int64(sent_tags[m, j, HOPS])
                    most = (furthest + hops) * static
                    zero = filled(0, _BLOCK)
                    costs, crossed = zero, np.uint64(min(most, _TABLED - 1))
                    for c in range(width):
                        gaps = load(x, (c, 0), _BLOCK) - sent[m, j, c]
                        costs = multiply_add(multiply_add(gaps, gaps, zero), precision[crossed, c], costs)
                    close = below(costs, 1) & ((1 << size) - 1)
                    sure = below(costs, np.float32(hops) / np.float32(max(most, 1)) if static else 1)
                    k = np.uint64(lowest_bit(close | 1 << _BLOCK))
                    better = _standing(age, 1, 0, hops) < _standing(tags[k, AGE], 1, 0, tags[k, HOPS])
                    unclear |= (close & (taken | ~sure | close - 1) != 0) | ((close != 0) & better)
                    unclear |= (sent_tags[m, j, SENSORS] | sent_tags[m, j, ERROR] != 0) | (most >= _TABLED)
                    taken, new = taken | close, new | (close == 0) << j
                if not unclear:
                    while new:
                        j, new = lowest_bit(new), new & new - 1
                        for t in range(TAGS):
                            tags[np.uint64(size), t] = sent_tags[m, np.uint64(j), t]
                        for c in range(width):
                            x[c, np.uint64(size)] = sent[m, np.uint64(j), c]
                        oldest, furthest = max(oldest, tags[size, AGE]), max(furthest, tags[size, HOPS])
                        origin[size] = rows * held.shape[1] + source[message] * sent.shape[1] + j
                        changed[row], size = True, size + 1
                    continue

            untouched = 0
            if size + count > room:
                _shed(x, tags, moving, origin, size, capacity, place[row])
                dropped[row] = max(dropped[row], size - capacity)
                size = capacity

            # Find each object's candidates. Only those that are close in two columns get the full test.
            for j in range(count):
                oldest, furthest = max(oldest, sent_tags[m, j, AGE]), max(furthest, sent_tags[m, j, HOPS])
                coarsest = max(coarsest, sent_tags[m, j, ERROR])
            tabled = coarsest == 0 and (not static or 2 * furthest < _TABLED)
            gate_0 = _gate(columns, 0, 2 * furthest, 2 * ERRORS[coarsest], oldest + skew)
            gate_1 = _gate(columns, second, 2 * furthest, 2 * ERRORS[coarsest], oldest + skew)
            edges, contested = np.uint64(0), False
            for j in range(count):
                age, found = np.int64(sent_tags[m, j, AGE]), np.int64(-1)
                for block in range(0, size, _BLOCK):
                    close = below(magnitude(load(x, (0, block), _BLOCK) - sent[m, j, 0]), gate_0)
                    close &= below(magnitude(load(x, (second, block), _BLOCK) - sent[m, j, second]), gate_1)
                    close &= (1 << min(size - block, _BLOCK)) - 1
                    while close:
                        k = np.uint64(block + lowest_bit(close))
                        close &= close - 1
                        steps, cost = np.float32(abs(tags[k, AGE] - age) + skew), np.float32(0)
                        if tabled:
                            crossed = np.uint64((tags[k, HOPS] + sent_tags[m, j, HOPS]) * static)
                            for c in range(width):
                                gap = abs(x[c, k] - sent[m, j, c]) - columns[_DRIFT, c] * steps
                                cost += precision[crossed, c] * max(gap, np.float32(0)) ** 2
                        else:
                            links = np.float32(tags[k, HOPS] + sent_tags[m, j, HOPS])
                            error = ERRORS[np.uint64(tags[k, ERROR])] + ERRORS[sent_tags[m, j, ERROR]]
                            for c in range(width):
                                gap = abs(x[c, k] - sent[m, j, c]) - columns[_DRIFT, c] * steps
                                cost += max(gap, np.float32(0)) ** 2 / _squared_limit(
                                    columns[_RADIUS, c], columns[_STATIC, c], error * columns[_UNIT, c], links
                                )
                        if cost < 1:
                            contested |= (found >= 0) | (wanted_by[k] == message)
                            candidate[edges], wanted_by[k], found = k, message, np.int64(k)
                            edges += np.uint64(1)
                partner[j], first[j + 1] = found, edges
            if contested:
                theirs_moving = sent_moving[m] if len(sent_moving) else moving[:0]
                ours, message_parts = (x, tags, moving), (sent[m, :count], sent_tags[m], theirs_moving)
                _weigh(*ours, *message_parts, columns, forecast, skew, first, candidate, benefit)
                assign(first, candidate, benefit, count, size, partner)
            if leaps:
                match_leaps(x, tags, size, sent[m, :count], sent_tags[m], columns[_LEAP], skew, partner)

            for j in range(count):
                age, hops = np.int64(sent_tags[m, j, AGE]), np.int64(sent_tags[m, j, HOPS])
                sensors, code = np.int64(sent_tags[m, j, SENSORS]), np.int64(sent_tags[m, j, ERROR])
                if partner[j] < 0:
                    k = np.uint64(size)
                    size += 1
                    for c in range(moving.shape[1]):
                        moving[k, c] = sent_moving[m, j, c] if len(sent_moving) else 0
                else:
                    k = np.uint64(partner[j])
                    later = tags[k, AGE] - age
                    theirs, mine = max(_bit_count(sensors), 1), max(_bit_count(tags[k, SENSORS]), 1)
                    averaged = (later == 0) & (sensors & tags[k, SENSORS] == 0)
                    averaged &= (sensors != 0) & (tags[k, SENSORS] != 0)
                    wins = _standing(age, theirs, code, hops) < _standing(
                        tags[k, AGE], mine, tags[k, ERROR], tags[k, HOPS]
                    )
                    share = np.float32(theirs / (theirs + mine)) if averaged else np.float32(wins)

                    if following and later == 0:
                        for c in range(width if share else 0):  # a better sighting corrects its own surprise
                            gain = forecast[
                                int(max(moving[k, width] - 1, 0)), int(moving[k, width + 1]), GAIN, c
                            ]
                            moving[k, c] += gain * share * (sent[m, j, c] - x[c, k])
                    elif following and (later > 0 or moving[k, width] == 0):
                        for c in range(width + 1 if later < 0 and len(sent_moving) else 0):
                            moving[k, c] = sent_moving[m, j, c]
                        error = ERRORS[np.uint64(tags[k, ERROR])] + ERRORS[np.uint64(code)]
                        for c in range(width):
                            moved[c] = np.sign(later) * (sent[m, j, c] - x[c, k])
                            limit[c] = columns[_RADIUS, c] + error * columns[_UNIT, c]
                        follow(moving, k, moved, limit, abs(later), forecast)

                    if averaged:
                        for c in range(width):
                            x[c, k] += share * (sent[m, j, c] - x[c, k])
                        tags[k, HOPS], tags[k, ERROR] = max(hops, tags[k, HOPS]), max(code, tags[k, ERROR])
                        tags[k, SENSORS] |= sensors
                        changed[row] = True
                    if averaged or not wins:
                        continue
                changed[row], origin[k] = True, rows * held.shape[1] + source[message] * sent.shape[1] + j
                for t in range(TAGS):
                    tags[k, t] = sent_tags[m, j, t]
                for c in range(width):
                    x[c, k] = sent[m, j, c]

        if size > capacity:
            _shed(x, tags, moving, origin, size, capacity, place[row])
            dropped[row], untouched = max(dropped[row], size - capacity), 0
        shed |= dropped[row] > 0
        if in_place and not changed[row] and not following:
            continue
        out_count[row] = min(size, capacity)
        for i in range(0 if in_place else capacity):
            index[row, i] = origin[i] if i < size else -1
        for i in range(np.uint64(untouched), np.uint64(out_count[row])):
            for c in range(width):
                out[row, i, c] = x[c, i]
            for t in range(TAGS):
                out_tags[row, i, t] = tags[i, t]
            for c in range(moving.shape[1]):
                out_moving[row, i, c] = moving[i, c]
    if shed:
        changed[:] = True
