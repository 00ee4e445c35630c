"""Learning curves as a picture."""

from collections.abc import Mapping
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from commzoo.runs.folder import Run


def save_curves(runs: Mapping[str, Run], levels: Mapping[str, float], title: str, path: Path) -> None:
    """Each run's return against its steps, over a dashed line for each of the reference `levels`."""
    figure = Figure(figsize=(7, 4.4), layout="constrained")
    axes = figure.subplots()
    for label, run in runs.items():
        points = [line for line in run.metrics() if "return" in line]
        axes.plot([line["steps"] for line in points], [line["return"] for line in points], label=label, lw=2)
    for (label, level), style in zip(levels.items(), ("--", ":", "-."), strict=False):
        axes.axhline(level, color="0.4", ls=style, lw=1, label=label)
    axes.set(xlabel="agent-steps", ylabel="return per agent and episode", title=title)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.set_xlim(left=0)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(frameon=False, loc="outside lower center", ncols=2)
    figure.savefig(path, dpi=120)
