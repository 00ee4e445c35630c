"""Cutting a batch's [worlds, agents, ...] arrays into the rows, one for each agent, that adapters return."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from commzoo.envs.worlds import Worlds
from commzoo.errors import UsageError


def require_batch(worlds: Any, size: int | None = None) -> None:
    if not isinstance(worlds, Worlds):
        raise UsageError(f"expected a batch from commzoo.make_batch, not {type(worlds).__name__}")
    if size not in (None, worlds.n_worlds):
        raise UsageError(f"this interface takes a batch of {size} world, not {worlds.n_worlds}")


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


def info_rows(info: Mapping[str, np.ndarray], count: int) -> list[dict[str, Any]]:
    """`View.info` as one dict of plain numbers for each of `count` agents."""
    rows: list[dict[str, Any]] = [{} for _ in range(count)]
    for key, values in info.items():
        for row, value in zip(rows, values.ravel().tolist(), strict=True):
            row[key] = value
    return rows
