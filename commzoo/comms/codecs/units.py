"""Where a codec's columns lie and how far they spread, and its float32 coordinates for them.

Near 5,787,000, as on a map, float32 moves in steps of 0.5. So a column whose `shift` is far from zero is
measured from that shift, which is subtracted in float64. These are the local coordinates, in which all
slots and `Sets` are. In any other column they are the user's own.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from commzoo.comms.arrays import to_numpy
from commzoo.errors import UsageError

type Array = np.ndarray
LIMIT = 100.0  # how far from a column's `shift` a value may lie, in units of its `scale`
_FAR = 1024  # scales from zero; up to there, float32 rounds by a thirtieth of a filter's radius at most


class Units(NamedTuple):
    origin: Array  # float64 [width]: the user's value that is 0 in local coordinates
    far: bool  # whether any of `origin` is not zero
    shift: Array  # float32 [width], local
    scale: Array  # float32 [width]
    bounds: Array  # float32 [2, width], local

    @classmethod
    def of(cls, shift: Tensor, scale: Tensor, width: int) -> Units:
        """Users set these two, often to a mean and a deviation of their data."""
        centre, spread = to_numpy(shift.double()), to_numpy(scale.float())
        for name, values in ("shift", centre), ("scale", spread):
            if values.shape != (width,) or not np.isfinite(values).all():
                raise UsageError(f"a codec's {name} must be {width} finite numbers, one for each column")
        if spread.min() <= 0:
            raise UsageError(
                f"a codec's scale must be positive, but is {spread.min():g} in column {spread.argmin()}; "
                "use 1 for a column that never varies"
            )
        origin = np.where(np.abs(centre) > _FAR * spread, centre, 0.0)
        local = (centre - origin).astype(np.float32)
        bounds = np.array([local - LIMIT * spread, local + LIMIT * spread])
        return cls(origin, bool(origin.any()), local, spread, bounds)

    @classmethod
    def plain(cls, width: int) -> Units:
        """Those of a new codec: a shift of 0 and a scale of 1."""
        return cls.of(torch.zeros(width), torch.ones(width), width)

    @property
    def dtype(self) -> type[np.floating]:
        """The least type that holds the user's own coordinates."""
        return np.float64 if self.far else np.float32

    def local(self, values: Array) -> Array:
        """The user's objects, or only their first columns, as float32 in local coordinates."""
        moved = values - self.origin[: values.shape[-1]] if self.far else values
        return np.ascontiguousarray(moved, np.float32)

    def restored(self, objects: Array, mask: Array) -> Array:
        """A copy of local `objects` [..., width] in the user's coordinates. Padding stays zero."""
        return objects + self.origin * mask[..., None] if self.far else objects.copy()
