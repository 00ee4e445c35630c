"""A comparison as one HTML page, which needs no other file, no network and no script."""

import base64
from collections.abc import Mapping, Sequence
from importlib.resources import files
from itertools import cycle, groupby

import jinja2

from commzoo.runs.report.comparison import ALL_TASKS, Change, Row
from commzoo.runs.report.frontier import points_of
from commzoo.runs.report.plots import Key, plot_bytes, plot_changes, plot_task

MARK = "<!-- commzoo report -->"
_MOST_COMPARED = 12  # methods in a matrix of probabilities, or a plot of curves
_COLOURS = "0072b2 d55e00 009e73 aa4499 b8860b 555555 3aa0d8 882255 6a8e23 332288 e0607e 8c564b"


def _embedded(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _figure(value: float | None, form: str = "") -> str:
    if value is None:
        return ""
    return format(value, form or (".3f" if abs(value) < 1 else ".2f" if abs(value) < 100 else ",.0f"))


def as_html(
    comparison: Mapping[str, Sequence[Row]],
    changes: Sequence[Change],
    films: Mapping[str, Mapping[str, bytes]],
    left_out: Mapping[str, str],
) -> bytes:
    """The page, from the template page.html.

    `films` are GIFs by task and method. `left_out` gives the cause for each run that is not compared.
    """
    methods = dict.fromkeys(row.method for rows in comparison.values() for row in rows)
    coloured = zip(methods, cycle(_COLOURS.split()))
    keys = {method: Key(number, f"#{colour}") for number, (method, colour) in enumerate(coloured, 1)}
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {"figure": _figure, "embedded": _embedded}
    page = environment.from_string(files(__package__).joinpath("page.html").read_text("utf-8")).render(
        comparison=comparison,
        keys=keys,
        against={option: list(each) for option, each in groupby(changes, lambda change: change.option)},
        plot_task=plot_task,
        plot_changes=plot_changes,
        plot_bytes=plot_bytes,
        points={task: points_of(rows, changes) for task, rows in comparison.items()},
        films=films,
        left_out=left_out,
        all_tasks=ALL_TASKS,
        most=_MOST_COMPARED,
    )
    return page.encode(errors="replace")
