"""Reading a table of detections: one row for each object in each frame, as CSV or plain text."""

import csv
import json
import math
import re
from array import array
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from commzoo.errors import UsageError, one_line, unknown
from commzoo.paths import user_path

type Array = np.ndarray
MAX_BYTES = 2**28
MAX_FRAMES = 1_000_000
_HASH = re.compile(r"#(?!N/A|[A-Z/0]+[!?])")  # a spreadsheet's errors, such as #DIV/0!, start no comment
_COMMENT = re.compile(rf"\s*({_HASH.pattern}|%|//)+")
_BLANK = re.compile(r"[\s,;|\"\x1a]*")
_NUMBER = re.compile(r"[-+\N{MINUS SIGN}]?(\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?|nan?|inf", re.IGNORECASE)
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_FRAME_NAME = re.compile(r"frame[ _-]?(id|idx|index|no|num|number)?")


class _Row(NamedTuple):
    line: int
    cells: list[str]


def read_frames(path: str | Path, columns: Sequence[int | str] | None = None) -> list[Array]:
    """The objects of consecutive frames, each float64 [n, width]. A frame without rows has n = 0.

    A row's frame number or time is in the column named `frame`, or else in the first. Frames may be numbered
    in any even steps, and rows may come in any order. `columns` chooses an object's columns, by their names
    or by their places counted from 0. The default is all but the frame's.
    """
    path = user_path(path)
    try:
        table = _numbers(_lines(path), columns)
        return _by_frame(_frame_indices(table[:, 0]), table[:, 1:])
    except (OSError, csv.Error, UsageError) as error:
        raise UsageError(f"cannot read {path}: {one_line(error)}") from error


def _lines(path: Path) -> list[str]:
    with path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise UsageError(f"it is longer than the limit of {MAX_BYTES:,} bytes")
    text = data.decode(json.detect_encoding(data), "replace")  # which knows UTF-8, -16 and -32
    if "\0" in text:
        raise UsageError("it is not text; save the table as CSV, or sets as a .npy file")
    return text.splitlines()


def _numbers(lines: list[str], columns: Sequence[int | str] | None) -> Array:
    """[rows, 1 + width]: each row's frame, then its object. That is NaN in a row that only names a frame."""
    start = next((k for k, line in enumerate(lines) if _starts_table(line)), None)
    if start is None:
        raise UsageError("it has no row of numbers: a frame's number, and then an object's columns")
    delimiter = _delimiter(lines[start])
    rows = _rows(lines, start, delimiter)
    first = next(rows)
    names = _header(lines[:start], delimiter, len(first.cells))
    count = len(names or first.cells)
    chosen, values = _chosen(names, count, columns), array("d")
    commas: list[tuple[int, str]] = []  # one cell that could hold thousands, or else one that could not
    for line, cells in chain([first], rows):
        if cells == names:  # files that were joined each bring their header
            continue
        if len(cells) == chosen[0] + 1 and not any(cells[:-1]):
            values.extend([_number(cells[-1], line), *[math.nan] * (len(chosen) - 1)])
            continue
        if names and delimiter != " ":
            cells += [""] * (count - len(cells))
        if len(cells) != count:
            raise UsageError(f"line {line} has {len(cells)} columns, not {count}")
        for cell in (cells[k] for k in chosen):
            values.append(_number(cell, line))
            if "," in cell and not (commas and _MAYBE_THOUSANDS.fullmatch(cell)):
                commas = [(line, cell)]
    if commas and delimiter != ";" and _MAYBE_THOUSANDS.fullmatch(commas[0][1]):
        line, cell = commas[0]
        raise UsageError(f"line {line}: {cell} may be thousands or a fraction; write numbers without commas")
    return np.frombuffer(values).reshape(-1, len(chosen))


def _starts_table(line: str) -> bool:
    """Whether `line` is a row of numbers, unlike a title or a header."""
    numeric = [bool(_NUMBER.fullmatch(word)) for word in re.findall(r"[^\s,;|\"']+", line)]
    if _COMMENT.match(line) or not numeric:
        return False
    if numeric[0]:  # a title may start with a year, but then words follow it
        return sum(numeric) > 1 or _delimiter(line) != " "
    return 2 * sum(numeric) > len(numeric)


def _delimiter(line: str) -> str:
    """A comma separates columns only where nothing else does, since it may also be a decimal mark."""
    line = _HASH.split(line)[0].strip()
    for delimiter in ";\t|":
        if delimiter in line:
            return delimiter
    spaced = re.search(r"[^\s,]\s+[^\s,]", line) and all(each.count(",") < 2 for each in line.split())
    return " " if spaced else ","


def _cells(line: str, delimiter: str) -> list[str]:
    if delimiter == " ":
        line = " ".join(line.split())
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    cells = [cell.strip().strip("'") for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _rows(lines: list[str], start: int, delimiter: str) -> Iterator[_Row]:
    for number, line in enumerate(lines[start:], start + 1):
        if not (_BLANK.fullmatch(line) or _COMMENT.match(line)):
            yield _Row(number, _cells(_HASH.split(line)[0], delimiter))


def _header(above: Iterable[str], delimiter: str, count: int) -> list[str]:
    """The columns' names, if the last line above the numbers has them. `np.savetxt` makes it a comment."""
    for line in reversed([line for line in above if not _BLANK.fullmatch(line)]):
        comment = _COMMENT.match(line)
        text = line[comment.end() :] if comment else line
        for names in _cells(text, delimiter), _cells(text, _delimiter(text)):
            if len(names) == count or (len(names) > count and delimiter != " " and not comment):
                return names
    return []


def _chosen(names: list[str], count: int, columns: Sequence[int | str] | None) -> list[int]:
    """The places of the frame's column and then of the object's."""
    keys = [name.casefold() for name in names]
    skipped = int(keys[:1] in ([""], ["unnamed: 0"]))  # the row numbers that pandas and R write
    frame = next((k for k, key in enumerate(keys) if _FRAME_NAME.fullmatch(key)), skipped)
    if columns is None:
        places = [k for k in range(skipped, count) if k != frame]
    else:
        places = [_place(str(column), names, count) for column in columns]
    if not places:
        raise UsageError("it needs a column for the frame and at least one for the object")
    if len({frame, *places}) <= len(places):
        raise UsageError(f"columns must differ from each other, and from the frame's, which is {frame}")
    return [frame, *places]


def _place(column: str, names: list[str], count: int) -> int:
    if re.fullmatch(r"-?[0-9]{1,9}", column):
        if not 0 <= int(column) < count:
            raise UsageError(f"it has no column {column}, only 0 to {count - 1}")
        return int(column)
    if not names:
        raise UsageError(f"it has no header, so choose column {column!r} by its place, counted from 0")
    places = [k for k, name in enumerate(names) if name == column] or [
        k for k, name in enumerate(names) if name.casefold() == column.casefold()
    ]
    if len(places) > 1:
        raise UsageError(f"{len(places)} columns are named {column!r}; choose one by its place")
    if not places:
        raise unknown("column", column, names)
    return places[0]


def _number(cell: str, line: int) -> float:
    try:
        value = float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise UsageError(f"line {line}: {cell[:40]!r} is not a number; mend it, or choose other `columns`")
    return value


def _frame_indices(stamps: Array) -> Array:
    """0, 1, 3 from frame numbers such as 10, 20, 40, or from times such as 0.033, 0.067, 0.133."""
    distinct, which = np.unique(stamps, return_inverse=True)
    gaps = np.diff(distinct)
    steps = _steps(gaps) if len(gaps) else gaps
    if steps.sum() >= MAX_FRAMES:
        raise UsageError(f"it spans {steps.sum() + 1:,.0f} frames, and the limit is {MAX_FRAMES:,}")
    return np.r_[0, steps.cumsum()].astype(np.int64)[which]


def _steps(gaps: Array) -> Array:
    """How many frames each gap between two stamps spans."""
    whole = (gaps == gaps.round()).all() and gaps.max() < 2**53
    divisor = np.gcd.reduce(gaps.astype(np.int64)) if whole else 0
    if divisor > 1 or (whole and gaps.min() < 10):  # larger numbers with no divisor are a clock's
        return gaps / divisor
    steps = gaps / gaps[gaps < 1.5 * gaps.min()].mean()
    if (np.abs(steps - steps.round()) > 0.2 * steps.round()).any() or np.median(steps) > 4:
        raise UsageError(
            f"its frames are not evenly spaced, but {gaps.min():g} to {gaps.max():g} apart; "
            "the first column, or one named `frame`, must number them"
        )
    return steps.round()


def _by_frame(indices: Array, objects: Array) -> list[Array]:
    real = ~np.isnan(objects[:, 0])
    sizes = np.bincount(indices[real], minlength=indices.max() + 1)
    return np.split(objects[real][indices[real].argsort(kind="stable")], sizes.cumsum()[:-1])
