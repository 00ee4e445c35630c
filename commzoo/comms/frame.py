"""An agent's own frame. Messages travel in the world's, where copies of an object are equal.

A policy cannot learn from those, so readers first make each object relative to the agent.
"""

from collections.abc import Mapping
from functools import cache

import numpy as np
import torch

from commzoo.comms.codecs import Codec
from commzoo.comms.kernels.linear import encode
from commzoo.comms.kernels.ranking import rank
from commzoo.envs.engine.jit import njit
from commzoo.errors import UsageError

type Array = np.ndarray


@njit(inline="always")
def _move(own: Array, pairs: Array, moved: Array) -> np.float32:
    """Make one object relative to `own`. Returns its squared distance."""
    gap = np.float32(0)
    for k in range(len(pairs)):
        moved[pairs[k, 0]] -= own[pairs[k, 1]]
        gap += np.float32(moved[pairs[k, 0]] ** 2)
    return gap


@njit(cache=True, nogil=True)
def _relative(own: Array, objects: Array, mask: Array, pairs: Array) -> tuple[Array, Array]:
    moved, gaps = objects.copy(), np.zeros(mask.shape, np.float32)
    for row in range(len(own)):
        for i in range(mask.shape[1]):
            if mask[row, i]:
                gaps[row, i] = _move(own[row], pairs, moved[row, i])
    return moved, gaps


@njit(cache=True, nogil=True, error_model="numpy")
def _features(
    own: Array,
    objects: Array,
    mask: Array,
    pairs: Array,
    age: Array,
    shift: Array,
    scale: Array,
    length: float,
    compared: int,
) -> Array:
    width, shift = objects.shape[2], shift.copy()
    shift[pairs[:, 0]] = 0
    features = np.zeros((*mask.shape, width + 2 + (compared > 0)), np.float32)
    moved, spread = np.empty(width, objects.dtype), np.square(scale[width - compared :]).sum()
    for row in range(len(own)):
        for i in range(mask.shape[1]):
            if mask[row, i]:
                for c in range(width):
                    moved[c] = objects[row, i, c]
                gap = _move(own[row], pairs, moved)
                for c in range(width):
                    features[row, i, c] = (moved[c] - shift[c]) / scale[c]
                if compared:
                    unlike = np.float32(0)
                    for c in range(width - compared, width):
                        unlike += np.float32(moved[c] ** 2)
                    features[row, i, width + 2] = np.exp(-2 * unlike / spread)
                    gap = max(gap - unlike, np.float32(0))
                features[row, i, width] = 1 / (1 + 4 * np.sqrt(gap) / length)
                if age[row, i]:
                    features[row, i, width + 1] = np.log1p(age[row, i])
    return features


@cache
def _as_array(pairs: tuple[tuple[int, int], ...]) -> Array:
    return np.array(pairs, np.int64).reshape(-1, 2)


def _pairs(frame: Mapping[int, int], own: Array, objects: Array, mask: Array) -> Array:
    """The `frame` as an array, once it is sure to fit, for kernels check no index."""
    if objects.ndim != 3 or objects.shape[:2] != mask.shape or own.ndim != 2 or len(own) != len(mask):
        raise UsageError(f"self {own.shape}, objects {objects.shape} and mask {mask.shape} do not agree")
    if frame and (max(frame) >= objects.shape[2] or max(frame.values()) >= own.shape[1]):
        raise UsageError(f"the frame {dict(frame)} names a column that these observations lack")
    return _as_array(tuple(frame.items()))


def in_own_frame(frame: Mapping[int, int], own: Array, objects: Array, mask: Array) -> tuple[Array, Array]:
    """`objects` [rows, n, width] relative to `own` [rows, s], and their squared distances [rows, n].

    `frame` maps an object's columns to those of `self`. Distance is over all of them.
    """
    return _relative(own, objects, mask, _pairs(frame, own, objects, mask))


def own_features(
    codec: Codec, frame: Mapping[int, int], obs: Mapping[str, Array], length: float, compared: int = 0
) -> Array:
    """[rows, n, width + 2]: each object in its agent's frame and the codec's units, its nearness and its age.

    Nearness is 1 / (1 + 4 distance / `length`), and age is log(1 + steps). Empty slots hold 0.
    If the last `compared` columns are a code that the frame compares with the agent's own, they are no part
    of the distance, and give one more column: likeness, 1 for equal codes and 0.02 for typical others.
    """
    own, objects, mask = obs["self"], obs["objects"], obs["mask"]
    pairs = _pairs(frame, own, objects, mask)
    age = obs["age"] if "age" in obs else np.zeros(mask.shape, np.float32)
    if objects.shape[2] != codec.width or age.shape != mask.shape:
        raise UsageError(f"objects {objects.shape} need {codec.width} columns, and an age {age.shape} each")
    return _features(
        own, objects, mask, pairs, age, codec.shift.numpy(), codec.scale.numpy(), length, compared
    )


@njit(cache=True, nogil=True)
def _linear_latents(
    own: Array,
    objects: Array,
    mask: Array,
    pairs: Array,
    ranges: Array,
    encoder: Array,
    offset: Array,
    out: Array,
) -> bool:
    """Put `OwnLatents` into the last columns of `out`, and `own` before them. False if a set is refused.

    `ranges` [3, width] holds each column's bounds, then its shift.
    """
    rows, n, width = objects.shape
    moved, gaps = _relative(own, objects, mask, pairs)
    for row in range(rows):
        size = 0
        for i in range(n):
            if mask[row, i]:
                size += 1
                for k in range(len(pairs)):
                    moved[row, i, pairs[k, 0]] += ranges[2, pairs[k, 0]]
                for c in range(width):
                    if np.isnan(moved[row, i, c]):
                        return False
                    moved[row, i, c] = min(max(moved[row, i, c], ranges[0, c]), ranges[1, c])
        if size > len(offset) - 2:
            return False
        for c in range(own.shape[1]):
            out[row, c] = own[row, c]
    slots, index, count = np.empty_like(moved), np.empty((rows, n), np.int64), np.empty(rows, np.int64)
    rank(moved, mask, gaps, slots, index, count)
    encode(slots, count, encoder, offset, out, own.shape[1], True)
    return True


class OwnLatents:
    """Encodes each set in its agent's frame, nearest first if the codec takes any order.

    A frozen codec's weights are read when this is made.
    """

    def __init__(self, codec: Codec, frame: Mapping[int, int]) -> None:
        self.codec, self.frame, units = codec, frame, codec.units()
        self._maps = codec.linear_maps() if frame and not units.far else None
        self._ranges = np.vstack([units.bounds, units.shift])

    def __call__(self, own: Array, objects: Array, mask: Array) -> Array:
        """float32 [rows, s + latent]: `own`, then the latent."""
        codec, frame = self.codec, self.frame
        if self._maps and objects.dtype == np.float32 and objects.shape[-1] == codec.width:
            pairs = _pairs(frame, own, objects, mask)
            out = np.empty((len(own), own.shape[1] + codec.latent), np.float32)
            maps = self._maps.encoder, self._maps.offset
            if _linear_latents(own, objects, mask, pairs, self._ranges, *maps, out):
                return out
        moved, gaps = in_own_frame(frame, own, objects, mask)
        # The codec's range lies around its shift, which may be far from 0, and it subtracts that again.
        units = codec.units()
        local = units.local(moved)
        for column in frame:
            if units.origin[column] or units.shift[column]:
                local[..., column] = moved[..., column] + units.shift[column]
        keys = torch.from_numpy(gaps) if frame and codec.any_order else None
        with torch.no_grad():
            slots, count, _ = codec.arrange(
                codec.clipped(torch.from_numpy(local)), torch.from_numpy(mask), keys
            )
            return np.concatenate([own, codec.pack(slots, count).numpy()], axis=1, dtype=np.float32)


def own_latents(codec: Codec, frame: Mapping[int, int], own: Array, objects: Array, mask: Array) -> Array:
    """[rows, latent]: `OwnLatents` alone, by the codec's weights as they are now."""
    return OwnLatents(codec, frame)(own, objects, mask)[:, own.shape[1] :]
