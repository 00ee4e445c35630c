"""The pictures of docs/pisa-paper.md."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle
from torch import Tensor

from commzoo.comms.algebra import interpolate
from commzoo.comms.codecs import Codec
from scripts.pisa_paper.training import TEST_SEED
from scripts.plots import log_axis, with_legend

STYLES = {
    "pisa": ("#0072B2", "o"),
    "pca": ("#D55E00", "s"),
    "pisa-mlp": ("#009E73", "^"),
    "gru": ("#CC79A7", "v"),
    "dspn": ("#E69F00", "D"),
    "tspn": ("#56B4E9", "P"),
    "sort-pad": ("#333333", "x"),
    "min-max": ("#999999", "+"),
    "pisa-unranked": ("#882255", "o"),
    "pisa-hungarian": ("#999933", "s"),
    "pisa-deepsets": ("#332288", "D"),
}
FLOOR = 1e-7  # below this, a curve shows only float32 rounding
_legend = partial(with_legend, loc="outside lower center", ncols=5)


def _grid(rows: int, columns: int, width: float, height: float) -> tuple[Figure, np.ndarray]:
    figure = Figure((width * columns, height * rows), dpi=100, layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False)


def _curves(axes: Axes, x: Sequence[float], errors: Mapping[str, Sequence[float]], title: str) -> None:
    for name, error in errors.items():
        colour, marker = STYLES[name]
        axes.plot(x, np.maximum(error, FLOOR), color=colour, marker=marker, markersize=4, label=name)
    axes.set(yscale="log", title=title)
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)


def by_size(panels: Mapping[str, Mapping[str, Sequence[float]]]) -> Figure:
    figure, grid = _grid(1, len(panels), 3.7, 4.2)
    for axes, (title, errors) in zip(grid[0], panels.items(), strict=True):
        _curves(axes, range(1, 17), errors, title)
        axes.set(xlabel="objects in the set", xticks=[1, 4, 8, 12, 16], ylim=(FLOOR / 2, 2))
    grid[0, 0].set_ylabel(f"MSE (drawn no lower than {FLOOR:g})")
    return _legend(figure)


def by_bytes(curves: Mapping[str, Mapping[str, Sequence[float]]]) -> Figure:
    figure, grid = _grid(2, 3, 3.7, 3.2)
    for axes, (title, curve) in zip(grid.flat, curves.items(), strict=True):
        _curves(axes, curve["bytes"], {name: curve[name] for name in curve if name != "bytes"}, title)
        axes.set_xlabel("bytes for a full set")
        log_axis(axes, curve["bytes"])
    for axes in grid[:, 0]:
        axes.set_ylabel("standardised MSE")
    return _legend(figure)


def _circles(axes: Axes, x: Tensor, filled: bool = True) -> None:
    """An object is a place, a radius and a colour."""
    for row in x[x[:, 2].argsort(descending=True)]:
        radius, *colour = (1.5 * row[2:]).sigmoid().tolist()
        look = {"color": colour, "alpha": 0.8, "lw": 0} if filled else {"fill": False, "lw": 0.6}
        axes.add_patch(Circle((row[0].item(), row[1].item()), 0.1 + 0.5 * radius, **look))
    axes.set(xlim=(-3, 3), ylim=(-3, 3), xticks=[], yticks=[], aspect=1)


def _decoded(codec: Codec, z: Tensor) -> Tensor:
    x, mask = codec.decode(z)
    return x[mask]


def _random_sets(*sizes: int) -> list[Tensor]:
    rng = np.random.default_rng(TEST_SEED)
    return [torch.from_numpy(rng.standard_normal((size, 6), np.float32)) for size in sizes]


def reconstructions(codecs: Mapping[int, Mapping[str, Codec]]) -> Figure:
    """`codecs` by latent and name. Outlines mark the true circles."""
    cases = [(latent, x) for latent in codecs for x in _random_sets(5, 13)]
    figure, grid = _grid(len(cases), 1 + len(codecs[cases[0][0]]), 1.55, 1.6)
    for row, (latent, x) in zip(grid, cases, strict=True):
        _circles(row[0], x)
        row[0].set_ylabel(f"{len(x)} in latent {latent}")
        for axes, codec in zip(row[1:], codecs[latent].values(), strict=True):
            _circles(axes, _decoded(codec, codec.encode(x)))
            _circles(axes, x, filled=False)
    for axes, name in zip(grid[0], ["input", *codecs[cases[0][0]]], strict=True):
        axes.set_title(name)
    return figure


def interpolations(codecs: Mapping[str, Codec]) -> Figure:
    start, end = _random_sets(6, 6)
    shares = np.linspace(0, 1, 7).tolist()
    figure, grid = _grid(len(codecs), len(shares), 1.5, 1.5)
    for row, (name, codec) in zip(grid, codecs.items(), strict=True):
        row[0].set_ylabel(name)
        for axes, share in zip(row, shares, strict=True):
            _circles(axes, _decoded(codec, interpolate(codec, codec.encode(start), codec.encode(end), share)))
        _circles(row[0], start, filled=False)
        _circles(row[-1], end, filled=False)
    for axes, share in zip(grid[0], shares, strict=True):
        axes.set_title(f"{share:.2f}")
    return figure


def digit_rows(rows: Mapping[str, Tensor]) -> Figure:
    """Each row is one set of images, [n, 1, 32, 32]."""
    figure, grid = _grid(len(rows), 1, 10, 0.62)
    for axes, (name, images) in zip(grid[:, 0], rows.items(), strict=True):
        axes.imshow(torch.cat([*images[:, 0]], 1), cmap="gray_r", vmin=0, vmax=1)
        axes.set(xticks=[], yticks=[])
        axes.set_ylabel(name, rotation=0, ha="right", va="center")
    return figure
