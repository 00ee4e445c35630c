"""Mazes written as text: `#` wall, `.` free, `~` hard to enter, `G` goal, `X` penalty."""

import os
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from commzoo.errors import UsageError
from commzoo.paths import user_path

SYMBOLS = ".#~GX"
FREE, WALL, HARD, GOAL, PENALTY = range(len(SYMBOLS))
MAX_SIDE = 1000
_MAX_BYTES = 4 * MAX_SIDE**2  # leaves room for line ends, padding and blank lines
_SPELLINGS = frozenset(SYMBOLS + SYMBOLS.lower())


@dataclass(frozen=True)
class Layout:
    """A rectangle of at most 1,000 x 1,000 cells, whose open cells all reach each other.

    Letter case, line ends, a byte-order mark, blank lines, trailing spaces and a common indent do not
    matter. Beyond the edge is wall. In errors, row and column count from 1, as a text editor does.
    """

    text: str
    """Once built: upper case, with a newline after each row and no other white space."""
    needs_goal: bool = field(default=False, repr=False, compare=False)
    cells: np.ndarray = field(init=False, repr=False, compare=False)
    """Read-only uint8 [rows, columns] of FREE, WALL, HARD, GOAL and PENALTY. Row 0 is the top."""

    def __post_init__(self) -> None:
        lines = enumerate(self.text.removeprefix("\ufeff").splitlines(), start=1)
        rows = {number: line.rstrip() for number, line in lines if line.strip()}
        if not rows:
            raise UsageError("the layout is empty")
        indent = min(len(row) - len(row.lstrip()) for row in rows.values())
        _check_shape(rows, indent)
        text = "".join(row[indent:].upper() + "\n" for row in rows.values())
        symbols = np.frombuffer(text.encode(), np.uint8).reshape(len(rows), -1)[:, :-1]
        cells = np.argmax([symbols == ord(symbol) for symbol in SYMBOLS], axis=0).astype(np.uint8)
        _check_connected(cells, list(rows), indent)
        if self.needs_goal and GOAL not in cells:
            raise UsageError(
                f"no goal from row {min(rows)}, column {indent + 1} to row {max(rows)}, "
                f"column {indent + cells.shape[1]}; mark a cell with G"
            )
        cells.flags.writeable = False
        object.__setattr__(self, "text", text)
        object.__setattr__(self, "cells", cells)

    @classmethod
    def read(cls, source: str | os.PathLike[str], needs_goal: bool = False) -> Self:
        """The layout in a UTF-8 file. A string with a line break in it is the layout itself."""
        if isinstance(source, str) and "\n" in source:
            return cls(source, needs_goal)
        try:
            with user_path(source).open("rb") as file:
                data = file.read(_MAX_BYTES + 1)
            if len(data) > _MAX_BYTES:
                raise UsageError(f"too large; the limit is {MAX_SIDE:,} x {MAX_SIDE:,} cells")
            return cls(data.decode(), needs_goal)
        except OSError as error:
            raise UsageError(f"cannot read layout {os.fspath(source)!r}: {error.strerror}") from None
        except UnicodeDecodeError:
            raise UsageError(f"{source}: not UTF-8 text; save it as UTF-8") from None
        except UsageError as error:
            raise UsageError(f"{source}: {error}") from None


def _check_shape(rows: dict[int, str], indent: int) -> None:
    for number, row in rows.items():
        if not _SPELLINGS.issuperset(row[indent:]):
            column = next(c for c in range(indent, len(row)) if row[c] not in _SPELLINGS)
            raise UsageError(
                f"row {number}, column {column + 1}: unknown symbol {row[column]!r}; "
                "use # wall, . free, ~ hard, G goal, X penalty"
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


def _check_connected(cells: np.ndarray, numbers: list[int], indent: int) -> None:
    from scipy.ndimage import label  # slow to import, and generated mazes never need it

    parts, count = label(cells != WALL)
    if count == 0:
        raise UsageError("the layout is all wall")
    if count > 1:
        largest = 1 + np.bincount(parts.ravel())[1:].argmax()
        stranded, main = (
            np.argwhere(part)[0] for part in ((parts > 0) & (parts != largest), parts == largest)
        )
        here, there = (
            f"row {numbers[row]}, column {indent + column + 1}" for row, column in (stranded, main)
        )
        raise UsageError(f"{here}: this cell cannot be reached from {there}; open a way to it, or make it #")
