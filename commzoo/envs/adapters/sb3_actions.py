"""Any action space as one that Stable-Baselines3's algorithms take."""

from typing import Any

import numpy as np
from gymnasium import spaces

from commzoo.envs import flat_actions
from commzoo.envs.engine.actions import numbers_shaped

type Array = np.ndarray
_REACH = 1e4  # of a Box past a missing bound, since the algorithms refuse infinity


def is_taken_as_it_is(space: spaces.Space) -> bool:
    """Whether SB3's algorithms take `space` with no help."""
    match space:
        case spaces.Discrete():
            return bool(space.start == 0)
        case spaces.MultiDiscrete():
            return space.nvec.ndim == 1 and not space.start.any()
        case spaces.MultiBinary():
            return len(space.shape) == 1
        case spaces.Box():
            return space.low.dtype.kind == "f" and space.shape != () and space.is_bounded()
    return False


class FlatActions:
    """`space` stands in for `declared`.

    Discrete choices alone become a MultiDiscrete that counts from 0. With any Box among them, all is one
    Box, in which a choice has a score for each alternative: the allowed one with the best score is taken.
    """

    def __init__(self, declared: spaces.Space) -> None:
        self._parts = list(flat_actions.parts(declared))
        choices = [part for part in self._parts if isinstance(part, spaces.Discrete)]
        self._starts = np.array([part.start for part in choices])
        self.space: spaces.MultiDiscrete | spaces.Box
        if len(choices) == len(self._parts):
            self.space = spaces.MultiDiscrete([int(part.n) for part in choices])
        else:
            low, high = np.concatenate([_bounds(part) for part in self._parts], axis=1, dtype=np.float32)
            self.space = spaces.Box(low, high)

    def rows(self, actions: Any, masks: Array) -> Array:
        """The batch's flat rows, from members of `space` and the flat `masks` [envs, alternatives]."""
        given = numbers_shaped(actions, (len(masks), *self.space.shape))
        if isinstance(self.space, spaces.MultiDiscrete):
            return given + self._starts
        columns = []
        for part in self._parts:
            if isinstance(part, spaces.Discrete):
                scores, given = np.split(given, [part.n], axis=1)
                allowed, masks = np.split(masks, [part.n], axis=1)
                best = part.start + np.where(allowed, scores, -np.inf).argmax(1, keepdims=True)
                columns.append(np.where(np.isnan(scores).any(1, keepdims=True), np.nan, best))
            else:
                values, given = np.split(given, [part.low.size], axis=1)
                values = values.astype(np.float64) if part.low.dtype.kind == "f" else values.round()
                columns.append(values.clip(part.low.ravel(), part.high.ravel()))  # float32 may round past one
        return np.concatenate(columns, axis=1, dtype=np.float64)


def _bounds(part: spaces.Discrete | spaces.Box) -> Array:
    if isinstance(part, spaces.Discrete):
        return np.repeat([[-1.0], [1.0]], part.n, axis=1)
    below, above = flat_actions.real_bounds(part)
    low, high = part.low.ravel().astype(float), part.high.ravel().astype(float)
    return np.array(
        [np.where(below, low, high.clip(max=0) - _REACH), np.where(above, high, low.clip(min=0) + _REACH)]
    )
