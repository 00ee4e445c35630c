"""Breadth-first search that touches only the cells it reaches, so its cost does not grow with the maze."""

import numpy as np

from commzoo.envs.engine.jit import njit
from commzoo.envs.grids.layout import WALL

UNREACHED = 2**30  # the rank of an open cell before a search. That of a wall is 0


@njit(cache=True)
def clear_ranks(grid: np.ndarray, rank: np.ndarray) -> None:
    """Prepare `rank`, int32 with an entry for each cell, for a search of `grid`, whose border is wall."""
    for cell in range(grid.size):
        rank[cell] = UNREACHED * (grid.flat[cell] != WALL)


@njit(cache=True)
def flood(rank: np.ndarray, columns: int, start: int, depth: int, enough: int, order: np.ndarray) -> int:
    """Count the open cells within `depth` moves of `start`, or stop on having `enough`.

    Cells are numbered row * columns + column. Lists them in `order`, nearest first, which has room for
    every cell, and sets their `rank` to 1 + moves.
    """
    order[0], rank[start] = start, 1
    done, count = 0, 1
    while done < count < enough:
        cell = order[np.uint64(done)]
        further = rank[np.uint64(cell)] + 1
        if further > depth + 1:
            break
        around = (
            np.uint64(cell + 1),
            np.uint64(cell - columns),
            np.uint64(cell - 1),
            np.uint64(cell + columns),
        )
        before = rank[around[0]], rank[around[1]], rank[around[2]], rank[around[3]]  # ahead of any store
        for k in range(4):  # no branch depends on a rank, as that would be a coin toss
            order[np.uint64(count)], rank[around[k]] = around[k], min(before[k], further)
            count += further < before[k]
        done += 1
    return count
