"""A grid of options, as one named set of options for each cell."""

import json
import math
import re
import zlib
from collections.abc import Mapping
from functools import reduce
from itertools import product
from typing import Any

from commzoo import storage
from commzoo.errors import UsageError
from commzoo.options import dotted, nested, overlaid

MAX_RUNS = 10_000
_LONGEST_NAME = 120


def _word(value: Any) -> str:
    if isinstance(value, Mapping):
        return ",".join(f"{name.rpartition('.')[2]}={_word(each)}" for name, each in dotted(value).items())
    return value if isinstance(value, str) else json.dumps(value)


def _folder_name(cell: Mapping[str, Any]) -> str:
    """Readable, valid on any system, and the same whatever else the grid holds, in whatever order."""
    names = sorted(cell, key=lambda name: (name == "seed", name != "env", name))
    exact = ",".join(f"{name.removeprefix('env_options.')}={_word(cell[name])}" for name in names) or "run"
    safe = re.sub(r"[^\w=,.+-]+", "_", exact, flags=re.ASCII)[:_LONGEST_NAME].rstrip(".")
    return exact if safe == exact else f"{safe}-{zlib.crc32(exact.encode()):08x}"


def _axes(grid: Mapping[str, Any], cases: Mapping[str, Any]) -> dict[str, list[tuple[Any, dict[str, Any]]]]:
    """For each axis its values, each with the options that it sets, by dotted name."""
    axes = {
        name: [(value, dotted({name: value})) for value in (values if isinstance(values, list) else [values])]
        for name, values in dotted(grid).items()
    }
    setters = {name: f"grid.{axis}" for axis, values in axes.items() for _, each in values for name in each}
    for axis, named in cases.items():
        if not (isinstance(named, Mapping) and all(isinstance(each, Mapping) for each in named.values())):
            raise UsageError(f"each entry of cases.{axis} must be a table of options, as in NAME = {{...}}")
        if axis in axes:
            raise UsageError(f"{axis} is in both the grid and the cases")
        axes[axis] = [(name, dotted(options)) for name, options in named.items()]
        for name in {name for _, options in axes[axis] for name in options}:
            if (first := setters.setdefault(name, f"cases.{axis}")) != f"cases.{axis}":
                raise UsageError(f"{first} and cases.{axis} both set {name}")
    for axis, values in axes.items():
        if not values:
            raise UsageError(f"{'cases' if axis in cases else 'grid'}.{axis} has no values")
    return {axis: axes[axis] for axis in sorted(axes, key=lambda axis: axis != "seed")}


def cells(
    base: Mapping[str, Any], grid: Mapping[str, Any], cases: Mapping[str, Any] | None = None
) -> dict[str, dict[str, Any]]:
    """By folder name, `base` with each combination of the values in `grid`, whose tables may nest.

    A name may be dotted, as `channel.loss`. Each table in `cases` is one more axis, whose values are named
    sets of options. Seeds vary slowest, so that a sweep that is cut short has compared everything a little.
    """
    axes = _axes(**json.loads(storage.as_json({"grid": grid, "cases": cases or {}})))
    if (count := math.prod(map(len, axes.values()))) > MAX_RUNS:
        raise UsageError(f"the grid has {count:,} runs, and the limit is {MAX_RUNS:,}")
    found: dict[str, dict[str, Any]] = {}
    for chosen in product(*axes.values()):
        options = reduce(overlaid, map(nested, [base, *(each for _, each in chosen)]))
        folder = _folder_name({axis: value for axis, (value, _) in zip(axes, chosen, strict=True)})
        if found.setdefault(folder, options) != options:
            raise UsageError(f"two cells of the grid would share the folder {folder}")
    return found
