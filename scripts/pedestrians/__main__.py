"""Regenerate the table and the picture of the real crowd in docs/network.md.

RECORDING has the columns frame, person, x and y, in metres, as the ETH and UCY recordings do. Nothing reads
the person. Its first `--frames` are reported, and a scheme is pretrained on the rest.
"""

import argparse
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from commzoo import comms
from commzoo.jobs.pretrain import pretrain
from commzoo.pretrain.tables import read_frames
from scripts.pages import markdown, rewrite, save_picture
from scripts.pedestrians.scene import (
    DRIFT,
    NEAR,
    NOISE,
    PLACES,
    RANGE,
    Frame,
    Station,
    errors,
    nearest_pairs,
    watch,
)
from scripts.pedestrians.tracker import GRID, Tracker

type Array = np.ndarray
type Setting = tuple[str, Callable[[int], Station], int]  # a name, a maker of stations, and their width
PAGE, SEEDS = Path("docs/network.md"), (1, 2, 3)


class OwnReadings(comms.Sender):
    def choose(self, turn: comms.Turn) -> Array:
        return (turn.ages == 0) & (turn.hops == 0)


def pretrained(frames: Sequence[Array]) -> comms.Scheme:
    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder, "people.csv")
        rows = [np.insert(people, 0, number, axis=1) for number, people in enumerate(frames)]
        np.savetxt(table, np.concatenate(rows), delimiter=",")
        pretrain(data=str(table), capacity=64, noise=[NOISE], out=Path(folder, "scheme"))
        return comms.load(Path(folder, "scheme"))


def settings(other_frames: Sequence[Array]) -> list[Setting]:
    own, seen = pretrained(other_frames), np.concatenate(other_frames)
    shipped = partial(comms.Node, comms.load("pisa-384"), noise=[NOISE] * 2 + [0] * 4)
    declared, learned = partial(shipped, drift=[DRIFT] * 2 + [0] * 4), partial(comms.Node, own)
    return [
        ("plain tracker, memory 1", lambda _: Tracker(1), 2),
        ("plain tracker, memory 3", lambda _: Tracker(3), 2),
        ("plain tracker with exits, memory 1", lambda _: Tracker(1, seen), 2),
        ("plain tracker with exits, memory 3", lambda _: Tracker(3, seen), 2),
        ("`pisa-384`, no memory", declared, 6),
        ("`pisa-384`, memory 1", partial(declared, memory=1), 6),
        ("`pisa-384`, memory 3", partial(declared, memory=3), 6),
        ("`pisa-384`, memory 1, budget 60", partial(declared, memory=1, budget=60), 6),
        ("`pisa-384`, memory 1, no drift given", partial(shipped, memory=1), 6),
        ("pretrained, memory 1", partial(learned, memory=1), 2),
        ("pretrained, memory 3", partial(learned, memory=3), 2),
        ("pretrained, memory 1, budget 100", partial(learned, memory=1, budget=100), 2),
        ("pretrained, memory 1, budget 60", partial(learned, memory=1, budget=60), 2),
        ("pretrained, memory 1, budget 34", partial(learned, memory=1, budget=34), 2),
        (
            "pretrained, memory 1, sending what the tracker does",
            partial(learned, memory=1, send=OwnReadings, precision=GRID / 2),
            2,
        ),
        ("pretrained, `news`", partial(learned, send="news"), 2),
    ]


def draw(shown: dict[str, list[Frame]]) -> Figure:
    """The most crowded frame, as each kind of station knows it."""
    figure = Figure(figsize=(5 * len(shown), 4.9), layout="constrained")
    for axes, (name, frames) in zip(figure.subplots(1, len(shown)), shown.items(), strict=True):
        people, known, _ = max(frames, key=lambda frame: len(frame.people))
        found, real = nearest_pairs(people, known, NEAR)
        for place in PLACES:
            axes.add_patch(Circle(place, RANGE, color="0.8", fill=False, linewidth=0.7, zorder=0))
        axes.scatter(*PLACES.T, marker="^", color=["k"] + ["0.6"] * (len(PLACES) - 1), label="sensor")
        axes.scatter(*people.T, s=80, facecolors="none", edgecolors="0.4", label="person")
        axes.scatter(*known[real].T, s=14, color="C0", label="known")
        axes.scatter(
            *np.delete(people, found, 0).T, s=80, facecolors="none", edgecolors="C1", lw=2, label="missed"
        )
        axes.scatter(*np.delete(known, real, 0).T, marker="x", color="C3", label="ghost")
        axes.set(title=name.replace("`", ""), xlabel="metres", xlim=(-1, 16), ylim=(-1, 15), aspect=1)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center", frameon=False)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recording", type=Path)
    parser.add_argument("--frames", type=int, default=300)
    parser.add_argument("--write", action="store_true", help=f"put the table and the picture into {PAGE}")
    options = parser.parse_args()
    frames = read_frames(options.recording, [2, 3])
    if not 0 < options.frames < len(frames) - 1:
        parser.error(f"--frames must leave some of the {len(frames)} frames to pretrain on")

    table, shown = [["", "missed", "ghosts", "together (range of seeds)", "bytes a message"]], {}
    for name, make, width in settings(frames[options.frames :]):
        runs = [list(watch(frames[: options.frames], make, width, seed)) for seed in SEEDS]
        shares = np.array([errors(run) for run in runs])
        (missed, ghosts), totals = shares.mean(0), shares.sum(1)
        together = f"{totals.mean():.1%} ({totals.min():.1%} to {totals.max():.1%})"
        sent = np.mean([frame.bytes_sent for run in runs for frame in run])
        table.append([name, f"{missed:.1%}", f"{ghosts:.1%}", together, f"{sent:,.0f}"])
        if name in ("plain tracker with exits, memory 3", "pretrained, memory 3"):
            shown[name] = runs[0]
    if options.write:
        rewrite(PAGE, {"crowd": table})
        save_picture(draw(shown), PAGE, "crowd")
    else:
        print(markdown(table))


if __name__ == "__main__":
    main()
