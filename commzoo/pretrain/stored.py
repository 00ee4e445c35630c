"""Stored sets as sources: their columns' units, a part to hold out, and draws from either part."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from commzoo.errors import UsageError
from commzoo.pretrain.scenes import Source, shuffled_places

type Array = np.ndarray
_LARGEST = 1e30  # the range around such a value, and its scale, still fit in float32
_HELD_OUT = 0.1


def first_held_out(name: str, frames: Sequence[Array]) -> int:
    """Where the last tenth of a recording starts. Only frames with objects count."""
    filled = np.flatnonzero([len(frame) for frame in frames])
    if len(filled) < 2:
        raise UsageError(f"{name} needs objects in two frames or more, since the last are held out")
    return int(filled[-max(int(len(filled) * _HELD_OUT), 1)])


@dataclass(frozen=True, eq=False)
class Stored:
    """Sets of any sizes, one after another."""

    objects: Array  # [objects, width]; float64 unless float32 holds the stored type
    sizes: Array  # int64 [sets]

    @classmethod
    def of(cls, name: str, objects: Array, mask: Array) -> Stored:
        """From padded sets [sets, n, width]."""
        real = objects[mask].astype(np.float32 if np.can_cast(objects.dtype, np.float32) else np.float64)
        if not len(real):
            raise UsageError(f"{name} holds no objects")
        usable = (np.abs(real) < _LARGEST).all(1)
        if not usable.all():
            owner, place = np.argwhere(mask)[usable.argmin()]
            raise UsageError(
                f"{name}: object {place} of set {owner} holds NaN, infinity or a value past {_LARGEST:g}"
            )
        return cls(real, mask.sum(1))

    @classmethod
    def of_frames(cls, name: str, frames: Sequence[Array]) -> Stored:
        """From sets [n, width], each with its own n."""
        objects = np.concatenate(frames)
        real = cls.of(name, objects[None], np.ones((1, len(objects)), bool)).objects
        return cls(real, np.array([len(frame) for frame in frames]))

    def units(self) -> tuple[Array, Array]:
        """A shift and a scale for each column. Moving a column that varies moves only its shift."""
        shift = self.objects.mean(0, np.float64)
        low, high = self.objects.min(0).astype(float), self.objects.max(0).astype(float)
        # Rare large values must fit well inside the codec's range.
        scale = np.maximum(self.objects.std(0, np.float64), np.maximum(high - shift, shift - low) / 4)
        single = (low == low.astype(np.float32)) & (high == high.astype(np.float32))
        whole = (low == low.round()) & (high == high.round())
        step = np.spacing(np.abs(shift)) * np.where(single & ~whole, 2**29, 1)
        varies = high - low > np.maximum(4 * step, 1e-6 * np.clip(np.abs(shift), 1e-6, 1))  # past rounding
        # A column that never varied may do so later. Its size is a hint of how far, unless it is an offset.
        return shift, np.where(varies, scale, np.clip(np.abs(shift), 1, 10))

    def dealt(self, capacity: int) -> Stored:
        """With each set larger than `capacity` dealt out at random, into several that fit."""
        if self.sizes.max() <= capacity:
            return self
        owner = np.repeat(np.arange(len(self.sizes)), self.sizes)
        objects = self.objects[np.argsort(owner + np.random.default_rng(0).random(len(owner)))]
        parts = [np.diff([*range(0, size, capacity), size]) for size in self.sizes if size]
        return Stored(objects, np.concatenate(parts))

    def split(self, name: str) -> tuple[Stored, Stored]:
        """The sets to train on, and a tenth to hold out: those that end each half.

        Neighbouring frames of a recording are near copies, so sets are held out in two long runs.
        """
        if len(self.objects) < 2:
            raise UsageError(f"{name} holds one object, and one more is needed to measure the scheme on")
        sizes = self.sizes[self.sizes > 0]
        if len(sizes) == 1:
            sizes = np.array([sizes[0] // 2, sizes[0] - sizes[0] // 2])
        held, run = np.zeros(len(sizes), bool), int(len(sizes) * _HELD_OUT / 2)
        held[len(sizes) // 2 - run : len(sizes) // 2] = held[-max(run, 1) :] = True
        rows = np.repeat(held, sizes)
        return Stored(self.objects[~rows], sizes[~held]), Stored(self.objects[rows], sizes[held])

    def at_every_size(self, capacity: int) -> Source:
        """Sets of 0 to `capacity`: a stored one's objects in random order, then those of unrelated sets."""

        def draw(rng: np.random.Generator, sets: int) -> tuple[Array, Array]:
            objects, _ = self._draw(capacity, rng, sets)
            return objects, rng.integers(0, capacity + 1, sets)

        return draw

    def as_they_are(self, capacity: int) -> Source:
        """The stored sets that are not empty, each in random order."""
        filled = Stored(self.objects, self.sizes[self.sizes > 0])
        return lambda rng, sets: filled._draw(capacity, rng, sets)

    @cached_property
    def _starts(self) -> Array:
        return np.cumsum(self.sizes) - self.sizes

    def _draw(self, capacity: int, rng: np.random.Generator, sets: int) -> tuple[Array, Array]:
        chosen = rng.integers(len(self.sizes), size=sets)
        first, sizes = self._starts[chosen, None], self.sizes[chosen]
        places = shuffled_places(sizes, capacity, rng)
        unrelated = rng.integers(len(self.objects), size=places.shape)
        return self.objects[np.where(places < sizes[:, None], first + places, unrelated)], sizes
