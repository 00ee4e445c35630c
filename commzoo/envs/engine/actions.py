"""Checking actions before compiled rules, which check no bounds, may read them."""

from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from commzoo.envs import flat_actions
from commzoo.envs.engine.jit import njit
from commzoo.errors import UsageError

type Array = np.ndarray
NOT_RUNNING = "call reset() before step(), and again after each episode"
_EXACT_IN_FLOAT32 = 2**24
_WHOLE = np.dtype(np.int64)


class _Column(NamedTuple):
    """One number of an action's row."""

    low: float
    high: float
    whole: bool
    alternatives: int
    """How many flags it has in an action mask: 0 for a number of a Box."""


def _columns(part: spaces.Discrete | spaces.Box) -> list[_Column]:
    if isinstance(part, spaces.Discrete):
        return [_Column(int(part.start), int(part.start + part.n - 1), True, int(part.n))]
    whole = part.low.dtype.kind != "f"
    largest = np.inf if whole else np.finfo(part.low.dtype.name).max  # so that infinity is never an action
    bounds = np.clip([part.low.ravel(), part.high.ravel()], -largest, largest, dtype=np.float64)
    return [_Column(low, high, whole, 0) for low, high in bounds.T.tolist()]


@njit(cache=True, nogil=True)
def _convert(given: Array, limits: Array, actions: Array) -> int:
    """Copy `given` [..., k] to `actions`. Returns the first row that is outside `limits`, or -1."""
    given, actions = given.reshape(-1, len(limits)), actions.reshape(-1, len(limits))
    first_bad = len(given)
    for k in range(given.shape[1]):
        low, high, fractional = limits[k, 0], limits[k, 1], limits[k, 2] == 0
        for row in range(len(given)):  # with no branch or early exit, it runs on several rows at once
            value = np.float64(given[row, k])
            allowed = (low <= value) & (value <= high) & ((value == np.floor(value)) | fractional)
            first_bad = min(first_bad, len(given) if allowed else row)
            actions[row, k] = value
    return first_bad if first_bad < len(given) else -1


def numbers_shaped(values: Any, shape: tuple[int, ...], name: str = "actions") -> Array:
    given = _numbers(values, shape, name)
    if given.shape != shape:
        raise UsageError(f"{name} must have shape {shape}, not {given.shape}")
    return given


def _numbers(values: Any, shape: tuple[int, ...], name: str) -> Array:
    try:
        given = np.asarray(values)
    except ValueError as error:
        raise UsageError(f"{name} must have shape {shape}, but the rows differ in length") from error
    if given.dtype.kind not in "iufb":
        raise UsageError(f"{name} must be numeric, not {given.dtype.name}")
    return given


def rows_of(space: spaces.Space, action: Any, shape: tuple[int, ...], name: str) -> Array:
    """A member of `space` whose arrays all start with the axes `shape`, as flat rows [*shape, k]."""
    if space.shape is not None:
        return numbers_shaped(action, shape + space.shape, name).reshape(*shape, -1)
    if isinstance(space, spaces.Dict):
        if not hasattr(action, "keys") or action.keys() != space.spaces.keys():
            raise UsageError(f"{name} must be a dict with the keys {', '.join(map(repr, space))}")
        rows = [rows_of(part, action[key], shape, f"{key!r} in {name}") for key, part in space.items()]
    else:
        assert isinstance(space, spaces.Tuple)
        if not isinstance(action, tuple | list) or len(action) != len(space):
            raise UsageError(f"{name} must be a tuple of {len(space)} parts")
        rows = [rows_of(part, action[k], shape, f"part {k} of {name}") for k, part in enumerate(space)]
    return np.concatenate(rows, axis=-1)


class ActionCheck:
    """Turns the actions of `shape` = (worlds, agents) into checked flat rows [worlds, agents, k]."""

    def __init__(self, space: spaces.Space, shape: tuple[int, int] = (1, 1)) -> None:
        parts = list(flat_actions.parts(space))
        columns = [column for part in parts for column in _columns(part)]
        self.space, self.width, self.shape = space, len(columns), shape
        self._rows_shape, self._is_discrete = (*shape, self.width), isinstance(space, spaces.Discrete)
        self.given_shape = shape if self._is_discrete else self._rows_shape
        """How a batch takes these actions."""
        self._limits = np.array(columns, np.float64)
        low, high, whole, alternatives = self._limits.T
        self._discrete_range = range(int(low[0]), int(high[0]) + 1) if self._is_discrete else range(0)
        too_large = (whole * np.maximum(-low, high) > _EXACT_IN_FLOAT32).any()
        self.dtype = np.float64 if too_large or any(p.dtype == np.float64 for p in parts) else np.float32
        """Of the rows: float32 unless that would round an action."""
        self.idle = np.clip(0, low, high)
        """The action nearest to zero. It stands in for that of an absent agent."""
        self._choices = np.flatnonzero(alternatives)
        self.first_flags = (alternatives.cumsum() - alternatives)[self._choices].astype(np.int64)
        """Where each discrete choice starts in an action mask."""

    def __call__(self, actions: Any, present: Array | None = None, mask: Array | None = None) -> Array:
        """The actions of agents that are not `present` are ignored. The others must obey `mask`."""
        given = self.flat(actions)
        if present is not None:
            given = np.where(present[..., None], given, self.idle)
        converted = np.empty(self._rows_shape, self.dtype)
        if (row := self._first_outside(given, converted)) >= 0:
            world, agent = divmod(row, self.shape[1])
            raise self._outside(f"agent_{agent} in world {world}", given[world, agent])
        if mask is not None:
            for world, agent in np.argwhere(~self._obeys(given, mask)):
                raise self._forbidden(f"agent_{agent} in world {world}", given[world, agent])
        return converted

    def flat(self, actions: Any, name: str = "actions") -> Array:
        """[worlds, agents, k], from such rows or from arrays that keep the space's own shape."""
        given = _numbers(actions, self.given_shape, name)
        if given.shape != self.given_shape and (
            self.space.shape is None or given.shape != (*self.shape, *self.space.shape)
        ):
            raise UsageError(f"{name} must have shape {self.given_shape}, not {given.shape}")
        return given.reshape(self._rows_shape)

    def of_agent(self, agent: str, action: Any, mask: Array | None = None) -> Array:
        """One agent's action, a member of the space, as a checked row [k] of its own."""
        if (
            type(action) in (int, np.int64) and int(action) in self._discrete_range and mask is None
        ):  # the quick way
            return np.array([action])
        row = rows_of(self.space, action, (), f"the action of {agent}")
        if self._first_outside(row, np.empty(self.width, self.dtype)) >= 0:
            raise self._outside(agent, row)
        if mask is not None and not self._obeys(row, mask):
            raise self._forbidden(agent, row)
        return row.copy()

    def _first_outside(self, given: Array, converted: Array) -> int:
        given = np.ascontiguousarray(given, _WHOLE if given.dtype == _WHOLE else np.float64)
        return _convert(given, self._limits, converted)

    def _obeys(self, rows: Array, mask: Array) -> Array:
        chosen = (rows[..., self._choices] - self._limits[self._choices, 0]).astype(np.int64)
        return np.take_along_axis(mask, self.first_flags + chosen, axis=-1).all(-1)

    def _outside(self, agent: str, row: Array) -> UsageError:
        return UsageError(f"the action {row.squeeze()} of {agent} is not in {self.space}")

    def _forbidden(self, agent: str, row: Array) -> UsageError:
        action = flat_actions.from_row(self.space, row)
        return UsageError(f"the action {action} of {agent} is forbidden by its action mask")
