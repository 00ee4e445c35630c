"""Random mazes, written into a grid. Every open cell reaches every other, and the border is wall."""

import numpy as np

from commzoo.envs.engine.jit import njit
from commzoo.envs.grids.layout import FREE, WALL
from commzoo.envs.rng import integer, random


@njit
def _enclose(grid: np.ndarray) -> None:
    rows, columns = grid.shape
    for row in range(rows):
        for column in range(columns):
            grid[row, column] = WALL if row == 0 or row == rows - 1 else FREE
        grid[row, 0] = grid[row, columns - 1] = WALL


@njit
def grow_maze(grid: np.ndarray, rng: np.ndarray, walls: float, leads_to: np.ndarray) -> None:
    """Corridors in a grid with odd sides. `walls` = 1 leaves one way between any two cells; 0, a hall.

    Posts stand on even rows and columns. With probability `walls`, each inner post grows one wall to a
    neighbour. Following such walls ends at one post at most on the border, and never runs in a circle,
    so they cut nothing off. `leads_to` is zeroed scratch, with an entry for each cell.
    """
    rows, columns = grid.shape
    _enclose(grid)
    cells, offsets = grid.reshape(grid.size), (1, -columns, -1, columns)
    for row in range(2, rows - 1, 2):
        for post in range(row * columns + 2, (row + 1) * columns - 1, 2):
            if random(rng) >= walls:
                continue
            end = post
            while end == post:  # right and down never close a circle: those posts have yet to grow
                offset = offsets[integer(rng, 4)]
                end = post + 2 * offset
                while leads_to[end]:
                    end = leads_to[end]
            leads_to[post] = post + 2 * offset
            cells[post] = cells[post + offset] = cells[post + 2 * offset] = WALL


@njit
def grow_wide_maze(grid: np.ndarray, rng: np.ndarray, walls: float, corridor: int) -> None:
    """`grow_maze`, with corridors so many cells wide, in a grid that holds a whole number of them."""
    (rows, columns), period = grid.shape, corridor + 1
    plan = np.empty((2 * (rows // period) + 1, 2 * (columns // period) + 1), np.uint8)
    grow_maze(plan, rng, walls, np.zeros(plan.size, np.int32))
    across = 2 * (np.arange(columns) // period) + (np.arange(columns) % period > 0)
    for row in range(rows):
        planned = plan[2 * (row // period) + (row % period > 0)]
        for column in range(columns):
            grid[row, column] = planned[across[column]]


@njit
def build_rooms(grid: np.ndarray, rng: np.ndarray, room: int) -> None:
    """Square rooms of side `room`, with one door at a random place in each wall between two of them."""
    rows, columns = grid.shape
    _enclose(grid)
    for top in range(0, rows - 1, room + 1):
        for left in range(0, columns - 1, room + 1):
            for k in range(room + 1):
                grid[top, left + k] = grid[top + k, left] = WALL
            if top:
                grid[top, left + 1 + integer(rng, room)] = FREE
            if left:
                grid[top + 1 + integer(rng, room), left] = FREE
