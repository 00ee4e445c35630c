"""A planar lidar for compiled rules, and the occupancy grid that its scans fill in.

A scan is an array of ranges. Beam k of n points 2 pi k / n anticlockwise from `heading`, where 0 is east, and
one that meets nothing reads `reach`. A grid is centred on the origin with row 0 on top, and its longer side
spans `arena`.
"""

import cmath
import math
from typing import Any, NamedTuple

import numpy as np

from commzoo.envs.engine.jit import njit
from commzoo.envs.grids.layout import WALL
from commzoo.envs.rng import normal_pair

type Array = np.ndarray
UNKNOWN, OPEN, BLOCKED = range(3)  # what a map says of a cell
# Lengths along a beam are fixed-point integers: choosing between those needs no branch.
_CELL = 2**32
_SLACK = _CELL // 1000  # more than float32 rounds a range by


class _Beam(NamedTuple):
    """Where a beam is in a grid, and how long it will be when it next enters another row and column."""

    row: int
    column: int
    next_row: int
    next_column: int
    down: int  # 1 or -1
    right: int
    row_gap: int  # its length between two rows
    column_gap: int


@njit(cache=True, forceinline=True, error_model="numpy")
def _along_axis(start: float, slope: float) -> tuple[int, int, int, int]:
    """A beam's row or column, the length at which it leaves that, its way, and its length between two."""
    index, gap = math.floor(start), _CELL / max(abs(slope), 1e-6)
    ahead = index + 1 - start if slope >= 0 else start - index
    return index, int(ahead * gap), 1 if slope >= 0 else -1, int(gap)


@njit(cache=True, forceinline=True)
def _beam(grid: Array, scale: float, x: float, y: float, direction: complex) -> _Beam:
    """`scale` is the cells in a unit of length."""
    row, next_row, down, row_gap = _along_axis(grid.shape[0] / 2 - y * scale, -direction.imag)
    column, next_column, right, column_gap = _along_axis(grid.shape[1] / 2 + x * scale, direction.real)
    return _Beam(row, column, next_row, next_column, down, right, row_gap, column_gap)


@njit(cache=True, forceinline=True)
def _onward(beam: _Beam) -> _Beam:
    """In its next cell, as by Amanatides and Woo (1987)."""
    row, column, next_row, next_column, down, right, row_gap, column_gap = beam
    by_row = (next_row - next_column) >> 63  # all bits or none
    row, next_row = row + (down & by_row), next_row + (row_gap & by_row)
    column, next_column = column + (right & ~by_row), next_column + (column_gap & ~by_row)
    return _Beam(row, column, next_row, next_column, down, right, row_gap, column_gap)


@njit(cache=True, forceinline=True)
def _cell(beam: _Beam) -> tuple[Any, Any]:
    """As unsigned indices, which Numba does not test for a negative one."""
    return np.uint64(beam.row), np.uint64(beam.column)


@njit(cache=True, forceinline=True)
def _inside(grid: Array, beam: _Beam) -> bool:
    return 0 <= beam.row < grid.shape[0] and 0 <= beam.column < grid.shape[1]


@njit(cache=True, nogil=True, error_model="numpy")
def scan(
    grid: Array, arena: float, x: float, y: float, reach: float, ranges: Array, heading: float = 0.0
) -> None:
    """Write into `ranges` how far each beam runs from (x, y) before it meets a wall or the grid's edge.

    An empty grid stops nothing.
    """
    if grid.size == 0:
        ranges[:] = reach
        return
    scale, direction, turn = (
        max(grid.shape) / arena,
        cmath.rect(1.0, heading),
        cmath.rect(1.0, math.tau / len(ranges)),
    )
    limit, unit = int(min(reach, 2 * arena) * scale * _CELL), 1 / (scale * _CELL)
    for k in range(len(ranges)):
        beam, length = _beam(grid, scale, x, y, direction), 0
        while length < limit and _inside(grid, beam) and grid[_cell(beam)] != WALL:
            length, beam = min(beam.next_row, beam.next_column), _onward(beam)
        ranges[k] = length * unit if length < limit else reach
        direction *= turn


@njit(cache=True, nogil=True)
def stop_at_discs(
    centres: Array, radius: float, x: float, y: float, ranges: Array, heading: float = 0.0
) -> None:
    """Shorten the beams that meet a disc around a row of `centres`. A disc over (x, y) stops none."""
    for beam in range(len(ranges)):
        angle = heading + math.tau * beam / len(ranges)
        dx, dy = math.cos(angle), math.sin(angle)
        for k in range(len(centres)):
            east, north = centres[k, 0] - x, centres[k, 1] - y
            along, aside = east * dx + north * dy, north * dx - east * dy
            entry = along - math.sqrt(max(radius**2 - aside**2, 0))
            if abs(aside) < radius and entry >= 0:
                ranges[beam] = min(ranges[beam], entry)


@njit(cache=True, nogil=True)
def add_noise(ranges: Array, reach: float, deviation: float, rng: Array) -> None:
    """Give each beam that met something a normal error. Ranges stay between 0 and `reach`."""
    for beam in range(len(ranges) if deviation > 0 else 0):
        if ranges[beam] < np.float32(reach):
            ranges[beam] = min(max(ranges[beam] + deviation * normal_pair(rng)[0], 0), reach)


@njit(cache=True, nogil=True, error_model="numpy")
def draw_scan(
    cells: Array,
    arena: float,
    x: float,
    y: float,
    reach: float,
    ranges: Array,
    heading: float = 0.0,
    deviation: float = 0.0,
) -> None:
    """Mark as OPEN the `cells` that a scan's beams crossed, and as BLOCKED those in which they stopped.

    A noisy beam is taken to stop two `deviation`s further on, so it seldom blocks the cell before a wall.
    A cell whose corner a beam only grazes is left as it is.
    """
    scale, direction, turn = (
        max(cells.shape) / arena,
        cmath.rect(1.0, heading),
        cmath.rect(1.0, math.tau / len(ranges)),
    )
    depth, unit = _SLACK + int(min(2 * deviation * scale, 0.5) * _CELL), scale * _CELL
    for k in range(len(ranges)):
        stopped = (reach - ranges[k]) * unit > _SLACK
        end = int(min(ranges[k], 2 * arena) * unit) + (depth if stopped else -2 * _SLACK)
        beam, length, grazed = _beam(cells, scale, x, y, direction), 0, False
        while _inside(cells, beam):
            leaves = min(beam.next_row, beam.next_column)
            if leaves > end:
                if not grazed:
                    cells[_cell(beam)] = BLOCKED if stopped else OPEN
                break
            length, grazed = leaves, leaves - length < 2 * _SLACK
            if not grazed:
                cells[_cell(beam)] = OPEN
            beam = _onward(beam)
        direction *= turn
