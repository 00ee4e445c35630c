"""What an env says about its objects, which fusion and the readers need to know."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from commzoo.envs.task import Task
from commzoo.errors import UsageError


class Sensor(NamedTuple):
    width: int
    frame: Mapping[int, int] = {}
    """Object column -> the `self` column that it is relative to, in an agent's own frame."""
    noise: Sequence[float] | float | None = None
    """Standard deviation of each column's sensing error. Default: what the scheme was trained for."""
    drift: Sequence[float] | float | None = None
    """The most that each column of one object changes in a step. Memory and delay need it."""
    signed: bool = False
    """Whether each object is one agent's observation, with that agent's index as its first column."""

    @classmethod
    def of(cls, task: Task) -> Sensor:
        return cls(task.object_width, task.frame, task.object_noise(), task.object_drift())

    @property
    def placed(self) -> bool:
        """Whether objects and `self` both start with a position, so that "nearest" has a meaning."""
        return not self.signed and self.frame.get(0) == 0 and self.frame.get(1) == 1

    def centre(self, own: np.ndarray) -> np.ndarray | None:
        """Each agent's place [rows, 2], from its `self` [rows, s], if there is one."""
        return own[:, :2] if self.placed else None


def columns(name: str, values: Sequence[float] | float, width: int) -> np.ndarray:
    """One number for all columns or one for each, as [width]. Infinity becomes merely huge."""
    array = np.ravel(values)
    if array.dtype.kind not in "iuf" or array.size not in (1, width) or not (array >= 0).all():
        raise UsageError(f"{name} must be 1 or {width} numbers, none negative, not {values!r}")
    return np.broadcast_to(np.minimum(array, 1e30), width).astype(float)
