"""Walls and floors on a canvas."""

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from commzoo.envs.canvas import Canvas

# One for each of FREE, WALL, HARD, GOAL and PENALTY.
COLOURS = ("#00000000", "#4a4f5a", "#d9c9a3", "#a5dcb0", "#f0aaa5")


def draw_grid(canvas: "Canvas", grid: np.ndarray, arena: float) -> None:
    """Draw `grid` [rows, columns], centred, with its longer side spanning `arena`."""
    canvas.mosaic(grid, arena / max(grid.shape), COLOURS)
