"""Cutting a batch's [worlds, agents, ...] arrays into the rows, one for each agent, that adapters return."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from commzoo.envs.worlds import View, Worlds
from commzoo.errors import UsageError


def require_batch(worlds: Any, size: int | None = None) -> None:
    if not isinstance(worlds, Worlds):
        raise UsageError(f"expected a batch from commzoo.make_batch, not {type(worlds).__name__}")
    if size not in (None, worlds.n_worlds):
        raise UsageError(f"this interface takes a batch of {size} world, not {worlds.n_worlds}")


def reset_with(worlds: Worlds, seed: int | None, options: Mapping[str, Any] | None) -> View:
    """Reset, from `options["start"]` if there is one. PettingZoo requires that other options pass."""
    return worlds.start_from(options["start"], seed) if options and "start" in options else worlds.reset(seed)


class Declared:
    """Cuts a batch's `obs` to the parts that `space` declares, in its precision. A view may hold more."""

    def __init__(self, space: spaces.Space) -> None:
        self._parts = space.spaces if isinstance(space, spaces.Dict) else {}
        self._dtypes = {key: self._parts[key].dtype for key in ("self", "action_mask") if key in self._parts}

    def __call__(self, obs: Any) -> Any:
        if len(obs) > len(self._parts) > 0:
            obs = {key: obs[key] for key in self._parts}
        for key, dtype in self._dtypes.items():
            if obs[key].dtype != dtype:
                obs = obs | {key: obs[key].astype(dtype)}
        return obs


def stacked(arrays: Any) -> Any:
    """An array [worlds, agents, ...], or a dict of them, as [worlds * agents, ...]."""
    if isinstance(arrays, np.ndarray):
        return arrays.reshape(-1, *arrays.shape[2:])
    return {key: stacked(array) for key, array in arrays.items()}


def row_of(arrays: Any, row: int | tuple[int, int]) -> Any:
    """One agent's part of an array, or of a dict of them. A copy, which does not keep the batch alive."""
    if isinstance(arrays, np.ndarray):
        return arrays[row].copy()
    return {key: array[row].copy() for key, array in arrays.items()}
