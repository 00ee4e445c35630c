"""A stack of layers on each object that is present, then the maximum of 0 and each set's results.

Torch's own ragged forms take longer than the layers.
"""

from typing import Any, NamedTuple

import numpy as np

from commzoo.comms.kernels.layers import Stack, pass_backwards, pass_forwards, stack_of, taken_sums
from commzoo.comms.kernels.products import BLOCK, COLUMNS, ROWS, rounded_up
from commzoo.comms.kernels.simd import filled, larger, load, prefetch, store, where_positive
from commzoo.comms.kernels.standardising import Standard, standardise_row
from commzoo.envs.engine.jit import njit

type Array = np.ndarray
_LINE = 16  # numbers in a cache line


class Pooling(NamedTuple):
    """A set reader and its inputs. Without `weights`, it reads `own` alone."""

    weights: Array
    widths: Array
    own: Array  # [sets, s]
    objects: Array  # [sets, n, widths[0]]
    mask: Array  # bool [sets, n]
    of_own: Standard
    of_objects: Standard


@njit(cache=True, nogil=True)
def starts_of(mask: Array, sets: Array) -> Array:
    """The row of each set's first object, and the end of the last set, where only present ones have rows."""
    starts = np.zeros(len(sets) + 1, np.int64)
    for k, s in enumerate(sets):
        count = 0
        for slot in range(mask.shape[1]):
            count += mask[s, slot]
        starts[k + 1] = starts[k] + count
    return starts


@njit(inline="always")
def _largest(rows: Array, start: int, stop: int, column: int) -> Any:
    best = zero_or_nan = filled(0, COLUMNS)
    for row in range(start, stop):
        values = load(rows, (row, column), COLUMNS)
        best, zero_or_nan = larger(values, best), zero_or_nan + (values - values)
    return best + zero_or_nan


@njit(cache=True, nogil=True)
def _clear(rows: Array, start: int, stop: int, width: int) -> None:
    for row in range(start, stop):
        for c in range(0, width, COLUMNS):
            store(rows, (row, c), filled(0, COLUMNS))


@njit(cache=True, nogil=True)
def pool_block(given: Pooling, stack: Stack, sets: Array, starts: Array, out: Array) -> None:
    """A row of `out` for each of `sets`: its `own`, standardised, and then the maximum over its objects."""
    own, objects, mask, offset = given.own, given.objects, given.mask, given.own.shape[1]
    flat = objects.reshape(len(objects), objects.shape[1] * objects.shape[2])
    for k, s in enumerate(sets):  # they may lie anywhere in a rollout
        prefetch(own, (s, 0))
        for c in range(0, (starts[k + 1] - starts[k]) * objects.shape[2], _LINE):
            prefetch(flat, (s, c))
    mean, gain, limit = given.of_own
    for k, s in enumerate(sets):
        standardise_row(own[s], mean, gain, limit, out[k])
    if not len(given.weights):
        return

    rows, made, width, row = stack.values[0], stack.values[-1], stack.widths[-1], starts[0]
    _clear(rows, starts[0], starts[-1] + ROWS, stack.widths[0])
    mean, gain, limit = given.of_objects
    for s in sets:
        for slot in range(mask.shape[1]):
            if mask[s, slot]:
                standardise_row(objects[s, slot], mean, gain, limit, rows[row])
                row += 1
    for start in range(starts[0], starts[-1], BLOCK):
        pass_forwards(stack, start, min(start + BLOCK, starts[-1]))
    best = np.empty(rounded_up(width, COLUMNS), np.float32)
    for k in range(len(sets)):
        for c in range(0, width, COLUMNS):
            store(best, (c,), _largest(made, starts[k], starts[k + 1], c))
        pooled = out[k, offset:]
        for c in range(width):
            pooled[c] = best[c]


@njit(cache=True, nogil=True)
def unpool_block(stack: Stack, starts: Array, gradient: Array, offset: int) -> None:
    """From the `gradient` of `out`, whose maxima start at `offset`, to the stack's `sums`.

    A maximum's gradient goes to the first object that reached it.
    """
    made, spread, width, first = stack.values[-1], stack.gradients[-1], stack.widths[-1], starts[0]
    own = np.zeros(rounded_up(width, COLUMNS), np.float32)
    for k in range(len(starts) - 1):
        pooled = gradient[k, offset:]
        for c in range(width):
            own[c] = pooled[c]
        for c in range(0, width, COLUMNS):
            best = _largest(made, starts[k], starts[k + 1], c)
            left = where_positive(load(own, (c,), COLUMNS), best)
            for row in range(starts[k], starts[k + 1]):
                passed_on = where_positive(left, best - load(made, (row, c), COLUMNS))
                store(spread, (row - first, c), left - passed_on)
                left = passed_on
    _clear(spread, starts[-1] - first, starts[-1] - first + ROWS, width)
    pass_backwards(stack, first, starts[-1], False)


@njit(cache=True, nogil=True)
def pool_forwards(given: Pooling, start: int, stop: int, out: Array, keep: bool) -> tuple[Stack, Array]:
    """Fills these rows of `out`. What it returns serves `pool_backwards` only if it was to `keep` them."""
    sets, block = np.arange(start, stop), BLOCK * max(given.mask.shape[1], 1)
    starts = starts_of(given.mask, sets)
    stack = stack_of(given.weights, given.widths, starts[-1] if keep else block, block * keep)
    for k in range(0, len(sets), BLOCK):
        own = starts[k : k + BLOCK + 1] - (0 if keep else starts[k])
        pool_block(given, stack, sets[k : k + BLOCK], own, out[start + k :])
    return stack, starts


@njit(cache=True, nogil=True)
def pool_backwards(stack: Stack, starts: Array, gradient: Array) -> Array:
    """The gradient of `weights`, from that of `out`."""
    for k in range(0, len(gradient), BLOCK):
        unpool_block(stack, starts[k : k + BLOCK + 1], gradient[k:], gradient.shape[1] - stack.widths[-1])
    return taken_sums(stack)
