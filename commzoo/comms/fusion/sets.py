"""What agents know: a set of objects each, with the tags that travel beside every object."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from commzoo.comms.arrays import beside, to_numpy
from commzoo.envs.engine.jit import njit

type Array = np.ndarray

AGE, HOPS, SENSORS, SENDER = range(TAGS := 4)
"""An object's tags: steps since it was sensed, links crossed, the bit set of the sensors behind it, and,
where it is an agent's whole observation, that agent."""
MAX_TAG = 255  # age and hops each travel as one byte
SENSOR_BITS = 16  # agent i sets bit i mod 16; a shared bit can only prevent an average, never repeat one


class Sets(NamedTuple):
    """One set for each row, filled from the front and zero behind."""

    objects: Tensor  # float32 [rows, n, width]
    sizes: Array  # int64 [rows]
    tags: Array  # uint16 [rows, n, TAGS]

    @classmethod
    def untagged(cls, objects: Tensor, sizes: Array) -> Sets:
        return cls(objects, sizes, np.zeros((*objects.shape[:2], TAGS), np.uint16))

    @classmethod
    def empty(cls, rows: int, capacity: int, width: int) -> Sets:
        return cls.untagged(torch.zeros(rows, capacity, width), np.zeros(rows, np.int64))

    @property
    def mask(self) -> Array:
        return np.arange(self.objects.shape[1]) < self.sizes[:, None]

    def take(self, rows: Array) -> Sets:
        return Sets(self.objects[rows], self.sizes[rows], self.tags[rows])

    def replaced(self, rows: Array, others: Sets) -> Sets:
        """A copy in which `rows` are `others`."""
        result = Sets(self.objects.clone(), self.sizes.copy(), self.tags.copy())
        result.objects[rows], result.sizes[rows], result.tags[rows] = others
        return result

    def where(self, keep: Array) -> Sets:
        """Only the objects that `keep` [rows, n] marks, whatever `sizes` says, moved to the front."""
        objects, sizes, tags = _compact(to_numpy(self.objects), self.tags, np.ascontiguousarray(keep, bool))
        return Sets(beside(self.objects, objects), sizes, tags)


@njit(cache=True, nogil=True)
def _compact(objects: Array, tags: Array, keep: Array) -> tuple[Array, Array, Array]:
    kept, kept_tags, sizes = np.zeros_like(objects), np.zeros_like(tags), np.zeros(len(keep), np.int64)
    for row in range(len(keep)):
        size = 0
        for i in range(keep.shape[1]):
            if keep[row, i]:
                for c in range(objects.shape[2]):
                    kept[row, size, c] = objects[row, i, c]
                for t in range(TAGS):
                    kept_tags[row, size, t] = tags[row, i, t]
                size += 1
        sizes[row] = size
    return kept, sizes, kept_tags


@njit(cache=True, nogil=True)
def raised(tags: Array, column: int, amount: int) -> Array:
    """A copy of `tags` with `amount` added to one column, up to the most that a byte holds."""
    result = tags.copy()
    flat = result.reshape(-1, TAGS)
    for i in range(len(flat)):
        flat[i, column] = min(flat[i, column] + amount, MAX_TAG)
    return result
