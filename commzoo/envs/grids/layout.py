"""Mazes written as text: `#` wall, `.` free, `~` hard to enter, `G` goal, `X` penalty."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from commzoo.envs.grids.map_formats import MAX_SIDE, Legend, Rows, read_text, rows_and_legend
from commzoo.errors import UsageError
from commzoo.options import checked

SYMBOLS = ".#~GX"
FREE, WALL, HARD, GOAL, PENALTY = range(len(SYMBOLS))


@dataclass(frozen=True)
class Layout:
    """A rectangle of at most 2,048 x 2,048 cells, from commzoo's, MovingAI's or POGEMA's text.

    Open cells that the largest open region does not reach are pockets, and become wall. So does all
    beyond the edge. Letter case, line ends, a byte-order mark, blank lines, trailing spaces and a common
    indent do not matter. In errors about the text, row and column count from 1, as a text editor does.
    """

    text: str
    """Once built: in commzoo's symbols, with a newline after each row and no other white space."""
    needs_goal: bool = field(default=False, repr=False, compare=False)
    goal: Sequence[int] | None = field(default=None, repr=False, compare=False)
    """Row and column, from 0 at the top left, of a goal that replaces those in the text."""
    cells: np.ndarray = field(init=False, repr=False, compare=False)
    """Read-only uint8 [rows, columns] of FREE, WALL, HARD, GOAL and PENALTY. Row 0 is the top."""

    def __post_init__(self) -> None:
        rows, legend = rows_and_legend(self.text)
        indent = min(len(row) - len(row.lstrip()) for row in rows.values())
        _check_rows(rows, indent, legend)
        kinds = {ord(symbol): SYMBOLS.index(own) for symbol, own in legend.meanings.items()}
        joined = "".join(row[indent:] for row in rows.values()).translate(kinds)
        cells = np.frombuffer(joined.encode(), np.uint8).reshape(len(rows), -1).copy()
        if self.goal is not None:
            _move_goal(cells, self.goal)
        region = _largest_region(cells)
        for row, column in np.argwhere((cells == GOAL) & ~region)[:1]:
            raise UsageError(
                f"row {list(rows)[row]}, column {indent + column + 1}: this goal is walled off from "
                "the rest of the maze; open a way to it, or move it"
            )
        if self.needs_goal and GOAL not in cells:
            row, column = np.argwhere(region)[0]
            raise UsageError(
                "the layout has no goal; mark a cell with G, or give a row and a column "
                f"as the option goal, such as --goal {row} {column}"
            )
        cells[~region] = WALL
        cells.flags.writeable = False
        object.__setattr__(self, "text", as_text(cells))
        object.__setattr__(self, "cells", cells)

    @classmethod
    def read(
        cls, source: str | os.PathLike[str], needs_goal: bool = False, goal: Sequence[int] | None = None
    ) -> Self:
        """The layout in a UTF-8 file or `maps.yaml:name`. A string with a line break is a layout itself."""
        if isinstance(source, str) and "\n" in source:
            return cls(source, needs_goal, goal)
        try:
            return cls(read_text(os.fspath(source)), needs_goal, goal)
        except OSError as error:
            raise UsageError(f"cannot read layout {os.fspath(source)!r}: {error.strerror}") from None
        except UnicodeDecodeError:
            raise UsageError(f"{source}: not UTF-8 text; save it as UTF-8") from None
        except UsageError as error:
            raise UsageError(f"{source}: {error}") from None


def as_text(cells: np.ndarray) -> str:
    """`cells` [rows, columns] in commzoo's symbols."""
    symbols = np.frombuffer(SYMBOLS.encode(), np.uint8)[cells]
    return "".join(row.tobytes().decode() + "\n" for row in symbols)


def _check_rows(rows: Rows, indent: int, legend: Legend) -> None:
    known = frozenset(legend.meanings)
    for number, row in rows.items():
        if not known.issuperset(row[indent:]):
            column = next(c for c in range(indent, len(row)) if row[c] not in known)
            raise UsageError(
                f"row {number}, column {column + 1}: unknown symbol {row[column]!r}; {legend.advice}"
            )
    widths = [len(row) - indent for row in rows.values()]
    if max(len(widths), *widths) > MAX_SIDE:
        raise UsageError(
            f"the layout has {len(widths):,} x {max(widths):,} cells; "
            f"the limit is {MAX_SIDE:,} x {MAX_SIDE:,}"
        )
    usual = max(widths, key=widths.count)  # so that a short first row is blamed, not all the others
    for number, width in zip(rows, widths, strict=True):
        if width != usual:
            raise UsageError(
                f"row {number}, column {indent + min(width, usual) + 1}: "
                f"this row is {width} wide, and others are {usual}"
            )


def _largest_region(cells: np.ndarray) -> np.ndarray:
    """A mask of the most open cells that reach each other. Among equals, one with a goal is taken."""
    from scipy.ndimage import label  # slow to import, and generated mazes never need it

    regions, count = label(cells != WALL)
    if count == 0:
        raise UsageError("the layout is all wall")
    sizes = np.bincount(regions.ravel()).astype(float)
    sizes[regions[cells == GOAL]] += 0.5
    return regions == 1 + sizes[1:].argmax()


def _move_goal(cells: np.ndarray, goal: Sequence[int]) -> None:
    """Make `goal` the only goal in `cells`."""
    numbers = checked("goal", goal, list[int])
    if len(numbers) != 2:
        raise UsageError(f"goal must be a row and a column, not {goal!r}")
    (row, column), (rows, columns) = numbers, cells.shape
    if not (0 <= row < rows and 0 <= column < columns):
        raise UsageError(
            f"goal {row} {column} is outside the layout, "
            f"whose rows are 0 to {rows - 1} and whose columns are 0 to {columns - 1}"
        )
    cells[cells == GOAL] = FREE
    if cells[row, column] != WALL:
        cells[row, column] = GOAL
    region = _largest_region(cells)
    if not region[row, column]:
        places = np.argwhere(region)
        nearest = places[np.abs(places - numbers).sum(axis=1).argmin()]
        fault = "a wall" if cells[row, column] == WALL else "walled off from the rest of the maze"
        raise UsageError(
            f"goal {row} {column} (row and column, from 0) is {fault}; "
            f"the nearest cell that would do is {nearest[0]} {nearest[1]}"
        )
