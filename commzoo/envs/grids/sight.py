"""Whether a wall stands between two points."""

import numpy as np

from commzoo.envs.engine.jit import njit
from commzoo.envs.grids.layout import WALL

# Coordinates are in cells, as fixed-point integers: choosing between those needs no branch.
_BITS = 32
_CELL = 2**_BITS
_GRAZE = _CELL // 1024  # lines between cell centres meet corners exactly, but for float32 rounding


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
