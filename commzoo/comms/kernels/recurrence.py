"""A GRU (Cho and others, 2014) over whole sequences, with the gates in the order of `torch.nn.GRUCell`.

Rows are consecutive steps of the same sequences, one step after another. A thread takes the sequences from
`first` to `last`. Two stacks of one layer each give the gates' sums: one from the input, one from the memory.
"""

from typing import NamedTuple

import numpy as np

from commzoo.comms.kernels.layers import (
    Layers,
    Stack,
    fill_tiles,
    pass_backwards,
    pass_forwards,
    stack_of,
    taken_sums,
)
from commzoo.envs.engine.jit import njit

type Array = np.ndarray
f32 = np.float32


class Played(NamedTuple):
    """What the backward pass needs. The sums from the input have been replaced by the gates."""

    of_input: Stack
    of_memory: Stack
    fresh: Array
    steps: int


@njit(inline="always")
def tanh(x: np.float32) -> np.float32:
    """Within 3e-7, in a form that runs on vectors: a Padé approximant at x / 4, then two doublings."""
    x = f32(-9) if x < f32(-9) else x
    y = f32(0.25) * (f32(9) if x > f32(9) else x)
    square = y * y
    p = y * (f32(1) + square * (f32(5 / 39) + square * (f32(2 / 715) + square * f32(1 / 135135))))
    q = f32(1) + square * (f32(6 / 13) + square * (f32(10 / 429) + square * f32(4 / 19305)))
    p, q = f32(2) * p * q, p * p + q * q
    return f32(2) * p * q / (p * p + q * q)


@njit(cache=True, nogil=True, error_model="numpy")
def _advance(gates: Array, sums: Array, before: Array, after: Array) -> None:
    """One row's step. `gates` come as the sums from the input, and leave as reset, update and candidate."""
    hidden = len(after)
    for c in range(2 * hidden):
        gates[c] = f32(0.5) + f32(0.5) * tanh(f32(0.5) * (gates[c] + sums[c]))
    update, candidate, recalled = gates[hidden:], gates[2 * hidden :], sums[2 * hidden :]
    for c in range(hidden):
        candidate[c] = tanh(candidate[c] + gates[c] * recalled[c])
    for c in range(hidden):
        after[c] = candidate[c] + update[c] * (before[c] - candidate[c])


@njit(cache=True, nogil=True)
def recur_forwards(
    input_layer: Layers,
    memory_layer: Layers,
    inputs: Array,
    memory: Array,
    fresh: Array,
    first: int,
    last: int,
    out: Array,
    keep: bool,
) -> Played:
    """Fills `out` with each row's input and then its new memory. That starts from 0 where `fresh`."""
    sequences, count, size = len(memory), last - first, inputs.shape[1]
    steps, now = len(inputs) // max(sequences, 1), memory[first:last].copy()
    rows, block = (count * steps, count) if keep else (count, 0)
    of_input, of_memory = stack_of(*input_layer, rows, block), stack_of(*memory_layer, rows, block)
    for t in range(steps):
        row, at = t * sequences + first, t * count * keep
        for i in range(count):
            if fresh[row + i]:
                now[i].fill(0)
        fill_tiles(inputs[row : row + count], of_input.values[0, at:])
        fill_tiles(now, of_memory.values[0, at:])
        pass_forwards(of_input, at, at + count)
        pass_forwards(of_memory, at, at + count)
        for i in range(count):
            _advance(
                of_input.values[1, at + i], of_memory.values[1, at + i], of_memory.values[0, at + i], now[i]
            )
            given, made, features, remembered = inputs[row + i], now[i], out[row + i], out[row + i, size:]
            for c in range(size):
                features[c] = given[c]
            for c in range(len(made)):
                remembered[c] = made[c]
    return Played(of_input, of_memory, fresh, steps)


@njit(cache=True, nogil=True)
def _retreat(
    gates: Array, sums: Array, before: Array, gradient: Array, of_gates: Array, of_sums: Array
) -> None:
    """`_advance` backwards. `gradient` comes as `after`'s, and leaves as what passes directly to `before`."""
    hidden = len(gradient)
    update, candidate, recalled = gates[hidden:], gates[2 * hidden :], sums[2 * hidden :]
    of_update, of_candidate, of_recalled = of_gates[hidden:], of_gates[2 * hidden :], of_sums[2 * hidden :]
    for c in range(hidden):
        of_candidate[c] = gradient[c] * (f32(1) - update[c]) * (f32(1) - candidate[c] * candidate[c])
    for c in range(hidden):
        of_update[c] = gradient[c] * (before[c] - candidate[c]) * update[c] * (f32(1) - update[c])
    for c in range(hidden):
        of_recalled[c] = of_candidate[c] * gates[c]
    for c in range(hidden):
        of_gates[c] = of_recalled[c] * recalled[c] * (f32(1) - gates[c])
    for c in range(hidden):
        gradient[c] *= update[c]
    for c in range(2 * hidden):
        of_sums[c] = of_gates[c]


@njit(cache=True, nogil=True)
def recur_backwards(played: Played, gradient: Array, first: int, last: int, of_inputs: Array) -> Array:
    """The gradient of both layers' weights, from that of `out`. It fills `of_inputs` too."""
    of_input, of_memory, fresh, steps = played
    sequences, count, size = len(gradient) // max(steps, 1), last - first, of_inputs.shape[1]
    carried = np.zeros((count, gradient.shape[1] - size), np.float32)
    of_input.gradients.fill(0)
    of_memory.gradients.fill(0)
    for t in range(steps - 1, -1, -1):
        row, at = t * sequences + first, t * count
        for i in range(count):
            mine, given = carried[i], gradient[row + i, size:]
            for c in range(len(mine)):
                mine[c] += given[c]
            gates, sums, before = (
                of_input.values[1, at + i],
                of_memory.values[1, at + i],
                of_memory.values[0, at + i],
            )
            _retreat(gates, sums, before, mine, of_input.gradients[1, i], of_memory.gradients[1, i])
        pass_backwards(of_input, at, at + count, True)
        pass_backwards(of_memory, at, at + count, True)
        for i in range(count):
            mine, through_gates, goes_on = carried[i], of_memory.gradients[0, i], f32(not fresh[row + i])
            for c in range(len(mine)):
                mine[c] = (mine[c] + through_gates[c]) * goes_on
            total, direct, through_gates = of_inputs[row + i], gradient[row + i], of_input.gradients[0, i]
            for c in range(size):
                total[c] = direct[c] + through_gates[c]
    return np.concatenate((taken_sums(of_input), taken_sums(of_memory)))
