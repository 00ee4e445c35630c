"""What agents know: a set of objects each, with the tags that travel beside every object."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from commzoo.comms.arrays import on_device, to_numpy
from commzoo.envs.engine.jit import njit

type Array = np.ndarray

AGE, HOPS, SENSORS, SENDER, ERROR = range(TAGS := 5)
"""An object's tags: steps since it was sensed; links crossed; the bit set of the sensors behind it; where
it is an agent's whole observation, that agent; and how far coding has moved it, as an index of `ERRORS`."""
MAX_TAG = 255  # age and hops each travel as one byte
SENSOR_BITS = 16  # agent i sets bit i mod 16; a shared bit can only prevent an average, never repeat one
CODES_AN_OCTAVE, UNIT_ERROR = 4, 80  # the latter is the code of an error of 1
ERRORS = np.r_[0, 2 ** ((np.arange(1, MAX_TAG + 1) - UNIT_ERROR) / CODES_AN_OCTAVE)].astype(np.float32)
"""Bounds on the Euclidean distance from a copy to what was sensed, each column in its coder's `unit`."""


class Sets(NamedTuple):
    """One set for each row, filled from the front and zero behind, in a codec's local coordinates.

    An object's values are those of its last sighting. Where objects move, `velocities` holds what the agent
    has worked out of each one's velocity; that never travels. Only while gradients must pass through
    the round does `tracked` hold the objects once more, as the tensor that autograd follows.
    """

    objects: Array  # float32 [rows, n, width]
    sizes: Array  # int64 [rows]
    tags: Array  # uint16 [rows, n, TAGS]
    tracked: Tensor | None = None
    velocities: Array | None = None  # float32 [rows, n, width + 2]: see `kernels.following`

    @classmethod
    def untagged(cls, objects: Array, sizes: Array) -> Sets:
        return cls(objects, sizes, np.zeros((*objects.shape[:2], TAGS), np.uint16))

    @classmethod
    def empty(cls, rows: int, capacity: int, width: int) -> Sets:
        objects, tags = (
            np.zeros((rows, capacity, width), np.float32),
            np.zeros((rows, capacity, TAGS), np.uint16),
        )
        return cls(objects, np.zeros(rows, np.int64), tags)

    @classmethod
    def of_tensor(cls, objects: Tensor, sizes: Array, tags: Array) -> Sets:
        return cls(to_numpy(objects), sizes, tags, objects if objects.requires_grad else None)

    def tensor(self, device: torch.device) -> Tensor:
        """The objects for a codec on `device`, with their gradient if they have one."""
        return on_device(self.objects, device) if self.tracked is None else self.tracked

    @property
    def mask(self) -> Array:
        """bool [rows, n]: which slots hold an object."""
        return _filled(self.sizes, self.objects.shape[1])

    def take(self, rows: Array) -> Sets:
        """A copy of these `rows`, without gradients."""
        velocities = None if self.velocities is None else self.velocities[rows]
        return Sets(self.objects[rows], self.sizes[rows], self.tags[rows], None, velocities)

    def replaced(self, rows: Array, others: Sets) -> Sets:
        """A copy in which `rows` are `others`, without gradients."""
        objects, sizes, tags = self.objects.copy(), self.sizes.copy(), self.tags.copy()
        objects[rows], sizes[rows], tags[rows] = others.objects, others.sizes, others.tags
        velocities = None
        if self.velocities is not None or others.velocities is not None:
            blank = np.zeros((*objects.shape[:2], objects.shape[2] + 2), np.float32)
            velocities = blank if self.velocities is None else self.velocities.copy()
            velocities[rows] = 0 if others.velocities is None else others.velocities
        return Sets(objects, sizes, tags, None, velocities)

    def where(self, keep: Array) -> Sets:
        """A copy, without gradients, of the slots that `keep` [rows, n] marks, whatever `sizes` says."""
        objects, keep = np.ascontiguousarray(self.objects), np.ascontiguousarray(keep, bool)
        velocities = None if self.velocities is None else _compact(self.velocities, self.tags, keep)[0]
        objects, sizes, tags = _compact(objects, self.tags, keep)
        return Sets(objects, sizes, tags, None, velocities)

    def older(self, steps: int) -> Sets:
        return self._replace(tags=raised(self.tags, AGE, steps))


@njit(cache=True, nogil=True)
def _filled(sizes: Array, slots: int) -> Array:
    mask = np.empty((len(sizes), slots), np.bool_)
    for row in range(len(sizes)):
        for i in range(slots):
            mask[row, i] = i < sizes[row]
    return mask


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
def gather_sensed(
    sensed: Array,
    mask: Array,
    identities: Array,
    noisy: bool,
    signed: bool,
    bounds: Array,
    objects: Array,
    sizes: Array,
    tags: Array,
) -> bool:
    """Fill the last three, which are empty sets with room, and say whether all values lie in `bounds`."""
    inside = True
    for row in range(len(mask)):
        size = np.uint64(0)
        for i in range(mask.shape[1]):
            if mask[row, i]:
                for c in range(objects.shape[2]):
                    objects[row, size, c] = value = sensed[row, i, c]
                    inside &= (bounds[0, c] <= value) & (value <= bounds[1, c])
                tags[row, size, SENSORS] = 1 << identities[row] % SENSOR_BITS if noisy else 0
                tags[row, size, SENDER] = identities[row] if signed else 0
                size += np.uint64(1)
        sizes[row] = size
    return inside


@njit(cache=True, nogil=True)
def sign(objects: Array, sizes: Array, tags: Array) -> None:
    """Write each whole observation's exact `SENDER` over its first column."""
    for row in range(len(sizes)):
        for i in range(sizes[row]):
            objects[row, i, 0] = tags[row, i, SENDER]


@njit(cache=True, nogil=True)
def raised(tags: Array, column: int, amount: int) -> Array:
    """A copy of `tags` with `amount` added to one column, up to the most that a byte holds."""
    result = tags.copy()
    flat = result.reshape(-1, TAGS)
    for i in range(len(flat)):
        flat[i, column] = min(flat[i, column] + amount, MAX_TAG)
    return result


@njit(cache=True, nogil=True)
def error_code(error: float) -> int:
    """The first entry of `ERRORS` that is not below `error`, but for rounding."""
    if not error > 0:
        return 0
    return int(min(max(np.ceil(CODES_AN_OCTAVE * np.log2(error) - 1e-3) + UNIT_ERROR, 1), MAX_TAG))


@njit(cache=True, nogil=True)
def holds_old(sizes: Array, tags: Array) -> bool:
    """Whether the first set has an object from before this step."""
    return bool(tags[0, : sizes[0], AGE].any())
