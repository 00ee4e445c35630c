"""A scripted explorer's choice of frontier: an open cell beside an unknown one (Yamauchi, 1997)."""

import math

import numpy as np

from commzoo.envs.engine.jit import njit
from commzoo.envs.grids.flood import UNREACHED, flood
from commzoo.envs.grids.walking import MOVES, first_move
from commzoo.envs.lidar import OPEN, UNKNOWN
from commzoo.envs.maps import HEARD_OPEN
from commzoo.envs.rng import integer

_RADIUS = 3  # of the square in which unknown cells are counted
_OVERHEAD = 8  # moves that are added to every way, so that a near sliver does not beat a far room
_LEANING = 0.7  # the logarithm of how much more a frontier is worth at the favoured edge than in the middle


@njit(cache=True)
def toward_a_frontier(
    cells: np.ndarray, row: int, column: int, east: float, north: float, rng: np.ndarray
) -> int:
    """The action toward the frontier with the most unknown cells around it for each move, or a random one.

    `cells` is a map, and the explorer favours the side of it that the unit vector (east, north) points to.
    """
    rows, columns = cells.shape
    rank, order = np.zeros(cells.size, np.int32), np.empty(cells.size, np.int32)
    for i in range(1, rows - 1):
        for j in range(1, columns - 1):
            rank[i * columns + j] = UNREACHED * ((cells[i, j] == OPEN) | (cells[i, j] == HEARD_OPEN))
    start = row * columns + column
    best, most = start, 0.0
    for cell in order[1 : flood(rank, columns, start, cells.size, cells.size, order)]:
        i, j = divmod(np.int64(cell), columns)
        if min(cells[i - 1, j], cells[i + 1, j], cells[i, j - 1], cells[i, j + 1]) != UNKNOWN:
            continue
        unknown = 0
        for k in range(max(i - _RADIUS, 0), min(i + _RADIUS + 1, rows)):
            for m in range(max(j - _RADIUS, 0), min(j + _RADIUS + 1, columns)):
                unknown += cells[k, m] == UNKNOWN
        side = east * (2 * j / columns - 1) + north * (1 - 2 * i / rows)
        worth = unknown * math.exp(_LEANING * side) / (rank[cell] + _OVERHEAD)
        if worth > most:
            best, most = np.int64(cell), worth
    return first_move(rank, columns, start, best) or 1 + integer(rng, len(MOVES) - 1)
