"""Any stack of linear layers with ReLU between them, forwards and backwards, a block of rows at a time.

`widths` are those of the input and of each layer. `weights` hold each layer's matrix [outputs, inputs] and
then its bias, flat.
"""

from typing import NamedTuple

import numpy as np

from commzoo.comms.kernels.products import (
    BLOCK,
    COLUMNS,
    ROWS,
    add_outer,
    add_rows,
    affine,
    gated,
    rounded_up,
    stride_for,
)
from commzoo.envs.engine.jit import njit

type Array = np.ndarray
type Layers = tuple[Array, Array]  # weights and widths


class Stack(NamedTuple):
    """The layers in whole tiles, and one thread's room to work in. Each array has an entry for each layer."""

    widths: Array
    forwards: Array
    """[inputs + 1, outputs], with the bias last."""
    backwards: Array
    """[outputs, inputs]"""
    sums: Array
    """The weights' gradient so far. That of the bias is the last row."""
    values: Array
    """[rows, width]: first the input, then what each layer made of it."""
    gradients: Array
    """Those of the `values` of one block."""


@njit(cache=True, nogil=True)
def _room(widths: Array, count: int, rows: int) -> Array:
    """`count` arrays, not cleared, each with whole tiles for `rows` of any layer."""
    return np.empty((count, rows + ROWS, stride_for(widths.max() + ROWS)), np.float32)


@njit(cache=True, nogil=True)
def copy_rows(source: Array, target: Array, rows: int, columns: int) -> None:
    for i in range(rows):
        given, taken = source[i], target[i]
        for c in range(columns):
            taken[c] = given[c]


@njit(cache=True, nogil=True)
def fill_tiles(source: Array, target: Array) -> None:
    """Copy all of `source`. The rest of its tiles is cleared, as stray tiny numbers would slow them down."""
    rows, columns = source.shape
    for i in range(rounded_up(rows, ROWS)):
        taken = target[i]
        for c in range(rounded_up(columns, COLUMNS)):
            taken[c] = 0
    copy_rows(source, target, rows, columns)


@njit(cache=True, nogil=True)
def stack_of(weights: Array, widths: Array, rows: int, block: int) -> Stack:
    """With `values` for so many `rows`, and `gradients` for a `block` of them, which is 0 if none learn."""
    count, side, at = len(widths) - 1, widths.max() + 1, 0
    learning = count if block else 0
    forwards, backwards, sums = (
        _room(widths, count, side),
        _room(widths, learning, side),
        _room(widths, learning, side),
    )
    forwards.fill(0)
    backwards.fill(0)
    sums.fill(0)
    for layer in range(count):
        inputs, outputs, matrix = widths[layer], widths[layer + 1], forwards[layer]
        given = weights[at : at + outputs * inputs].reshape(outputs, inputs)
        at += given.size + outputs
        for o in range(outputs):
            for i in range(inputs):
                matrix[i, o] = given[o, i]
            matrix[inputs, o] = weights[at - outputs + o]
        if block:
            copy_rows(given, backwards[layer], outputs, inputs)
    return Stack(
        widths, forwards, backwards, sums, _room(widths, count + 1, rows), _room(widths, count + 1, block)
    )


@njit(cache=True, nogil=True)
def pass_forwards(stack: Stack, start: int, stop: int) -> None:
    """From values[0] to all others, in these rows. A few rows after them are overwritten."""
    widths, last = stack.widths, len(stack.forwards) - 1
    for layer in range(last + 1):
        given, made = stack.values[layer, start:stop], stack.values[layer + 1, start:]
        least = np.float32(0 if layer < last else -np.inf)
        affine(given, stack.forwards[layer], widths[layer], widths[layer + 1], least, made)


@njit(cache=True, nogil=True)
def _sums_lie_turned(inputs: int, outputs: int) -> bool:
    """Whether a layer's gradient takes fewer tiles as [inputs, outputs] than as [outputs, inputs]."""
    turned = rounded_up(inputs, ROWS) * rounded_up(outputs, COLUMNS)
    return turned < rounded_up(outputs, ROWS) * rounded_up(inputs, COLUMNS)


@njit(cache=True, nogil=True)
def pass_backwards(stack: Stack, start: int, stop: int, to_input: bool) -> None:
    """From gradients[-1], which is that of these rows' outputs, to the other `gradients` and to `sums`."""
    for layer in range(len(stack.sums) - 1, -1, -1):
        inputs, outputs, sums = stack.widths[layer], stack.widths[layer + 1], stack.sums[layer]
        given, gradient = stack.values[layer, start:stop], stack.gradients[layer + 1, : stop - start]
        if _sums_lie_turned(inputs, outputs):
            add_outer(given, gradient, inputs, outputs, sums)
        else:
            add_outer(gradient, given, outputs, inputs, sums)
        add_rows(gradient, outputs, sums[-1])
        if layer or to_input:
            gates = given if layer else given[:0]
            gated(gradient, stack.backwards[layer], outputs, inputs, gates, stack.gradients[layer])


@njit(cache=True, nogil=True)
def taken_sums(stack: Stack) -> Array:
    """The `sums`, laid out as `weights` are. They then start from 0 again."""
    widths, count = stack.widths, 0
    for layer in range(len(stack.sums)):
        count += (widths[layer] + 1) * widths[layer + 1]
    flat, at = np.empty(count, np.float32), 0
    for layer in range(len(stack.sums)):
        inputs, outputs, sums = widths[layer], widths[layer + 1], stack.sums[layer]
        matrix = flat[at : at + outputs * inputs].reshape(outputs, inputs)
        at += matrix.size + outputs
        if _sums_lie_turned(inputs, outputs):
            for o in range(outputs):
                for i in range(inputs):
                    matrix[o, i] = sums[i, o]
        else:
            copy_rows(sums, matrix, outputs, inputs)
        for o in range(outputs):
            flat[at - outputs + o] = sums[-1, o]
    stack.sums.fill(0)
    return flat


@njit(cache=True, nogil=True)
def forwards(weights: Array, widths: Array, x: Array, out: Array, keep: bool) -> Stack:
    """Fills `out` from `x`. The stack serves `backwards` only if it was to `keep` all rows."""
    stack = stack_of(weights, widths, len(x) if keep else BLOCK, BLOCK * keep)
    for start in range(0, len(x), BLOCK):
        rows, at = min(BLOCK, len(x) - start), start * keep
        fill_tiles(x[start : start + rows], stack.values[0, at:])
        pass_forwards(stack, at, at + rows)
        copy_rows(stack.values[-1, at:], out[start:], rows, widths[-1])
    return stack


@njit(cache=True, nogil=True)
def backwards(stack: Stack, gradient: Array, of_x: Array) -> Array:
    """The gradient of `weights`, from that of `out`. It fills `of_x` too, unless that is empty."""
    for start in range(0, len(gradient), BLOCK):
        stop = min(start + BLOCK, len(gradient))
        fill_tiles(gradient[start:stop], stack.gradients[-1])
        pass_backwards(stack, start, stop, len(of_x) > 0)
        if len(of_x):
            copy_rows(stack.gradients[0], of_x[start:], stop - start, stack.widths[0])
    return taken_sums(stack)
