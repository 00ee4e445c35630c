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
from commzoo.options import dotted, overlaid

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


def cells(base: Mapping[str, Any], grid: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """By folder name, `base` with each combination of the values in `grid`, whose tables may nest.

    A name may be dotted, as `channel.loss`.
    Seeds vary slowest, so that a sweep that is cut short has compared everything a little.
    """
    axes = dotted(json.loads(storage.as_json(grid)))
    axes = {name: axes[name] for name in sorted(axes, key=lambda name: name != "seed")}
    lists = [values if isinstance(values, list) else [values] for values in axes.values()]
    for name, values in zip(axes, lists, strict=True):
        if not values:
            raise UsageError(f"grid.{name} has no values")
    if (count := math.prod(map(len, lists))) > MAX_RUNS:
        raise UsageError(f"the grid has {count:,} runs, and the limit is {MAX_RUNS:,}")
    found: dict[str, dict[str, Any]] = {}
    for chosen in product(*lists):
        cell, options = dict(zip(axes, chosen, strict=True)), dict[str, Any]()
        for name, value in (*base.items(), *cell.items()):
            options = overlaid(options, reduce(lambda inner, key: {key: inner}, name.split(".")[::-1], value))
        if found.setdefault(folder := _folder_name(cell), options) != options:
            raise UsageError(f"two cells of the grid would share the folder {folder}")
    return found
