"""A codec's signal as bytes: a scale byte, then a few bits for each number."""

import math

import numpy as np
import torch
from torch import Tensor

from commzoo.comms.arrays import as_array, to_numpy
from commzoo.comms.codecs import Codec
from commzoo.comms.codecs.base import checked_codec
from commzoo.envs.engine.jit import njit
from commzoo.errors import UsageError

type Array = np.ndarray

_MAX_BITS = 22  # float32 tells no finer levels apart
_FLOORS = 0.01, 0.03, 0.1, 0.3  # least spreads to choose from
_NEGLIGIBLE = 1e-5  # a squared error, in units of a column's scale
_CODES_AN_OCTAVE, _UNIT_CODE = 10, 64
_GAINS = (2 ** ((np.arange(256) - _UNIT_CODE) / _CODES_AN_OCTAVE)).astype(np.float32)

# The best evenly spaced levels for a unit Gaussian, by bits from 0: half their range, and the squared error.
# From five bits on the range stays put, because the scale byte fits it to each message.
_HALF_RANGE = np.array([1, 1.596, 1.991, 2.344, 2.682] + [3.0] * (_MAX_BITS - 4))
_DISTORTION = np.array([1, 0.3634, 0.1188, 0.0374, 0.0115] + [0.0035 / 4**k for k in range(_MAX_BITS - 4)])
_TRIAL_ELEMENTS = 2048  # of each count, to estimate `error`


class Quantiser:
    """Packs `codec.signal(z, count)` into `payload[count]` bytes. The count itself travels apart.

    Each bit goes to the number whose error it cuts most, judged by the codec's saved `signal_spread`, so
    every machine makes the same choice. The scale byte stretches all of a message's levels together: values
    far beyond the fitted range arrive, more coarsely. A number that gets no bits arrives as its mean.

    `bits` [capacity + 1, latent] is the allocation. `used` [capacity + 1] says how many of the allowed bytes
    are not padding. `error` [capacity + 1, width] is the RMS error that quantising adds, by count, in the
    objects' own units; it is estimated on Gaussian signals of the saved means and spreads.
    """

    def __init__(self, codec: Codec, payload: Array) -> None:
        self.payload = _checked_payload(np.asarray(payload), checked_codec(codec).capacity)
        self.device, self.latent, self.longest = codec.shift.device, codec.latent, int(self.payload.max())
        self._sizes = np.array([codec.signal_size(count) for count in range(codec.capacity + 1)])
        self._mean = to_numpy(codec.signal_mean).copy()
        spread = to_numpy(codec.signal_spread).astype(np.float64)
        self.bits = np.zeros(spread.shape, np.int64)
        for count, size in enumerate(self._sizes):
            room = 8 * max(self.payload[count] - 1, 0)
            spread[count, :size], self.bits[count, :size] = _cautious(spread[count, :size], room)
        total = self.bits.sum(1)
        self.used = np.where(total > 0, 1 + (total + 7) // 8, 0)
        self._step = (2 * _HALF_RANGE[self.bits] * spread / 2.0**self.bits).astype(np.float32)
        self._top = ((2.0**self.bits - 1) / 2).astype(np.float32)  # the outermost level, in steps
        self.error = self._estimated_error(codec)

    def pack(self, signal: Tensor | Array, count: Tensor | Array) -> Array:
        """Signals [sets, latent] -> uint8 [sets, longest], zero past each row's `used[count]`."""
        values = np.ascontiguousarray(as_array(signal), np.float32)
        counts = self._checked_counts(count, values, self.latent, "signals")
        if not np.isfinite(values).all():
            raise UsageError("a signal holds NaN or infinity")
        data = np.zeros((len(values), self.longest), np.uint8)
        _pack(values, counts, self._sizes, self._mean, self._step, self._top, self.bits, data)
        return data

    def unpack(self, data: Array, count: Tensor | Array) -> Tensor:
        """uint8 [sets, longest] -> signals, which are finite whatever the bytes are."""
        data = np.ascontiguousarray(data)
        if data.dtype != np.uint8:
            raise UsageError(f"packed signals must be uint8, not {data.dtype}")
        counts = self._checked_counts(count, data, self.longest, "packed signals")
        signal = self._mean.take(counts, axis=0)
        _unpack(data, counts, self._sizes, self._step, self._top, self.bits, signal)
        return torch.from_numpy(signal).to(self.device)

    def _checked_counts(self, count: Tensor | Array, rows: Array, columns: int, name: str) -> Array:
        """The kernels check no index, so these checks guard memory."""
        counts, capacity = as_array(count), len(self.payload) - 1
        if counts.ndim != 1 or rows.shape != (len(counts), columns):
            raise UsageError(f"{name} must have shape {[counts.size, columns]}, not {list(rows.shape)}")
        if counts.size and (counts.dtype.kind not in "iu" or counts.astype(np.uint64).max() > capacity):
            raise UsageError(f"counts must be whole numbers from 0 to {capacity}")
        return np.ascontiguousarray(counts, np.int64)

    @torch.no_grad()
    def _estimated_error(self, codec: Codec) -> Array:
        rng, error = np.random.default_rng(0), np.zeros((codec.capacity + 1, codec.width))
        for n in range(1, codec.capacity + 1):
            count = torch.full(
                (max(_TRIAL_ELEMENTS // max(n, codec.capacity // 4), 8),), n, device=self.device
            )
            noise = torch.from_numpy(rng.standard_normal((len(count), self.latent), np.float32))
            sent = codec.signal_mean[n] + codec.signal_spread[n] * noise.to(self.device)
            exact, coarse = (
                codec.unpack(codec.from_signal(signal, count), count).slots[:, :n]
                for signal in (sent, self.unpack(self.pack(sent, count), count))
            )
            error[n] = to_numpy((coarse - exact).square().mean((0, 1)).sqrt())
        return error


def allocate(spread: Array, bits: int) -> Array:
    """Share out `bits` among numbers of standard deviation `spread`, for the least squared error.

    It takes only products and a stable sort, which give the same result on any machine.
    """
    gains = (_DISTORTION[:-1] - _DISTORTION[1:])[:, None] * (spread * spread)
    chosen = np.argsort(-gains, axis=None, kind="stable")[:bits]
    return np.bincount(chosen % max(len(spread), 1), minlength=len(spread))


def _cautious(spread: Array, bits: int) -> tuple[Array, Array]:
    """`spread` with the highest floor that costs almost nothing, and the allocation for it.

    A number that hardly varied in pretraining may move later. With too fine a step it would stretch the
    scale of its whole message and blur the rest, so a budget with bits to spare spends them on that risk.
    """
    allowed = math.inf
    for floor in _FLOORS:
        raised = np.maximum(spread, floor)
        shares = allocate(raised, bits)
        error = math.fsum((raised * raised * _DISTORTION[shares]).tolist())  # exact, so the same everywhere
        if error > allowed:
            break
        chosen, allowed = (raised, shares), min(allowed, 1.05 * error + _NEGLIGIBLE * len(spread))
    return chosen


def least_payload(counts: Array) -> Array:
    """The scale byte, and one bit for each object."""
    return np.where(counts > 0, 1 + (counts + 7) // 8, 0)


def _checked_payload(payload: Array, capacity: int) -> Array:
    if payload.shape != (capacity + 1,) or payload.dtype.kind not in "iu":
        raise UsageError(f"the payload must be {capacity + 1} whole numbers, one for each count")
    least = least_payload(np.arange(capacity + 1))
    if (payload < least).any():
        count = np.argmax(least - payload)
        raise UsageError(
            f"the byte budget is too small: a set of {count} needs {least[count] - payload[count]} more "
            "bytes to get even one bit for each object"
        )
    return payload.astype(np.int64)


@njit(cache=True, inline="always")
def _level(steps: float, top: float) -> float:
    """The nearest of the levels -top, 1 - top, ..., top."""
    return min(max(np.floor(steps) + np.float32(0.5), -top), top)


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _cost(steps: Array, step: Array, top: Array, size: int, code: int) -> np.float32:
    gain, total = _GAINS[code], np.float32(0)
    inverse = np.float32(1) / gain
    for k in range(size):
        miss = (_level(steps[k] * inverse, top[k]) * gain - steps[k]) * step[k]
        total += miss * miss
    return total


@njit(cache=True, nogil=True, error_model="numpy")
def _best_code(steps: Array, step: Array, top: Array, size: int) -> int:
    """Search down from the least gain that clips nothing, since at few bits it pays to clip."""
    reach = _GAINS[0]
    for k in range(size):
        reach = max(reach, abs(steps[k]) / max(top[k], np.float32(0.5)))
    # The allowance lets a signal that was quantised before find its old code, and so lose no more.
    widest = max(int(np.ceil(_CODES_AN_OCTAVE * np.log2(min(reach, _GAINS[-1])) - 0.01)) + _UNIT_CODE, 0)
    best, least = widest, _cost(steps, step, top, size, widest)
    for stride in (8, 4, 2, 1):
        for move in (-stride, stride):
            start = best
            while 0 <= best + move <= widest:
                cost = _cost(steps, step, top, size, best + move)
                if not cost < least:
                    break
                best, least = best + move, cost
            if best != start:
                break
    return best


@njit(cache=True, nogil=True, error_model="numpy")
def _pack(
    signal: Array, count: Array, sizes: Array, mean: Array, step: Array, top: Array, bits: Array, data: Array
) -> None:
    steps, levels = np.empty(signal.shape[1], np.float32), np.empty(signal.shape[1], np.int32)
    for row in range(len(signal)):
        n = count[row]
        size = sizes[n]
        if size == 0:
            continue
        for k in range(size):
            steps[k] = (signal[row, k] - mean[n, k]) / step[n, k] if bits[n, k] else np.float32(0)
        data[row, 0] = code = _best_code(steps, step[n], top[n], size)
        for k in range(size):
            levels[k] = np.int32(_level(steps[k] / _GAINS[code], top[n, k]) + top[n, k])
        place, pending, held = 1, np.int64(0), 0
        for k in range(size):
            pending |= np.int64(levels[k]) << held
            held += bits[n, k]
            while held >= 8:
                data[row, place] = pending & 255
                place, pending, held = place + 1, pending >> 8, held - 8
        if held:
            data[row, place] = pending


@njit(cache=True, nogil=True)
def _unpack(
    data: Array, count: Array, sizes: Array, step: Array, top: Array, bits: Array, signal: Array
) -> None:
    """Add each number's level to `signal`, which arrives holding the means."""
    for row in range(len(data)):
        n = count[row]
        if sizes[n] == 0:
            continue
        gain, place, pending, held = _GAINS[data[row, 0]], 1, np.int64(0), 0
        for k in range(sizes[n]):
            wanted = bits[n, k]
            while held < wanted:
                pending |= np.int64(data[row, place]) << held
                place, held = place + 1, held + 8
            signal[row, k] += (np.float32(pending & ((1 << wanted) - 1)) - top[n, k]) * step[n, k] * gain
            pending, held = pending >> wanted, held - wanted
