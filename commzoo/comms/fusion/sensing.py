"""When an object that is not sensed must be gone: where an agent would sense it, and where objects leave."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from commzoo.comms.fusion.sets import AGE, ERROR, ERRORS, Sets
from commzoo.comms.kernels.following import DOUBT
from commzoo.envs.engine.jit import njit
from commzoo.errors import UsageError

type Array = np.ndarray
ALIKE = 0.2  # of a column's scale: an object this near to the agent's own value counts as like it
_SURE = 0.8  # below this chance, a miss is as likely to be a wall's doing, and to last
_UNLUCKY = 0.05  # an object is dropped once so many misses in a row are rarer than this


class Sensing(NamedTuple):
    """The chance that an agent senses an object, by distance."""

    reach: float
    chance: Array
    """[2, rings], evenly out to `reach`. The second row is for objects that are like the agent in all
    columns of its frame beyond the position, such as Forage's food of its own kind."""

    @classmethod
    def of(cls, record: Mapping[str, Any]) -> Sensing:
        reach, chance = np.array(record.get("reach"), float), np.array(record.get("chance"), float)
        if chance.ndim != 2 or len(chance) != 2 or not chance.size or reach.ndim or not reach > 0:
            raise UsageError("a scheme's sensing needs a reach and two rows of chances")
        return cls(float(reach), chance)

    def as_record(self) -> dict[str, Any]:
        return {"reach": self.reach, "chance": self.chance.round(3).tolist()}

    def missing(self, sets: Sets, now: Array, viewpoints: Array, spreads: Array, forecast: Array) -> Array:
        """bool [rows, n]: the objects, predicted to be at `now`, that their agents should have sensed.

        `viewpoints` [rows, steps, width] are as in `Sensor`: this step's, and then earlier ones, which
        show that an old copy is of something that has gone since. `spreads` [3, width] holds each column's
        scale, noise and unit.
        """
        doubt = forecast[0, :, DOUBT, :2].max(1) if len(forecast) else np.zeros(1, np.float32)
        return _missing(sets.objects, now, sets.sizes, sets.tags, viewpoints, spreads, doubt, *self)


class Exits(NamedTuple):
    """A map of the first two columns, on which objects were seen to leave a recorded scene."""

    corner: Array  # [2], in local coordinates
    cell: Array  # [2]
    leaving: Array  # bool [cells along the first column, along the second]

    @classmethod
    def of(cls, record: Mapping[str, Any]) -> Exits:
        corner, cell = (np.array(record.get(name), float) for name in ("corner", "cell"))
        leaving = np.array([[mark == "#" for mark in line] for line in record.get("leaving", [])])
        if corner.shape != (2,) or cell.shape != (2,) or not (cell > 0).all() or leaving.ndim != 2:
            raise UsageError("a scheme's exits need a corner, a cell and a map")
        return cls(corner, cell, leaving)

    def as_record(self) -> dict[str, Any]:
        lines = ["".join("#" if mark else "." for mark in line) for line in self.leaving]
        return {"corner": self.corner.tolist(), "cell": self.cell.tolist(), "leaving": lines}

    def left(self, sets: Sets, now: Array) -> Array:
        """bool [rows, n]: the objects that nobody has just sensed, and that `now` puts at an exit."""
        cells = np.floor((now[..., :2] - self.corner) / self.cell)
        inside = ((cells >= 0) & (cells < self.leaving.shape)).all(-1)
        x, y = np.moveaxis(np.where(inside[..., None], cells, 0).astype(int), -1, 0)
        return inside & self.leaving[x, y] & (sets.tags[..., AGE] > 0)


@njit(cache=True, inline="always")
def kind_of(values: Array, viewpoint: Array, scale: Array) -> int:
    """The row of `Sensing.chance` for this object and agent."""
    for c in range(2, len(scale)):
        if abs(values[c] - viewpoint[c]) > ALIKE * scale[c]:  # never so for NaN, a column outside the frame
            return 0
    return 1


@njit(cache=True, nogil=True)
def _missing(
    sighted: Array,
    now: Array,
    sizes: Array,
    tags: Array,
    views: Array,
    spreads: Array,
    doubt: Array,
    reach: float,
    chance: Array,
) -> Array:
    missing, rings = np.zeros(now.shape[:2], np.bool_), chance.shape[1]
    scale, noise, unit = spreads[0], spreads[1, :2].max(), spreads[2, :2].max()
    sure = np.zeros(2)  # for each kind, the distance beyond which no miss counts
    for kind, ring in np.ndindex(chance.shape):
        sure[kind] = reach * (ring + 1) / rings if chance[kind, ring] >= _SURE else sure[kind]
    for row in range(len(sizes)):
        for i in range(sizes[row]):
            age = tags[row, i, AGE]
            if not age:
                continue
            x, y, kind = now[row, i, 0], now[row, i, 1], kind_of(now[row, i], views[row, 0], scale)
            margin = (
                np.sqrt(doubt[min(age, len(doubt) - 1)] + 4 * noise**2) + ERRORS[tags[row, i, ERROR]] * unit
            )
            for before in range(min(age, views.shape[1])):
                if before == 1:  # it was then somewhere on its way
                    margin += np.sqrt((x - sighted[row, i, 0]) ** 2 + (y - sighted[row, i, 1]) ** 2)
                squared = (x - views[row, before, 0]) ** 2 + (y - views[row, before, 1]) ** 2
                if not (margin < sure[kind] and squared < (sure[kind] - margin) ** 2):
                    continue
                distance, least = np.sqrt(squared), 1.0
                inner = int(max(distance - margin, 0) / reach * rings)
                for ring in range(inner, min(int((distance + margin) / reach * rings), rings - 1) + 1):
                    least = min(least, chance[kind, ring])
                if least >= _SURE and (1 - least) ** (1 if before else age) < _UNLUCKY:
                    missing[row, i] = True
                    break
    return missing
