"""Breadth-first search that touches only the cells it reaches, so its cost does not grow with the maze."""

import numpy as np
from numba import njit

from commzoo.envs.mazes.layout import WALL


@njit(cache=True)
def flood(grid: np.ndarray, start: int, depth: int, enough: int, order: np.ndarray, rank: np.ndarray) -> int:
    """Count the open cells within `depth` moves of `start`, or stop on having `enough`.

    The grid's border must be wall. Cells are numbered row * columns + column. Lists them in `order`,
    nearest first, and sets their `rank` to 1 + moves. Both are int32 with room for every cell, and
    `rank` must arrive zeroed.
    """
    cells, columns = grid.reshape(grid.size), grid.shape[1]
    order[0], rank[start] = start, 1
    done, count = 0, 1
    while done < count < enough:
        cell = order[np.uint64(done)]
        further = rank[np.uint64(cell)] + 1
        if further > depth + 1:
            break
        for offset in (1, -columns, -1, columns):
            neighbour = np.uint64(cell + offset)
            new = (cells[neighbour] != WALL) & (rank[neighbour] == 0)  # no branch: a coin toss
            order[np.uint64(count)] = neighbour
            rank[neighbour] += further * new
            count += new
        done += 1
    return count
