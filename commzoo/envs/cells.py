"""A grid of square cells over the arena, so that finding what is near costs the same at any team size."""

import math
from typing import NamedTuple

import numpy as np

from commzoo.envs.engine.jit import njit

_FEW = 32  # up to this many points, testing all of them is faster than any grid


class Cells(NamedTuple):
    """Points filed by cell, as linked lists. A grid of one cell lists every point."""

    first: np.ndarray  # int32 [side, side]: a cell's first point, or -1
    following: np.ndarray  # int32 [points]: the next point in the same cell, or -1
    found: np.ndarray  # uint32 [points]: the answer of the last `nearby`; starts as 0, 1, 2, ...
    arena: float


def side_for(points: int, arena: float, reach: float) -> int:
    """Cells along one side: none narrower than `reach`, and no more cells than points."""
    side = int(min(arena / max(reach * 1.001, 1e-9), math.sqrt(points)))
    return side if points > _FEW and side > 3 else 1


@njit(cache=True)
def _cell(cells: Cells, coordinate: float) -> int:
    side = len(cells.first)
    return min(max(int((coordinate / cells.arena + 0.5) * side), 0), side - 1)


@njit(cache=True)
def file_points(cells: Cells, points: np.ndarray) -> None:
    """File `points` [count, 2 or more] by their first two columns."""
    if len(cells.first) == 1:
        return
    cells.first[:] = -1
    for point in range(len(points)):
        row, column = _cell(cells, points[point, 0]), _cell(cells, points[point, 1])
        cells.following[point] = cells.first[row, column]
        cells.first[row, column] = point


@njit(cache=True)
def _search(cells: Cells, x: float, y: float) -> int:
    side, row, column, count = len(cells.first), _cell(cells, x), _cell(cells, y), 0
    for i in range(max(row - 1, 0), min(row + 2, side)):
        for j in range(max(column - 1, 0), min(column + 2, side)):
            point = cells.first[i, j]
            while point >= 0:
                cells.found[count] = point
                count += 1
                point = cells.following[point]
    return count


@njit(cache=True, inline="always")
def nearby(cells: Cells, x: float, y: float) -> np.ndarray:
    """Every point that was within reach of (x, y) when filed, and some others. Valid until the next call."""
    return cells.found[: len(cells.found) if len(cells.first) == 1 else _search(cells, x, y)]


@njit(cache=True, inline="always")
def gap_squared(a: np.ndarray, i: int, b: np.ndarray, j: int) -> float:
    """Squared distance between row `i` of `a` and row `j` of `b`, on their first two columns."""
    return (a[i, 0] - b[j, 0]) ** 2 + (a[i, 1] - b[j, 1]) ** 2
