"""Whether a wall stands between two points."""

from itertools import product

import numpy as np

from commzoo.envs.engine.jit import njit
from commzoo.envs.engine.vectors import LANES, window
from commzoo.envs.grids.layout import WALL

# Coordinates are in cells, as fixed-point integers: choosing between those needs no branch.
_BITS = 32
_CELL = 2**_BITS
_GRAZE = _CELL // 1024  # lines between cell centres meet corners exactly, but for float32 rounding
_FAR = LANES - 1  # cells between the two sides of a window


@njit(cache=True, forceinline=True)
def _fixed(offset: float, count: int) -> int:
    """A point `offset` from the middle of `count` cells, held inside them even if it is NaN."""
    limit = count * _CELL // 2 - 2 * _GRAZE
    held = offset if offset > -limit else -limit
    return count * _CELL // 2 + int(held if held < limit else limit)


@njit(cache=True, forceinline=True)
def _swap(wanted: bool, a: int, b: int) -> tuple[int, int]:
    change = (b - a) * wanted
    return a + change, b - change


@njit(cache=True, nogil=True, error_model="numpy", forceinline=True)
def blocked(grid: np.ndarray, arena: float, x0: float, y0: float, x1: float, y1: float) -> bool:
    """Whether the segment from (x0, y0) to (x1, y1) enters a wall cell. The same in both directions.

    `grid` [rows, columns] is centred on the origin with row 0 on top, and its longer side spans `arena`.
    A line may graze one wall's corner, but not slip between two. A point off the grid counts as the
    nearest point on it. An empty grid blocks nothing.
    """
    if grid.size == 0:
        return False
    rows, columns = grid.shape
    scale = max(rows, columns) * _CELL / arena
    u0, v0 = _fixed(x0 * scale, columns), _fixed(-y0 * scale, rows)
    u1, v1 = _fixed(x1 * scale, columns), _fixed(-y1 * scale, rows)
    # Let u be the axis along which the segment is longer, and rise: both directions then round alike.
    steep = abs(v1 - v0) > abs(u1 - u0)
    (u0, v0), (u1, v1), (along, aside) = _swap(steep, u0, v0), _swap(steep, u1, v1), _swap(steep, 1, columns)
    (u0, u1), (v0, v1) = _swap(u1 < u0, u0, u1), _swap(u1 < u0, v0, v1)

    def wall(u: int, v: int) -> bool:
        return grid.flat[np.uint64(u * along + v * aside)] == WALL

    # At each border between two values of u, test the cells just before and just after it.
    slope = (v1 - v0) / max(u1 - u0, 1)
    v, rise = v0 + int(slope * (_CELL - u0 % _CELL)), int(slope * _CELL)
    graze = _GRAZE * (2 * (v1 > v0) - 1)
    hit = wall(u0 >> _BITS, v0 >> _BITS) | wall(u1 >> _BITS, v1 >> _BITS)
    u = u0 >> _BITS
    while u < u1 >> _BITS and not hit:
        before, after = (v - graze) >> _BITS, (v + graze) >> _BITS
        hit = wall(u, before) | wall(u + 1, after) | (wall(u, after) & wall(u + 1, before))
        u, v = u + 1, v + rise
    return hit


def _lines() -> np.ndarray:
    """For each offset between two cells in a window, what blocks the line between their centres.

    [rows down, columns right + `_FAR`] gives three sets of the window's cells, as bits: those that the line
    enters, and at each corner that it grazes the upper cell, by whether the other lies down left or down
    right of that. The window's top left is that of the two cells' bounding box.
    """
    lines = np.zeros((LANES, 2 * LANES - 1, 3), np.uint64)
    for down, right in product(range(LANES), range(-_FAR, LANES)):
        row, column, side = 0, max(-right, 0), 1 if right > 0 else -1
        entered, corners, across = 1 << column, 0, 0
        while (row, across) != (down, abs(right)):
            lead = (2 * across + 1) * down - (2 * row + 1) * abs(right)  # which border comes first
            if lead == 0:
                corners |= 1 << (LANES * row + column + side)
            row, across, column = row + (lead >= 0), across + (lead <= 0), column + side * (lead <= 0)
            entered |= 1 << (LANES * row + column)
        lines[down, right + _FAR] = entered, corners * (right > 0), corners * (right < 0)
    return lines


_LINES = _lines()


@njit(forceinline=True)
def fits_window(grid: np.ndarray, row_0: int, column_0: int, row_1: int, column_1: int) -> bool:
    """Whether `blocked_nearby` can answer for two cells."""
    return (max(abs(row_1 - row_0), abs(column_1 - column_0)) <= _FAR) & (min(grid.shape) >= LANES)


@njit(forceinline=True)
def blocked_nearby(grid: np.ndarray, row_0: int, column_0: int, row_1: int, column_1: int) -> bool:
    """`blocked` between the centres of two cells in one window of 8 x 8, by a table and with no branch."""
    rows, columns = grid.shape
    top, left = min(row_0, row_1), min(column_0, column_1)
    row, column = min(top, rows - LANES), min(left, columns - LANES)  # so that the window is inside the grid
    walls = window(grid, row, column, WALL) >> np.uint64(LANES * (top - row) + left - column)
    right = column_1 - column_0 if row_1 >= row_0 else column_0 - column_1
    line = _LINES[np.uint64(abs(row_1 - row_0)), np.uint64(right + _FAR)]
    down_left, down_right = walls >> np.uint64(LANES - 1), walls >> np.uint64(LANES + 1)
    return walls & (line[0] | (line[1] & down_left) | (line[2] & down_right)) != 0
