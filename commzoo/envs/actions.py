"""Checking actions before compiled rules, which check no bounds, may read them."""

from typing import Any

import numpy as np
from gymnasium import spaces
from numba import njit

from commzoo.errors import UsageError


@njit(cache=True)
def _convert(given: np.ndarray, bounds: np.ndarray, whole: bool, actions: np.ndarray) -> int:
    """Copy `given` [rows, k] to `actions`. Returns the first row that is not allowed, or -1."""
    for row in range(len(given)):
        for k in range(given.shape[1]):
            value = given[row, k]
            if not bounds[0, k] <= value <= bounds[1, k] or (whole and value != int(value)):
                return row
            actions[row, k] = value
    return -1


class ActionCheck:
    """Turns a user's actions for `shape` = (worlds, agents) into float32 [worlds, agents, k]."""

    def __init__(self, space: spaces.Discrete | spaces.Box, shape: tuple[int, int]) -> None:
        self.whole = isinstance(space, spaces.Discrete)
        low, high = ([0], [space.n - 1]) if isinstance(space, spaces.Discrete) else (space.low, space.high)
        self.bounds = np.array([low, high], np.float64)
        self.space, self.width = space, len(low)
        self.expected = (*shape, *(space.shape or ()))
        self.shape = (*shape, self.width)

    def __call__(self, actions: Any) -> np.ndarray:
        try:
            given = np.asarray(actions)
        except ValueError as error:
            raise UsageError(f"actions must have shape {self.expected}, but their rows differ") from error
        if given.dtype.kind not in "iuf":
            raise UsageError(f"actions must be numbers, not {given.dtype.name}")
        if given.shape != self.expected:
            raise UsageError(f"actions must have shape {self.expected}, not {given.shape}")
        if given.dtype != np.int64:
            given = given.astype(np.float64)
        converted = np.empty(self.shape, np.float32)
        row = _convert(
            given.reshape(-1, self.width), self.bounds, self.whole, converted.reshape(-1, self.width)
        )
        if row >= 0:
            world, agent = divmod(row, self.shape[1])
            raise UsageError(
                f"the action {given[world, agent]} of agent_{agent} in world {world} is not in {self.space}"
            )
        return converted
