"""A scripted walker's own map: the walls that it has felt and the cells that it has searched.

The map covers the cells within 15 of the walker, so its size is the same in any maze. It lives in the
first CHART_SIZE numbers of the script's memory. A cell that was never felt is taken to be open.
"""

import numpy as np

from commzoo.envs.engine.jit import njit
from commzoo.envs.grids.flood import clear_ranks, flood
from commzoo.envs.grids.layout import FREE, WALL
from commzoo.envs.grids.walking import AROUND, FEEL, FIRST_AROUND, GridTask, cell_at, first_move
from commzoo.envs.rng import random

_RADIUS = 16  # of the window in which a walker plans; its rim is wall
_WRAP, _SIDE = 2 * _RADIUS, 2 * _RADIUS + 1
_CENTRE = _RADIUS * _SIDE + _RADIUS
CHART_SIZE = _WRAP**2
SEARCHED = 2  # a mark, as WALL is; FREE is the lack of one
_MARKS = 3


@njit(inline="always")
def _slot(task: GridTask, row: int, column: int) -> tuple[int, int]:
    """Where a cell's mark is kept, and the number added to it: far cells share slots."""
    return row % _WRAP * _WRAP + column % _WRAP, _MARKS * (row * task.columns + column)


@njit(inline="always")
def within(task: GridTask, row: int, column: int, radius: int) -> tuple[range, range]:
    """The rows and the columns within `radius` of a cell, less the grid's border."""
    return (
        range(max(row - radius, 1), min(row + radius + 1, task.rows - 1)),
        range(max(column - radius, 1), min(column + radius + 1, task.columns - 1)),
    )


@njit
def _mark_at(task: GridTask, chart: np.ndarray, row: int, column: int) -> int:
    if not (0 < row < task.rows - 1 and 0 < column < task.columns - 1):
        return WALL
    slot, base = _slot(task, row, column)
    mark = int(chart[slot]) - base
    return mark if 0 <= mark < _MARKS else FREE


@njit
def set_mark(task: GridTask, chart: np.ndarray, row: int, column: int, mark: int) -> None:
    if _mark_at(task, chart, row, column) != WALL:
        slot, base = _slot(task, row, column)
        chart[slot] = base + mark


@njit
def _felt_within(task: GridTask, reach: float, k: int) -> bool:
    return (AROUND[k, 0] ** 2 + AROUND[k, 1] ** 2) * task.pitch**2 <= reach**2


@njit
def note(task: GridTask, me: np.ndarray, chart: np.ndarray, reach: float) -> None:
    """Chart the cells around the walker. Those within `reach` count as searched."""
    row, column = cell_at(task, me[0], me[1])
    set_mark(task, chart, row, column, SEARCHED)
    for k in range(len(AROUND)):
        wall = me[FIRST_AROUND + k] == FEEL[WALL]
        if wall or _felt_within(task, reach, k):
            set_mark(task, chart, row + AROUND[k, 0], column + AROUND[k, 1], WALL if wall else SEARCHED)


@njit
def _survey(task: GridTask, me: np.ndarray, chart: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The flat window around the walker, its reachable cells nearest first, and their `flood` ranks."""
    row, column = cell_at(task, me[0], me[1])
    window = np.full((_SIDE, _SIDE), WALL, np.uint8)
    rows, columns = within(task, row, column, _RADIUS - 1)
    for i in rows:
        for j in columns:
            window[i - row + _RADIUS, j - column + _RADIUS] = _mark_at(task, chart, i, j)
    order, rank = np.empty(window.size, np.int32), np.empty(window.size, np.int32)
    clear_ranks(window, rank)
    count = flood(rank, np.int64(_SIDE), np.int64(_CENTRE), window.size, window.size, order)
    return window.reshape(window.size), order[:count], rank


@njit
def head_for(task: GridTask, me: np.ndarray, chart: np.ndarray, x: float, y: float) -> int:
    """The action towards (x, y), or towards the reachable cell that is nearest to it."""
    _, order, rank = _survey(task, me, chart)
    right, down = (x - me[0]) / task.pitch, (me[1] - y) / task.pitch
    best, least = np.int64(_CENTRE), np.inf
    for cell in order:
        gap = abs(cell // _SIDE - _RADIUS - down) + abs(cell % _SIDE - _RADIUS - right)
        if gap < least:
            best, least = cell, gap
    return first_move(rank, _SIDE, _CENTRE, best)


@njit
def explore(task: GridTask, me: np.ndarray, chart: np.ndarray, reach: float, rng: np.ndarray) -> int:
    """The action towards the cell that brings the most new cells within `reach`, for each move made."""
    window, order, rank = _survey(task, me, chart)
    best, most = np.int64(_CENTRE), 0.0
    for cell in order[1:]:
        moves = rank[cell] - 1
        if most * moves > 2 + len(AROUND):
            break
        gain = 1.0 * (window[cell] == FREE)
        for k in range(len(AROUND)):
            gain += (
                _felt_within(task, reach, k) and window[cell + AROUND[k, 0] * _SIDE + AROUND[k, 1]] == FREE
            )
        gain *= (1 + 0.01 * random(rng)) / moves  # chance breaks ties, so that teammates part ways
        if gain > most:
            best, most = cell, gain
    if most == 0:  # all searched in vain: start again
        for slot in range(CHART_SIZE):
            chart[slot] -= SEARCHED * (chart[slot] % _MARKS == SEARCHED)
    return first_move(rank, _SIDE, _CENTRE, best)
