"""The roads of Traffic Junction, and the routes along them. Cells are (row, column) from the top left."""

from typing import NamedTuple

import numpy as np

type Cell = tuple[int, int]
type Route = list[Cell]
DOWN, UP, RIGHT, LEFT = (1, 0), (-1, 0), (0, 1), (0, -1)
SIDES = (7, 14, 18)  # of the board, at each level


class Roads(NamedTuple):
    side: int
    lanes: tuple[int, ...]
    """The columns that run down. On a two-way road the next one runs up; so do rows run left, and right."""
    two_way: bool = True

    def entries(self) -> list[tuple[Cell, Cell]]:
        """Each one's cell and heading: those at the top, then the bottom, the left and the right."""
        last = self.side - 1
        if not self.two_way:
            return [entry for k in self.lanes for entry in (((0, k), DOWN), ((k, 0), RIGHT))]
        return [
            *(((0, k), DOWN) for k in self.lanes),
            *(((last, k + 1), UP) for k in self.lanes),
            *(((k + 1, 0), RIGHT) for k in self.lanes),
            *(((k, last), LEFT) for k in self.lanes),
        ]

    def routes(self, cell: Cell, heading: Cell, choices: int = 2) -> list[Route]:
        """From `cell` to the edge. At each of the next `choices` junctions: straight, right and left."""
        if not (min(cell) >= 0 and max(cell) < self.side):
            return [[]]
        in_junction = self.two_way and all(k in self.lanes or k - 1 in self.lanes for k in cell)
        if not (in_junction and choices):
            return [[cell, *rest] for rest in self.routes(_moved(cell, heading), heading, choices)]
        right, left = (heading[1], -heading[0]), (-heading[1], heading[0])
        second = _moved(cell, heading)
        ways = ([cell, second], heading), ([cell], right), ([cell, second, _moved(second, left)], left)
        return [
            passed + rest
            for passed, onward in ways
            for rest in self.routes(_moved(passed[-1], onward), onward, choices - 1)
        ]


def _moved(cell: Cell, heading: Cell) -> Cell:
    return cell[0] + heading[0], cell[1] + heading[1]


ROADS = (Roads(SIDES[0], (3,), two_way=False), Roads(SIDES[1], (6,)), Roads(SIDES[2], (4, 12)))
ROUTES = tuple([route for entry in roads.entries() for route in roads.routes(*entry)] for roads in ROADS)
"""For each level, entry by entry. All of a level's entries have equally many."""


def _tables() -> tuple[np.ndarray, np.ndarray]:
    most, longest = max(map(len, ROUTES)), max(len(route) for level in ROUTES for route in level)
    cells, lengths = (
        np.zeros((len(ROUTES), most, longest + 2, 2), np.int8),
        np.zeros((len(ROUTES), most), int),
    )
    for level, routes in enumerate(ROUTES):
        for number, route in enumerate(routes):
            beyond = route[-1] + np.outer((1, 2), np.subtract(route[-1], route[-2]))
            cells[level, number, : len(route) + 2], lengths[level, number] = [*route, *beyond], len(route)
    return cells, lengths


CELLS, LENGTHS = _tables()
"""For compiled rules: [level, route, k, 2], where each route runs on for two cells; and [level, route]."""
