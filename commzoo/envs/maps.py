"""Each agent's map: its own scans, joined with the pieces that teammates send of theirs.

Fusion never replaces one piece by another. Pieces join here, cell by cell: what a piece leaves unknown
changes nothing, a newer piece overrules an older one, and an agent's own scans overrule every piece.
"""

from typing import NamedTuple

import numpy as np

from commzoo.envs.engine.jit import njit
from commzoo.envs.lidar import BLOCKED, OPEN, UNKNOWN, draw_scan
from commzoo.stateful import Stateful

type Array = np.ndarray
PIECE = 12  # cells along a piece's side
HEARD_OPEN, HEARD_BLOCKED = OPEN + 2, BLOCKED + 2  # cells that an agent knows only from messages
_NEAR, _NEAR_BLOCK, _FAR, _FAR_BLOCK = 9, 3, 7, 9  # blocks along a side, and cells along a block's; all odd
SURROUNDINGS = 2 * _NEAR**2 + _FAR**2  # numbers that sum up a map around its agent


class MapLayout(NamedTuple):
    """What a task declares whose agents make maps.

    Its `self` starts with x and y, and ends with a scan that has a heading of 0. Its objects are pieces: the
    x and y of the centre, and PIECE x PIECE cells, row by row: 1 if open, 0 if unknown, -1 if blocked.
    Pieces tile the grid from cell (1, 1) on.
    """

    rows: int
    columns: int
    arena: float
    beams: int
    reach: float
    deviation: float


@njit(cache=True, forceinline=True)
def piece_centre(rows: int, columns: int, pitch: float, top: int, left: int) -> tuple[float, float]:
    """x and y, for the piece whose first cell is (top, left)."""
    return (left + (PIECE - columns) / 2) * pitch, ((rows - PIECE) / 2 - top) * pitch


class Maps(Stateful):
    """uint8 `cells` [agents, rows, columns]. Every agent knows from the start that the border is wall."""

    kept = ("cells",)

    def __init__(self, layout: MapLayout, n_agents: int) -> None:
        self.layout = layout
        self._blank = np.full((layout.rows, layout.columns), BLOCKED, np.uint8)
        self._blank[1:-1, 1:-1] = UNKNOWN
        self.cells = np.tile(self._blank, (n_agents, 1, 1))

    def clear(self, agents: Array) -> None:
        self.cells[agents] = self._blank

    def add_scans(self, agents: Array, own: Array) -> None:
        """From `own` [n, s], the `self` of each of `agents` [n]."""
        _add_scans(self.cells, agents, np.ascontiguousarray(own, np.float32), *self.layout[2:])

    def add_pieces(self, agents: Array, pieces: Array) -> None:
        """Draw `pieces` [n, 2 + PIECE^2] in their order, each for its entry of `agents` [n].

        Their values may be inexact, and are rounded. A piece that lies off the grid is left out.
        """
        _add_pieces(self.cells, agents, np.ascontiguousarray(pieces, np.float32), self.layout.arena)

    def surroundings(self, agents: Array, own: Array) -> Array:
        """float32 [n, SURROUNDINGS]: shares of cells in square blocks around each agent, row by row.

        First come the unknown and then the blocked cells in 9 x 9 blocks of 3 x 3, and last the unknown ones
        in 7 x 7 blocks of 9 x 9. What lies off the grid counts as neither.
        """
        return _surroundings(self.cells, agents, np.ascontiguousarray(own, np.float32), self.layout.arena)


@njit(cache=True, nogil=True)
def _add_scans(
    cells: Array, agents: Array, own: Array, arena: float, beams: int, reach: float, deviation: float
) -> None:
    for k, agent in enumerate(agents):
        draw_scan(cells[agent], arena, own[k, 0], own[k, 1], reach, own[k, -beams:], 0.0, deviation)
        if deviation:  # a noisy beam may have run into the border
            cells[agent, 0] = cells[agent, -1] = cells[agent, :, 0] = cells[agent, :, -1] = BLOCKED


@njit(cache=True, nogil=True)
def _add_pieces(cells: Array, agents: Array, pieces: Array, arena: float) -> None:
    _, rows, columns = cells.shape
    pitch = arena / max(rows, columns)
    first_x, first_y = piece_centre(rows, columns, pitch, 1, 1)
    for k, agent in enumerate(agents):
        top = 1 + PIECE * round((first_y - pieces[k, 1]) / (PIECE * pitch))
        left = 1 + PIECE * round((pieces[k, 0] - first_x) / (PIECE * pitch))
        if top < 1 or left < 1:
            continue
        for i in range(min(PIECE, rows - top)):
            line, told = cells[agent, top + i, left : left + PIECE], pieces[k, 2 + i * PIECE :]
            for j in range(len(line)):
                heard = HEARD_BLOCKED if told[j] < 0 else HEARD_OPEN
                own = (line[j] == OPEN) | (line[j] == BLOCKED)
                line[j] = line[j] if own | (abs(told[j]) < 0.5) else heard


@njit(cache=True, forceinline=True)
def _shares(
    cells: Array, row: int, column: int, block: int, kinds: tuple[int, int], band: Array, out: Array
) -> None:
    """Fill `out` [blocks, blocks] with the share of each block's cells that are of either of two `kinds`."""
    top, left = row - len(out) * block // 2, column - len(out) * block // 2
    start, stop = max(left, 0), min(left + len(out) * block, cells.shape[1])
    for i in range(len(out)):
        band[:] = 0
        counts = band[start - left :]
        for line in cells[max(top + i * block, 0) : max(top + (i + 1) * block, 0), start:stop]:
            for j in range(len(line)):
                counts[j] += (line[j] == kinds[0]) | (line[j] == kinds[1])
        for j in range(len(out)):
            total = 0
            for k in range(block):
                total += band[np.uint64(j * block + k)]
            out[i, j] = total / block**2


@njit(cache=True, nogil=True, error_model="numpy")
def _surroundings(cells: Array, agents: Array, own: Array, arena: float) -> Array:
    _, rows, columns = cells.shape
    scale, band = max(rows, columns) / arena, np.empty(_FAR * _FAR_BLOCK, np.uint8)
    out, near, far = (
        np.empty((len(agents), SURROUNDINGS), np.float32),
        np.empty((2, _NEAR, _NEAR)),
        np.empty((_FAR, _FAR)),
    )
    for k, agent in enumerate(agents):
        row = min(max(int(rows / 2 - own[k, 1] * scale), 0), rows - 1)
        column = min(max(int(columns / 2 + own[k, 0] * scale), 0), columns - 1)
        _shares(cells[agent], row, column, _NEAR_BLOCK, (UNKNOWN, UNKNOWN), band, near[0])
        _shares(cells[agent], row, column, _NEAR_BLOCK, (BLOCKED, HEARD_BLOCKED), band, near[1])
        _shares(cells[agent], row, column, _FAR_BLOCK, (UNKNOWN, UNKNOWN), band, far)
        for j in range(near.size):
            out[k, j] = near.flat[j]
        for j in range(far.size):
            out[k, near.size + j] = far.flat[j]
    return out
