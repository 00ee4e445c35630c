"""Telling that an observation is an image, and shrinking one that is larger than a policy needs."""

import math
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from commzoo.envs.engine.jit import njit

type Array = np.ndarray
LONGEST_SIDE = 96  # of a large image, once it is shrunk
LARGE = 4096  # numbers. An image of no more is kept exactly as it comes
_LEAST_SIDE, _LEAST_FLOAT_SIDE = 5, 32  # the latter tells a grey image from a table of features


class Images(NamedTuple):
    """How an env's images are taken in: as [height, width, channels], with whole blocks averaged."""

    given: spaces.Box
    channels_first: bool
    block: int

    @classmethod
    def of(cls, space: spaces.Space) -> Images | None:
        """None if the observations in `space` are no images."""
        if type(space) is not spaces.Box or len(space.shape) not in (2, 3):
            return None
        shape, large = space.shape, space.low.size > LARGE
        first = len(shape) == 3 and large and shape[0] < min(shape[1:])
        height, width, *channels = (*shape[1:], shape[0]) if first else shape
        least = _LEAST_SIDE if channels or space.dtype == np.uint8 else _LEAST_FLOAT_SIDE
        if min(height, width) < max([least, *channels]):
            return None
        return cls(space, first, math.ceil(max(height, width) / LONGEST_SIDE) if large else 1)

    @property
    def large(self) -> bool:
        return self.given.low.size > LARGE

    @property
    def space(self) -> spaces.Box:
        """Of what `taken` gives."""
        low, high = self.taken(self.given.low), self.taken(self.given.high)
        return spaces.Box(low, high, dtype=np.uint8 if self.given.dtype == np.uint8 else np.float32)

    def taken(self, observation: Any) -> Array:
        """[height, width, channels]: uint8 if the env's images are, else float32."""
        image = np.asarray(observation, np.uint8 if self.given.dtype == np.uint8 else np.float32)
        image = np.atleast_3d(image.reshape(self.given.shape))
        image = image.transpose(1, 2, 0) if self.channels_first else image
        if self.block == 1:
            return image
        means = _block_means(np.ascontiguousarray(image), self.block)
        return means.round().astype(np.uint8) if image.dtype == np.uint8 else means


@njit(cache=True)
def _block_means(image: Array, block: int) -> Array:
    """The last blocks of a row or a column may be smaller."""
    height, width, channels = image.shape
    means = np.empty((-(-height // block), -(-width // block), channels), np.float32)
    lines, band = image.reshape(height, -1), np.empty(width * channels)
    for row in range(len(means)):
        chosen = lines[row * block : (row + 1) * block]
        band[:] = 0
        for line in chosen:
            for k in range(len(band)):
                band[k] += line[k]
        for column in range(means.shape[1]):
            start, stop = column * block, min((column + 1) * block, width)
            for channel in range(channels):
                total = 0.0
                for k in range(start, stop):
                    total += band[k * channels + channel]
                means[row, column, channel] = total / (len(chosen) * (stop - start))
    return means
