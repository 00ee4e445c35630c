"""Checking actions before compiled rules, which check no bounds, may read them."""

from typing import Any

import numpy as np
from gymnasium import spaces

from commzoo.envs.engine.jit import njit
from commzoo.errors import UsageError

NOT_RUNNING = "call reset() before step(), and again after each episode"


@njit(cache=True)
def _convert(given: np.ndarray, bounds: np.ndarray, whole: bool, actions: np.ndarray) -> int:
    """Copy `given` [rows, k] to `actions`. Returns the first row that is not allowed, or -1."""
    first_bad = len(given)
    for k in range(given.shape[1]):
        low, high = bounds[0, k], bounds[1, k]
        for row in range(len(given)):  # with no branch or early exit, it runs on several rows at once
            value = np.float64(given[row, k])
            allowed = (low <= value) & (value <= high) & ((value == np.floor(value)) | (not whole))
            first_bad = min(first_bad, len(given) if allowed else row)
            actions[row, k] = value
    return first_bad if first_bad < len(given) else -1


def numbers_shaped(values: Any, shape: tuple[int, ...], name: str = "actions") -> np.ndarray:
    try:
        given = np.asarray(values)
    except ValueError as error:
        raise UsageError(f"{name} must have shape {shape}, but the rows differ in length") from error
    if given.dtype.kind not in "iuf":
        raise UsageError(f"{name} must be numeric, not {given.dtype.name}")
    if given.shape != shape:
        raise UsageError(f"{name} must have shape {shape}, not {given.shape}")
    return given


class ActionCheck:
    """Turns a user's actions for `shape` = (worlds, agents) into float32 [worlds, agents, k]."""

    def __init__(self, space: spaces.Discrete | spaces.Box, shape: tuple[int, int] = (1, 1)) -> None:
        self.whole = isinstance(space, spaces.Discrete)
        low, high = ([0], [space.n - 1]) if isinstance(space, spaces.Discrete) else (space.low, space.high)
        self.bounds = np.array([low, high], np.float64)
        self.space, self.width = space, len(low)
        self.expected = (*shape, *(space.shape or ()))
        self.shape = (*shape, self.width)

    def __call__(self, actions: Any) -> np.ndarray:
        given, converted = numbers_shaped(actions, self.expected), np.empty(self.shape, np.float32)
        if (row := self._first_bad(given, converted)) >= 0:
            world, agent = divmod(row, self.shape[1])
            raise self._refusal(f"agent_{agent} in world {world}", given[world, agent])
        return converted

    def of_agent(self, agent: str, action: Any) -> np.ndarray:
        """A checked copy of one agent's action."""
        given = numbers_shaped(action, self.expected[2:], f"the action of {agent}")
        if self._first_bad(given, np.empty(self.width, np.float32)) >= 0:
            raise self._refusal(agent, given)
        return given.copy()

    def _first_bad(self, given: np.ndarray, converted: np.ndarray) -> int:
        if given.dtype != np.int64:
            given = given.astype(np.float64)
        return _convert(
            given.reshape(-1, self.width), self.bounds, self.whole, converted.reshape(-1, self.width)
        )

    def _refusal(self, agent: str, action: np.ndarray) -> UsageError:
        return UsageError(f"the action {action} of {agent} is not in {self.space}")
