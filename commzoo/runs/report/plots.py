"""Learning curves and scores as pictures."""

import io
from collections.abc import Mapping, Sequence
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, NullFormatter, StrMethodFormatter

from commzoo.runs.report.comparison import ALL_TASKS, Change, Row
from commzoo.runs.report.frontier import Point, frontier


class Key(NamedTuple):
    """What stands for a method in plots, in place of its name, which may be long."""

    number: int
    colour: str


def _over_steps(axes: Axes, ylabel: str) -> None:
    axes.set(xlabel="agent-steps", ylabel=ylabel, xlim=(0, None))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def _saved(figure: Figure, **options: Any) -> bytes:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(picture := io.BytesIO(), **options)
    return picture.getvalue()


def _as_svg(figure: Figure) -> bytes:
    return _saved(figure, format="svg", metadata={"Date": None})


def _draw_line(axes: Axes, x: Any, estimate: Sequence[Any], style: str, key: Key) -> None:
    """`estimate` holds the values and their bounds, which may be missing."""
    value, low, high = estimate
    axes.plot(x, value, style, color=key.colour, lw=1.8, label=str(key.number))
    if low is not None and None not in low:
        axes.fill_between(x, low, high, color=key.colour, alpha=0.18, lw=0)


def _draw_legend(axes: Axes, methods: int) -> None:
    if axes.lines:
        axes.legend(frameon=False, ncols=1 + methods // 5, handlelength=1.2, loc="best")


def _draw_scores(axes: Axes, rows: Sequence[Row], keys: Mapping[str, Key]) -> None:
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


def _draw_curves(axes: Axes, rows: Sequence[Row], keys: Mapping[str, Key]) -> None:
    for row in rows:
        if curve := row.curve():
            steps, returns = curve
            _draw_line(axes, steps, returns, "-" if len(steps) > 1 else "o", keys[row.method])
    _draw_legend(axes, len(rows))
    if not axes.lines:
        axes.text(0.5, 0.5, "no episode ended in training", ha="center", transform=axes.transAxes)
    _over_steps(axes, "return in training, IQM")


def plot_task(task: str, rows: Sequence[Row], keys: Mapping[str, Key]) -> bytes:
    """An SVG of the methods' scores, beside their curves if they are of one task."""
    if task == ALL_TASKS:
        figure = Figure((7, 0.9 + 0.35 * len(rows)), layout="constrained")
        _draw_scores(figure.subplots(), rows, keys)
    else:
        figure = Figure((10.5, 3.6), layout="constrained")
        curves, scores = figure.subplots(1, 2, width_ratios=(3, 2))
        _draw_curves(curves, rows, keys)
        _draw_scores(scores, rows, keys)
    return _as_svg(figure)


def plot_changes(rows: Sequence[Row], changes: Sequence[Change], keys: Mapping[str, Key]) -> bytes:
    """An SVG of the methods' scores at each of `changes`."""
    figure = Figure((6, 3.2), layout="constrained")
    axes = figure.subplots()
    for row in rows:
        scores = {place: each.score for place, change in enumerate(changes) if (each := row.under(change))}
        if scores:
            _draw_line(axes, list(scores), list(zip(*scores.values(), strict=True)), "o-", keys[row.method])
    _draw_legend(axes, len(rows))
    axes.set_xticks(range(len(changes)), [change.value for change in changes], parse_math=False)
    axes.set(ylabel="score, IQM")
    return _as_svg(figure)


def draw_frontiers(axes: Axes, points: Sequence[Point], keys: Mapping[str, Key] | None = None) -> None:
    """Scores over a logarithmic axis of bytes, with a frontier for each `comms`. Silence is a level line."""
    sending = [point for point in points if point.bytes_sent > 0]
    least, most = (
        min(each.bytes_sent for each in sending) / 1.5,
        1.5 * max(each.bytes_sent for each in sending),
    )
    styles = cycle(
        [("-", "o", "#0072b2"), ("--", "s", "#d55e00"), (":", "^", "#009e73"), ("-.", "D", "#aa4499")]
    )
    for comms, (line, marker, colour) in zip(sorted({each.comms for each in sending}), styles, strict=False):
        own = [point for point in sending if point.comms == comms]
        best = frontier(own)
        x, y = [each.bytes_sent for each in best], [each.score.value for each in best]
        colour = "0.45" if keys else colour  # the points then have their methods' colours
        label = comms.replace("$", r"\$")
        axes.step([*x, most], [*y, y[-1]], line, where="post", color=colour, lw=1.3)
        axes.plot([], [], line, marker=marker, ms=5, color=colour, label=label)
        for sent, (value, low, high), method, _ in own:
            shade = keys[method].colour if keys else colour
            axes.plot(sent, value, marker, color=shade, ms=5)
            if low is not None:
                axes.vlines(sent, low, high, shade, lw=2.5, alpha=0.3)
            if keys:
                number = str(keys[method].number)
                axes.annotate(number, (sent, value), (4, -11), textcoords="offset points", color=shade)
    for _, score, method, _ in (point for point in points if not point.bytes_sent):
        shade, name = (keys[method].colour, keys[method].number) if keys else ("0.45", method)
        axes.axhline(score.value, color=shade, lw=0.8, label=f"{name}: no bytes")
    axes.set(xscale="log", xlim=(least, most), xlabel="bytes sent per agent-step", ylabel="score, IQM")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if most < 300 * least else (1,)))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.legend(frameon=False, loc="best")


def plot_bytes(points: Sequence[Point], keys: Mapping[str, Key]) -> bytes:
    """An SVG of score against bytes sent."""
    figure = Figure((8, 4), layout="constrained")
    draw_frontiers(figure.subplots(), points, keys)
    return _as_svg(figure)


def save_curves(
    curves: Mapping[str, np.ndarray], levels: Mapping[str, float], title: str, path: Path
) -> None:
    """A PNG of single runs' `curves`, over a dashed line for each of the reference `levels`."""
    figure = Figure((7, 4.4), layout="constrained")
    axes = figure.subplots()
    for label, curve in curves.items():
        axes.plot(*curve, label=label, lw=2)
    for (label, level), style in zip(levels.items(), ("--", ":", "-."), strict=False):
        axes.axhline(level, color="0.4", ls=style, lw=1, label=label)
    axes.set(title=title)
    _over_steps(axes, "return per agent and episode")
    figure.legend(frameon=False, loc="outside lower center", ncols=2)
    path.write_bytes(_saved(figure, format="png", dpi=120))
