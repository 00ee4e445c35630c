"""What an env says about its objects, which fusion and the readers need to know."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from gymnasium import spaces

from commzoo.envs.reading import Reading
from commzoo.envs.task import Task
from commzoo.errors import UsageError

if TYPE_CHECKING:
    from commzoo.envs.maps import MapLayout


class Sensor(NamedTuple):
    width: int
    frame: Mapping[int, int] = {}
    """Object column -> the `self` column that it is relative to, in an agent's own frame."""
    noise: Sequence[float] | float | None = None
    """Standard deviation of each column's sensing error. Default: what the scheme was trained for."""
    drift: Sequence[float] | float | None = None
    """The most that each column of one object changes in a step. Default: it is learned."""
    signed: bool = False
    """Whether each object is one agent's observation, with that agent's index as its first column."""
    task: Task | None = None
    """The task whose objects these are, which gives their bounds, and can be played to see them move."""
    declared_bounds: np.ndarray | None = None
    """The `bounds`, where there is no task."""
    reading: Reading | None = None
    """The raw reading that each object ends with, which a scheme's perception encodes."""
    code_size: int = 0
    """After perception: how many columns the code has that each object ends with."""
    image: spaces.Box | None = None
    """Where each agent observes an image, with which `self` then ends: its [height, width, channels]."""

    @classmethod
    def of(cls, task: Task) -> Sensor:
        drift = task.object_drift() if task.overrides("object_drift") else None
        sensor = cls(task.object_width, task.frame, task.object_noise(), drift, task=task)
        if task.has_camera and task.reading:
            pixels = task.reading.size
            sensor = sensor.ending_in(1, np.zeros(pixels), np.array([np.zeros(pixels), np.ones(pixels)]))
        return sensor._replace(reading=task.reading)

    def ending_in(self, dropped: int, noise: np.ndarray, bounds: np.ndarray | None) -> Sensor:
        """With new columns of this `noise` [n] and these `bounds` [2, n], in place of the last `dropped`.

        If the frame has the first dropped column, it has all the new ones.
        """
        kept, added = self.width - dropped, len(noise)
        frame = {column: own for column, own in self.frame.items() if column < kept}
        if kept in self.frame:
            frame |= {kept + k: self.frame[kept] + k for k in range(added)}
        errors = drift = declared = None
        if self.noise is not None:
            errors = [*columns("noise", self.noise, self.width)[:kept].tolist(), *noise.tolist()]
        if self.drift is not None and not (old := columns("drift", self.drift, self.width))[kept:].any():
            drift = [*old[:kept].tolist(), *[0] * added]
        if bounds is not None and self.bounds is not None:
            declared = np.concatenate([self.bounds[:, :kept], bounds], axis=1)
        return Sensor(kept + added, frame, errors, drift, self.signed, None, declared, image=self.image)

    @property
    def bounds(self) -> np.ndarray | None:
        """[2, width]: the least and greatest value of each column, where they are declared."""
        if not self.task:
            return self.declared_bounds
        bounds = np.array(self.task.object_bounds(), float)
        return bounds if bounds.shape == (2, self.width) and np.isfinite(bounds).all() else None

    @property
    def map_layout(self) -> MapLayout | None:
        """Where its objects are pieces of the agents' maps."""
        return self.task.map_layout if self.task else None

    @property
    def placed(self) -> bool:
        """Whether objects and `self` both start with a position, so that "nearest" has a meaning."""
        return not self.signed and self.frame.get(0) == 0 and self.frame.get(1) == 1

    @property
    def compared(self) -> int:
        """The `code_size`, if the frame sets each object's code against the agent's own, and else 0."""
        return self.code_size if self.width - 1 in self.frame else 0

    def centre(self, own: np.ndarray) -> np.ndarray | None:
        """Each agent's place [rows, 2], from its `self` [rows, s], if there is one."""
        return own[:, :2] if self.placed else None

    def viewpoints(self, own: np.ndarray) -> np.ndarray | None:
        """[rows, width]: each agent's own value in the columns of its frame, and NaN in the others."""
        if not self.placed:
            return None
        viewpoints = np.full((len(own), self.width), np.nan)
        viewpoints[:, list(self.frame)] = own[:, list(self.frame.values())]
        return viewpoints


def columns(name: str, values: Sequence[float] | float | np.ndarray, width: int) -> np.ndarray:
    """One number for all columns or one for each, as [width]. Infinity becomes merely huge."""
    try:
        array = np.ravel(values)
    except ValueError:  # lists of unequal length
        array = np.array([])
    if array.dtype.kind not in "iuf" or array.size not in (1, width) or not (array >= 0).all():
        raise UsageError(f"{name} must be 1 or {width} numbers, none negative, not {values!r}")
    return np.broadcast_to(np.minimum(array, 1e30), width).astype(float)
