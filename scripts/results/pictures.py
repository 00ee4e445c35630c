"""Scores against packet loss and against bytes."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from scripts.pages import save_picture
from scripts.results.reports import BUDGETS, LOSSES, TASKS, Line, scripted_score, under_budget, under_loss


def _curve(axes: Axes, places: Sequence[float], found: Sequence[Line], label: str) -> None:
    figures = [[float(each[f"score_{part}"]) for each in found] for part in ("iqm", "low", "high")]
    value, low, high = np.array(figures) / scripted_score(found[0])
    (drawn,) = axes.plot(places, value, "o-", label=label)
    axes.fill_between(places, low, high, color=drawn.get_color(), alpha=0.2, lw=0)


def draw_channels(page: Path) -> None:
    figure = Figure((10, 3.6), layout="constrained")
    losses, budgets = figure.subplots(1, 2, sharey=True)
    for task, label in TASKS.items():
        _curve(losses, LOSSES, under_loss(task), label)
    losses.set(xlabel="share of messages lost", ylabel="score, as a share of the scripted team's")
    losses.set(xticks=LOSSES, ylim=(0, 1))
    places = range(len(BUDGETS) + 1)
    for team in "frozen", "raw":
        _curve(budgets, places, under_budget(team), f"Forage, {team}")
    budgets.set_xticks(places, [*map(str, BUDGETS), "no limit"])
    budgets.set_xlabel("bytes in a message")
    for axes in losses, budgets:
        axes.legend(frameon=False)
        axes.spines[["top", "right"]].set_visible(False)
    save_picture(figure, page, "channels")
