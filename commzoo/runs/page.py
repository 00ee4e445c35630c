"""A comparison as one HTML page, which needs no other file, no network and no script."""

import base64
import io
from collections.abc import Mapping, Sequence
from functools import partial
from importlib.resources import files
from itertools import cycle, groupby
from typing import NamedTuple

import jinja2
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from commzoo.runs.comparison import ALL_TASKS, Change, Row

MARK = "<!-- commzoo report -->"
_MOST_COMPARED = 12  # methods in a matrix of probabilities, or a plot of curves
_COLOURS = "0072b2 d55e00 009e73 aa4499 b8860b 555555 3aa0d8 882255 6a8e23 332288 e0607e 8c564b"


class _Key(NamedTuple):
    """What stands for a method in plots, which so hold none of a user's text."""

    number: int
    colour: str


def _embedded(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _figure(value: float | None, form: str = "") -> str:
    if value is None:
        return ""
    return format(value, form or (".3f" if abs(value) < 1 else ".2f" if abs(value) < 100 else ",.0f"))


def _draw_scores(axes: Axes, rows: Sequence[Row], keys: Mapping[str, _Key]) -> None:
    axes.use_sticky_edges = False  # or a bar ends at the axis, and cuts its run's dot in half
    for place, row in enumerate(rows):
        colour, (value, low, high) = keys[row.method].colour, row.score
        if low is not None:
            axes.barh(place, high - low, 0.5, low, color=colour, alpha=0.25)
        axes.vlines(value, place - 0.25, place + 0.25, colour, lw=2.5)
        for scores in row.scores:
            axes.plot(scores, [place] * len(scores), "o", color=colour, ms=3.5, alpha=0.7)
    axes.set_yticks(range(len(rows)), [str(keys[row.method].number) for row in rows])
    axes.set(ylim=(len(rows) - 0.4, -0.6), ylabel="method", xlabel="score: each run, IQM and interval")


def _draw_curves(axes: Axes, rows: Sequence[Row], keys: Mapping[str, _Key]) -> None:
    for row in rows:
        if curve := row.curve():
            (steps, (value, low, high)), (number, colour) = curve, keys[row.method]
            axes.plot(steps, value, "-" if len(steps) > 1 else "o", color=colour, lw=1.8, label=str(number))
            if low is not None:
                axes.fill_between(steps, low, high, color=colour, alpha=0.18, lw=0)
    if axes.lines:
        axes.legend(frameon=False, ncols=1 + len(rows) // 5, handlelength=1.2, loc="best")
    else:
        axes.text(0.5, 0.5, "no episode ended in training", ha="center", transform=axes.transAxes)
    axes.set(xlabel="agent-steps", ylabel="return in training, IQM", xlim=(0, None))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def _draw_changes(
    axes: Axes, rows: Sequence[Row], changes: Sequence[Change], keys: Mapping[str, _Key]
) -> None:
    for row in rows:
        scores = {place: each.score for place, change in enumerate(changes) if (each := row.under(change))}
        if scores:
            (value, low, high), (number, colour) = zip(*scores.values(), strict=True), keys[row.method]
            axes.plot(list(scores), value, "o-", color=colour, lw=1.8, label=str(number))
            if None not in low:
                axes.fill_between(list(scores), low, high, color=colour, alpha=0.18, lw=0)
    if axes.lines:
        axes.legend(frameon=False, ncols=1 + len(rows) // 5, handlelength=1.2, loc="best")
    axes.set_xticks(range(len(changes)), [change.value for change in changes], parse_math=False)
    axes.set(ylabel="score, IQM")


def _plot_changes(rows: Sequence[Row], changes: Sequence[Change], keys: Mapping[str, _Key]) -> str:
    figure = Figure((6, 3.2), layout="constrained")
    _draw_changes(figure.subplots(), rows[:_MOST_COMPARED], changes, keys)
    return _as_image(figure)


def _plot(task: str, rows: Sequence[Row], keys: Mapping[str, _Key]) -> str:
    rows = rows[:_MOST_COMPARED]
    if task == ALL_TASKS:
        figure = Figure((7, 0.9 + 0.35 * len(rows)), layout="constrained")
        _draw_scores(figure.subplots(), rows, keys)
    else:
        figure = Figure((10.5, 3.6), layout="constrained")
        curves, scores = figure.subplots(1, 2, width_ratios=(3, 2))
        _draw_curves(curves, rows, keys)
        _draw_scores(scores, rows, keys)
    return _as_image(figure)


def _as_image(figure: Figure) -> str:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(picture := io.BytesIO(), format="svg", metadata={"Date": None})
    return _embedded(picture.getvalue(), "svg+xml")


def as_html(
    comparison: Mapping[str, Sequence[Row]],
    changes: Sequence[Change],
    films: Mapping[str, Mapping[str, bytes]],
    left_out: Mapping[str, str],
) -> bytes:
    """`films` are GIFs by task and method. `left_out` gives the cause for each run that is not compared."""
    methods = dict.fromkeys(row.method for rows in comparison.values() for row in rows)
    coloured = zip(methods, cycle(_COLOURS.split()))
    keys = {method: _Key(number, f"#{colour}") for number, (method, colour) in enumerate(coloured, 1)}
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    environment.filters["figure"] = _figure
    page = environment.from_string(files(__package__).joinpath("report.html").read_text("utf-8")).render(
        comparison=comparison,
        keys=keys,
        plots={task: _plot(task, rows, keys) for task, rows in comparison.items()},
        against={option: list(each) for option, each in groupby(changes, lambda change: change.option)},
        plot_changes=partial(_plot_changes, keys=keys),
        films={task: {m: _embedded(film, "gif") for m, film in by.items()} for task, by in films.items()},
        left_out=left_out,
        all_tasks=ALL_TASKS,
        most=_MOST_COMPARED,
    )
    return page.encode(errors="replace")
