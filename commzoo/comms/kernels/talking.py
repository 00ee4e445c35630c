"""All rounds of learned messages that are gathered by attention, for a few whole teams at a time.

A first layer makes each agent's hidden state. In a round, a second makes four parts of that state: what the
agent adds to itself, what it adds to those who hear it, a query and a signature. With queries of no length,
attention is the mean.
"""

from typing import NamedTuple

import numpy as np

from commzoo.comms.kernels.layers import (
    Layers,
    Stack,
    copy_rows,
    fill_tiles,
    pass_backwards,
    pass_forwards,
    stack_of,
    taken_sums,
)
from commzoo.comms.kernels.products import BLOCK, ROWS
from commzoo.envs.engine.jit import njit

type Array = np.ndarray
f32 = np.float32
_EPSILON = f32(1e-5)  # as in torch's layer_norm
_QUICK = {"nogil": True, "fastmath": {"reassoc", "contract"}, "error_model": "numpy"}


class Talked(NamedTuple):
    """What the backward pass needs. Each round has a stretch of `span` rows, and so has the last state."""

    embed: Stack
    rounds: Stack
    shares: Array  # [rows, team]: the attention that an agent gave to each sender
    gains: Array  # [rows]: what layer norm multiplied each state by
    span: int


@njit(inline="always")
def _dot(a: Array, i: int, first: int, b: Array, j: int, other: int, size: int) -> np.float32:
    total = f32(0)
    for c in range(size):
        total += a[i, np.uintp(first + c)] * b[j, np.uintp(other + c)]
    return total


@njit(inline="always")
def _add(times: float, a: Array, i: int, first: int, out: Array, j: int, other: int, size: int) -> None:
    """Unsigned indices spare the test for negative ones, which would keep the loop from vectors."""
    for c in range(size):
        out[j, np.uintp(other + c)] += times * a[i, np.uintp(first + c)]


@njit(cache=True, **_QUICK)
def _settle(before: Array, added: Array, rows: int, hidden: int, after: Array, gains: Array) -> None:
    """after = layer_norm(before + relu(added))"""
    for i in range(rows):
        mean, variance = f32(0), f32(0)
        for c in range(hidden):
            after[i, c] = before[i, c] + (f32(0) if added[i, c] < 0 else added[i, c])
            mean += after[i, c]
        mean /= f32(hidden)
        for c in range(hidden):
            variance += (after[i, c] - mean) * (after[i, c] - mean)
        gains[i] = gain = f32(1) / np.sqrt(variance / f32(hidden) + _EPSILON)
        for c in range(hidden):
            after[i, c] = (after[i, c] - mean) * gain


@njit(cache=True, **_QUICK)
def _unsettle(added: Array, after: Array, gains: Array, gradient: Array, of_added: Array) -> None:
    """`gradient` comes as that of `after`, and leaves as that of `before`."""
    rows, hidden = gradient.shape
    for i in range(rows):
        mean, along, gain = f32(0), f32(0), gains[i]
        for c in range(hidden):
            mean += gradient[i, c]
            along += gradient[i, c] * after[i, c]
        mean, along = mean / f32(hidden), along / f32(hidden)
        for c in range(hidden):
            gradient[i, c] = gain * (gradient[i, c] - mean - after[i, c] * along)
        for c in range(hidden):
            of_added[i, c] = gradient[i, c] * (added[i, c] > 0)


@njit(cache=True, **_QUICK)
def _gather(parts: Array, hears: Array, hidden: int, keys: int, shares: Array) -> None:
    """Adds what each agent hears to its own part."""
    query, signature, team = 2 * hidden, 2 * hidden + keys, hears.shape[1]
    for i in range(len(hears)):
        first, largest, total = i - i % team, f32(-np.inf), f32(0)
        for j in range(team):
            if hears[i, j]:
                shares[i, j] = _dot(parts, i, query, parts, first + j, signature, keys)
                largest = max(largest, shares[i, j])
        for j in range(team):
            shares[i, j] = (np.exp(shares[i, j] - largest) if keys else f32(1)) if hears[i, j] else f32(0)
            total += shares[i, j]
        for j in range(team):
            if hears[i, j]:
                shares[i, j] /= total
                _add(shares[i, j], parts, first + j, hidden, parts, i, 0, hidden)


@njit(cache=True, **_QUICK)
def _scatter(parts: Array, shares: Array, hidden: int, keys: int, gradient: Array) -> None:
    """From the `gradient` of each agent's own part to that of the three others."""
    query, signature, team = 2 * hidden, 2 * hidden + keys, shares.shape[1]
    of_shares = np.zeros(team, np.float32)
    for i in range(len(shares)):
        first, mean = i - i % team, f32(0)
        for j in range(team):
            if shares[i, j]:
                _add(shares[i, j], gradient, i, 0, gradient, first + j, hidden, hidden)
                of_shares[j] = _dot(gradient, i, 0, parts, first + j, hidden, hidden if keys else 0)
                mean += shares[i, j] * of_shares[j]
        for j in range(team if keys else 0):
            if shares[i, j]:
                of_score = shares[i, j] * (of_shares[j] - mean)
                _add(of_score, parts, first + j, signature, gradient, i, query, keys)
                _add(of_score, parts, i, query, gradient, first + j, signature, keys)


@njit(cache=True, nogil=True)
def talk_forwards(
    embed_layer: Layers, round_layer: Layers, read: Array, hears: Array, out: Array, keep: bool
) -> Talked:
    """Fills `out` with each agent's last hidden state. `hears` is bool [rounds, rows, team]."""
    (count, rows, team), hidden = hears.shape, embed_layer[1][1]
    block, keys = max(BLOCK // team, 1) * team, round_layer[1][1] // 2 - hidden
    span = (rows if keep else block) + ROWS
    embed, rounds = (
        stack_of(*embed_layer, span, block * keep),
        stack_of(*round_layer, (count + 1) * span, block * keep),
    )
    shares, gains = np.empty((count * span, team), np.float32), np.empty((count + 1) * span, np.float32)
    states, parts, nothing = rounds.values[0], rounds.values[1], np.zeros((block, hidden), np.float32)
    for start in range(0, rows, block):
        size, at = min(block, rows - start), start * keep
        fill_tiles(read[start : start + size], embed.values[0, at:])
        pass_forwards(embed, at, at + size)
        _settle(nothing, embed.values[1, at:], size, hidden, states[at:], gains[at:])
        for number in range(count):
            pass_forwards(rounds, at, at + size)
            _gather(parts[at:], hears[number, start : start + size], hidden, keys, shares[at:])
            _settle(states[at:], parts[at:], size, hidden, states[at + span :], gains[at + span :])
            at += span
        copy_rows(states[at:], out[start:], size, hidden)
    return Talked(embed, rounds, shares, gains, span)


@njit(cache=True, nogil=True)
def talk_backwards(talked: Talked, gradient: Array, of_read: Array) -> Array:
    """The gradient of both layers' weights, from that of `out`. It fills `of_read` too."""
    embed, rounds, shares, gains, span = talked
    (rows, hidden), team, states, parts = gradient.shape, shares.shape[1], rounds.values[0], rounds.values[1]
    block, keys = max(BLOCK // team, 1) * team, rounds.widths[1] // 2 - hidden
    embed.gradients.fill(0)
    for start in range(0, rows, block):
        size = min(block, rows - start)
        carried, of_parts, of_states = (
            gradient[start : start + size].copy(),
            rounds.gradients[1],
            rounds.gradients[0],
        )
        for at in range(start + len(shares) - span, start - 1, -span):
            of_parts.fill(0)
            _unsettle(parts[at:], states[at + span :], gains[at + span :], carried, of_parts)
            _scatter(parts[at:], shares[at : at + size], hidden, keys, of_parts)
            pass_backwards(rounds, at, at + size, True)
            for i in range(size):
                _add(f32(1), of_states, i, 0, carried, i, 0, hidden)
        _unsettle(embed.values[1, start:], states[start:], gains[start:], carried, embed.gradients[1])
        pass_backwards(embed, start, start + size, True)
        copy_rows(embed.gradients[0], of_read[start:], size, of_read.shape[1])
    return np.concatenate((taken_sums(embed), taken_sums(rounds)))
