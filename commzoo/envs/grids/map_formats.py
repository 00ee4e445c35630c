"""The map formats that a layout may come in: commzoo's own, MovingAI's and POGEMA's."""

import re
import string
from difflib import get_close_matches
from typing import NamedTuple

from commzoo.errors import UsageError, one_line
from commzoo.paths import user_path

MAX_SIDE = 2048
_MAX_BYTES = 2 * MAX_SIDE**2  # leaves room for line ends, padding and blank lines
_NAMED_MAP = re.compile(r"(.*\.ya?ml):(.+)", re.IGNORECASE)
_HEADER_WORDS = "type", "height", "width"

type Rows = dict[int, str]
"""The lines of a text that are not blank, by their numbers from 1."""


class Legend(NamedTuple):
    """A format's symbols."""

    meanings: dict[str, str]
    """For each symbol, commzoo's own."""
    advice: str
    """What to tell a user who wrote another."""


OWN = Legend(
    {symbol: symbol.upper() for symbol in ".#~GXgx"},
    "use # wall, . free, ~ hard, G goal, X penalty",
)
MOVINGAI = Legend(
    dict.fromkeys(".GSgs", ".") | dict.fromkeys("@OTWotw", "#"),
    "a MovingAI map has . G S for ground, and @ O T W for obstacles",
)
POGEMA = Legend(
    dict.fromkeys(".@!" + string.ascii_lowercase, ".")
    | dict.fromkeys("$" + string.ascii_uppercase, "G")
    | {"#": "#"},
    "a POGEMA map has # for obstacles, and . @ $ ! or a letter for free cells",
)


def rows_and_legend(text: str) -> tuple[Rows, Legend]:
    """The rows of cells in `text`, without any header, and the symbols that they are written in."""
    lines = enumerate(text.removeprefix("\ufeff").splitlines(), start=1)
    rows = {number: line.rstrip() for number, line in lines if line.strip()}
    if not rows:
        raise UsageError("the layout is empty")
    if rows[min(rows)].split()[0].lower() in _HEADER_WORDS:
        return _below_header(rows), MOVINGAI
    symbols = set(text)
    if symbols >= {"a", "A"}:
        return rows, POGEMA
    if symbols & set("~GXgx"):  # POGEMA's letters start at a, so these are commzoo's
        return rows, OWN
    if symbols & set("$!") or symbols >= set("@#"):
        return rows, POGEMA
    if "@" in symbols:
        raise UsageError(
            "@ is a wall in MovingAI's maps and a free cell in POGEMA's; "
            "keep a MovingAI map's header, or write # for a wall and . for a free cell"
        )
    return rows, OWN


def _below_header(rows: Rows) -> Rows:
    """The rows of a MovingAI map, which must be as many and as wide as its header says."""
    end = next((number for number, row in rows.items() if row.strip().lower() == "map"), None)
    if end is None:
        raise UsageError("a MovingAI header ends with the line 'map', and this one has none")
    header = " ".join(row.lower() for number, row in rows.items() if number < end)
    below = {number: row for number, row in rows.items() if number > end}
    width = max((len(row.strip()) for row in below.values()), default=0)
    for name, found in (("height", len(below)), ("width", width)):
        stated = re.search(rf"\b{name}\s+([1-9][0-9]{{0,8}})\b", header)
        if not stated:
            raise UsageError(f"the MovingAI header needs a line such as '{name} 32'")
        if int(stated[1]) != found:
            raise UsageError(f"the header says {name} {stated[1]}, but the map's {name} is {found}")
    return below


def read_text(source: str) -> str:
    """The map in a UTF-8 file. `maps.yaml:name` is one of those in a POGEMA collection."""
    named = _NAMED_MAP.fullmatch(source)
    path = user_path(named[1] if named else source)
    with path.open("rb") as file:
        data = file.read(_MAX_BYTES + 1)
    if len(data) > _MAX_BYTES:
        raise UsageError(f"too large; the limit is {MAX_SIDE:,} x {MAX_SIDE:,} cells")
    if path.suffix.lower() in (".yaml", ".yml"):
        return _from_collection(data.decode(), named[2] if named else None)
    return data.decode()


def _from_collection(text: str, name: str | None) -> str:
    import yaml  # few layouts need it

    try:
        maps = yaml.load(text, yaml.BaseLoader)  # builds nothing but text, lists and tables
    except (yaml.YAMLError, RecursionError) as error:
        raise UsageError(f"not valid YAML: {one_line(error)}") from None
    if not (isinstance(maps, dict) and maps and all(isinstance(each, str) for each in maps.values())):
        raise UsageError("a POGEMA collection gives each map as 'name: |-' above its indented rows")
    first = next(iter(maps))
    if name is None and len(maps) > 1:
        raise UsageError(f"it holds {len(maps):,} maps; add one's name to the path, as in ':{first}'")
    if name is not None and name not in maps:
        nearest = get_close_matches(name, maps, n=1, cutoff=0)[0]  # there may be too many to list
        raise UsageError(f"it holds no map {name!r}; the nearest name is {nearest!r}")
    return "\n".join(maps[name or first].split())  # POGEMA ends a row at any white space
