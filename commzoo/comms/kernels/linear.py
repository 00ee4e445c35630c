"""A frozen linear codec in compiled code: one pass each way, which spends nothing on empty slots."""

from typing import NamedTuple

import numpy as np

from commzoo.comms.fusion.sets import AGE, HOPS, MAX_TAG, TAGS
from commzoo.comms.kernels.simd import filled, load, multiply_add, store
from commzoo.envs.engine.jit import njit

type Array = np.ndarray
_BLOCK = 16  # outputs that are summed at once
_ALIGNMENT = 64  # bytes


class LinearMaps(NamedTuple):
    """z = (slots - shift) @ encoder + offset[count], and slots = (z - offset[count]) @ decoder + shift.

    The slots are flat, in local coordinates, and only those that are filled count. Every side is padded.
    """

    encoder: Array
    decoder: Array
    offset: Array  # [counts + 1, latent]; its last row holds `shift`, once for each slot

    @classmethod
    def of(cls, encoder: Array, decoder: Array, offset: Array, shift: Array, scale: Array) -> LinearMaps:
        """From the maps for standardised slots, both [capacity * width, latent]."""
        capacity = len(offset) - 1
        shift, scale = np.tile(shift, capacity), np.tile(scale, capacity)[:, None]
        rows = np.zeros((capacity + 2, max(encoder.shape)))
        rows[:-1, : offset.shape[1]], rows[-1, : len(shift)] = offset, shift
        return cls(_padded(encoder / scale), _padded((decoder * scale).T), _padded(rows, rows=False))


def _padded(matrix: Array, rows: bool = True) -> Array:
    """As float32 in whole blocks, none of which straddles two lines of the cache."""
    height, width = matrix.shape
    shape = height + -height % _BLOCK * rows, width + -width % _BLOCK
    memory = np.zeros(shape[0] * shape[1] + _ALIGNMENT, np.float32)
    start = -memory.ctypes.data % _ALIGNMENT // memory.itemsize
    padded = memory[start : start + shape[0] * shape[1]].reshape(shape)
    padded[:height, :width] = matrix
    return padded


@njit(cache=True, inline="always")
def _multiply(work: Array, inputs: int, matrix: Array, outputs: int, offset: Array, row: int) -> None:
    """work[1] = work[0] @ matrix + offset[row], for so many `inputs` and `outputs`, rounded up."""
    for k in range(0, outputs, _BLOCK):
        a = b = c = d = filled(0, _BLOCK)  # four sums, since each must wait for its last term
        for i in range(np.uint64(0), np.uint64(inputs), np.uint64(4)):
            first, second, third, fourth = i, i + np.uint64(1), i + np.uint64(2), i + np.uint64(3)
            a = multiply_add(load(matrix, (first, k), _BLOCK), work[0, first], a)
            b = multiply_add(load(matrix, (second, k), _BLOCK), work[0, second], b)
            c = multiply_add(load(matrix, (third, k), _BLOCK), work[0, third], c)
            d = multiply_add(load(matrix, (fourth, k), _BLOCK), work[0, fourth], d)
        store(work, (1, k), (a + b) + (c + d) + load(offset, (row, k), _BLOCK))


@njit(cache=True, nogil=True)
def encode(
    slots: Array, sizes: Array, encoder: Array, offset: Array, z: Array, start: int, empty_too: bool
) -> None:
    """Write the latent of each set of `slots` [sets, n, width] to its row of `z`, from column `start` on.

    The rows of empty sets are left as they are, unless `empty_too`.
    """
    width, latent, shifts = slots.shape[2], z.shape[1] - start, len(offset) - 1
    flat, work = slots.reshape(len(slots), slots.shape[1] * width), np.zeros((2, offset.shape[1]), np.float32)
    for s in range(len(sizes)):
        if not 0 <= sizes[s] < min(shifts, slots.shape[1] + 1):
            raise IndexError("a count is out of range")
        if not sizes[s] and not empty_too:
            continue
        inputs = sizes[s] * width
        for i in range(inputs):
            work[0, i] = flat[s, i] - offset[shifts, i]
        for i in range(inputs, inputs + -inputs % 4):
            work[0, i] = 0
        _multiply(work, inputs, encoder, latent, offset, sizes[s])
        for k in range(latent):
            z[s, np.uint64(start + k)] = work[1, k]


@njit(cache=True, nogil=True)
def transmit(
    slots: Array,
    sizes: Array,
    tags: Array,
    needed: Array,
    hops: int,
    encoder: Array,
    offset: Array,
    z: Array,
    sent_sizes: Array,
    sent_tags: Array,
) -> None:
    """Fill the last three with messages, of which those not `needed` are empty. An empty `needed` is all.

    `hops`, unless it is negative, stands in for a tag that does not travel.
    """
    for s in range(len(sizes)):
        sent_sizes[s] = sizes[s] if not len(needed) or needed[s] else 0
        for i in range(sent_sizes[s]):
            for t in range(TAGS):
                sent_tags[s, i, t] = tags[s, i, t]
            if hops >= 0:
                sent_tags[s, i, HOPS] = hops
    encode(slots, sent_sizes, encoder, offset, z, 0, not len(needed))


@njit(cache=True, nogil=True)
def decode(
    z: Array,
    sizes: Array,
    tags: Array,
    delay: int,
    decoder: Array,
    offset: Array,
    slots: Array,
    arrived_tags: Array,
) -> None:
    """Fill the last two, as far as `sizes` say, with what messages hold after one link and a `delay`."""
    width, latent, shifts = slots.shape[2], z.shape[1], len(offset) - 1
    flat, work = slots.reshape(len(slots), slots.shape[1] * width), np.zeros((2, offset.shape[1]), np.float32)
    for s in range(len(sizes)):
        size = sizes[s]
        if not 0 <= size < shifts:
            raise IndexError("a count is out of range")
        if not size:
            continue
        for k in range(latent):
            work[0, k] = z[s, k] - offset[np.uint64(size), k]
        _multiply(work, latent, decoder, size * width, offset, shifts)
        for k in range(size * width):
            flat[s, k] = work[1, k]
        for i in range(size):
            for t in range(TAGS):
                arrived_tags[s, i, t] = tags[s, i, t]
            arrived_tags[s, i, AGE] = min(tags[s, i, AGE] + delay, MAX_TAG)
            arrived_tags[s, i, HOPS] = min(tags[s, i, HOPS] + 1, MAX_TAG)


@njit(cache=True, nogil=True)
def distort(
    slots: Array, sizes: Array, tags: Array, source: Array, noise: Array, scale: Array, copied_tags: Array
) -> None:
    """Turn each row of `noise`, which is in units of `scale`, into a noisy copy of the set in `source`."""
    flat = slots.reshape(len(slots), slots.shape[1] * slots.shape[2])
    flat_tags = tags.reshape(len(tags), tags.shape[1] * TAGS)
    copied = copied_tags.reshape(len(source), tags.shape[1] * TAGS)
    for edge in range(len(source)):
        s = np.uint64(source[edge])
        for k in range(sizes[s] * slots.shape[2]):
            noise[edge, k] = flat[s, k] + noise[edge, k] * scale[k]
        for k in range(sizes[s] * TAGS):
            copied[edge, k] = flat_tags[s, k]
