"""Whether a wall stands between two points."""

import numpy as np
from numba import njit

from commzoo.envs.mazes.layout import WALL

_GRAZE = 1e-3  # of a cell. Lines between cell centres meet corners exactly, but for float32 rounding.


@njit(cache=True, inline="always")
def _located(coordinate: float, count: int) -> tuple[int, float]:
    """The cell along one axis that holds `coordinate`, and the coordinate held within the grid."""
    inside = min(max(coordinate, 0.0), float(count))
    return min(max(int(inside), 0), count - 1), inside


@njit(cache=True, nogil=True, error_model="numpy")
def blocked(grid: np.ndarray, arena: float, x0: float, y0: float, x1: float, y1: float) -> bool:
    """Whether the segment from (x0, y0) to (x1, y1) enters a wall cell. The same in both directions.

    `grid` [rows, columns] is centred on the origin with row 0 on top, and its longer side spans `arena`.
    A line may graze one wall's corner, but not slip between two. A point off the grid counts as the
    nearest point on it. An empty grid blocks nothing.
    """
    if grid.size == 0:
        return False
    if (x1, y1) < (x0, y0):  # both directions then round alike
        x0, y0, x1, y1 = x1, y1, x0, y0
    rows, columns = grid.shape
    scale = max(rows, columns) / arena
    column, u0 = _located(columns / 2 + x0 * scale, columns)
    last_column, u1 = _located(columns / 2 + x1 * scale, columns)
    row, v0 = _located(rows / 2 - y0 * scale, rows)
    last_row, v1 = _located(rows / 2 - y1 * scale, rows)

    across, down = u1 - u0, abs(v1 - v0)
    turn = 1 if last_row > row else -1
    # Negative while the segment meets the next column before the next row.
    lead = (column + 1 - u0) * down - (row + 1 - v0 if turn > 0 else v0 - row) * across
    graze = _GRAZE * (across + down)
    while grid[row, column] != WALL:
        sideways, upright = column < last_column, row != last_row
        if not (sideways | upright):
            return False
        sideways, upright = sideways & ((lead <= graze) | ~upright), upright & (~(lead < -graze) | ~sideways)
        if sideways & upright and grid[row, column + 1] == WALL and grid[row + turn, column] == WALL:
            break
        column += sideways
        row += turn * upright
        lead += down * sideways - across * upright
    return True
