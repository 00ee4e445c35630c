"""An agent's own frame. Messages travel in the world's, where copies of an object are equal.

A policy cannot learn from those, so readers first make each object relative to the agent.
"""

from collections.abc import Mapping

import numpy as np
import torch

from commzoo.comms.codecs import Codec
from commzoo.envs.engine.jit import njit
from commzoo.errors import UsageError

type Array = np.ndarray


@njit(cache=True, nogil=True)
def _relative(own: Array, objects: Array, mask: Array, pairs: Array) -> tuple[Array, Array]:
    moved, gaps = objects.copy(), np.zeros(mask.shape, np.float32)
    for row in range(len(own)):
        for i in range(mask.shape[1]):
            if mask[row, i]:
                for k in range(len(pairs)):
                    moved[row, i, pairs[k, 0]] -= own[row, pairs[k, 1]]
                    gaps[row, i] += moved[row, i, pairs[k, 0]] ** 2
    return moved, gaps


def in_own_frame(frame: Mapping[int, int], own: Array, objects: Array, mask: Array) -> tuple[Array, Array]:
    """`objects` [rows, n, width] relative to `own` [rows, s], and their squared distances [rows, n].

    `frame` maps an object's columns to those of `self`. Distance is over all of them.
    """
    if objects.ndim != 3 or objects.shape[:2] != mask.shape or own.ndim != 2 or len(own) != len(mask):
        raise UsageError(f"self {own.shape}, objects {objects.shape} and mask {mask.shape} do not agree")
    if any(column >= objects.shape[2] or mine >= own.shape[1] for column, mine in frame.items()):
        raise UsageError(f"the frame {dict(frame)} names a column that these observations lack")
    return _relative(own, objects, mask, np.array(list(frame.items()), np.int64).reshape(-1, 2))


def own_latents(codec: Codec, frame: Mapping[int, int], own: Array, objects: Array, mask: Array) -> Array:
    """[rows, latent]: each set encoded in its agent's frame, nearest first if the codec takes any order."""
    moved, gaps = in_own_frame(frame, own, objects, mask)
    # The codec's range lies around its shift, which may be far from 0, and it subtracts that again.
    units = codec.units()
    local = units.local(moved)
    for column in frame:
        if units.origin[column] or units.shift[column]:
            local[..., column] = moved[..., column] + units.shift[column]
    keys = torch.from_numpy(gaps) if frame and codec.any_order else None
    with torch.no_grad():
        slots, count, _ = codec.arrange(codec.clipped(torch.from_numpy(local)), torch.from_numpy(mask), keys)
        return codec.pack(slots, count).numpy()
