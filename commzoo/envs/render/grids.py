"""Walls, floors and fields of view on a canvas."""

from typing import TYPE_CHECKING

import numpy as np

from commzoo.envs.engine.jit import njit
from commzoo.envs.grids.sight import blocked

if TYPE_CHECKING:
    from commzoo.envs.render.canvas import Canvas

_RAYS, _HALVINGS = 180, 8
# One for each of FREE, WALL, HARD, GOAL and PENALTY.
COLOURS = ("#00000000", "#4a4f5a", "#d9c9a3", "#a5dcb0", "#f0aaa5")
BEAM = "#56b4e9"


def draw_grid(canvas: Canvas, grid: np.ndarray, arena: float) -> None:
    """Draw `grid` [rows, columns], centred, with its longer side spanning `arena`."""
    canvas.mosaic(grid, arena / max(grid.shape), COLOURS)


def draw_beams(canvas: Canvas, x: float, y: float, ranges: np.ndarray, heading: float = 0.0) -> None:
    """Draw a lidar's scan from (x, y)."""
    angles = heading + 2 * np.pi * np.arange(len(ranges)) / len(ranges)
    for east, north in zip(ranges * np.cos(angles), ranges * np.sin(angles), strict=True):
        canvas.line(x, y, x + east, y + north, BEAM)


@njit(cache=True)
def field_of_view(grid: np.ndarray, arena: float, x: float, y: float, reach: float) -> np.ndarray:
    """Corners [n, 2] of the polygon that is in sight from (x, y), and within `reach`."""
    corners, reach = np.empty((_RAYS, 2)), min(reach, 2 * arena)
    for ray in range(_RAYS):
        dx, dy = np.cos(2 * np.pi * ray / _RAYS), np.sin(2 * np.pi * ray / _RAYS)
        clear, stride = 0.0, reach
        for _ in range(_HALVINGS):
            stride /= 2
            if not blocked(grid, arena, x, y, x + (clear + stride) * dx, y + (clear + stride) * dy):
                clear += stride
        corners[ray, 0], corners[ray, 1] = x + (clear + stride) * dx, y + (clear + stride) * dy
    return corners
