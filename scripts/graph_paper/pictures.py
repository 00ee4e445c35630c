"""The pictures of docs/graph-results.md. Lines are means over seeds, and bands are 95% intervals."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.ndimage import label
from scipy.spatial.distance import pdist

from commzoo.agents.linear import Lspi
from commzoo.agents.linear.successor import successor_representation
from commzoo.envs.grids.layout import WALL
from commzoo.envs.grids.walking import MOVES
from commzoo.envs.mazes.env import FourRoomEnv, MazeEnv
from commzoo.envs.mazes.mdp import greedy
from commzoo.envs.render.canvas import INK, PALETTE
from commzoo.envs.render.grids import COLOURS
from commzoo.pretrain import bases
from scripts.graph_paper import mazes, tasks
from scripts.graph_paper.results import REWARD, Results, interval
from scripts.plots import log_axis, with_legend

_legend = partial(with_legend, loc="outside right center")
_STYLES: dict[str, tuple[str, str]] = {
    **{arm: (colour, "-") for arm, colour in zip(mazes.LEARNED, PALETTE, strict=False)},
    **{f"task {task}": (colour, "-") for task, colour in zip(tasks.TASKS, PALETTE[4:], strict=True)},
    "random": ("0.6", "-"),
    "one-hot": (INK, "-"),
    "pvf, true graph": (PALETTE[1], "--"),
    "pvf, walls kept": (PALETTE[1], ":"),
    "state2vec, no discount": (PALETTE[3], "--"),
    "state2vec, pairs": (PALETTE[3], ":"),
    tasks.ONE_HOT_AHEAD: (INK, "--"),
    tasks.SUCCESSORS: (PALETTE[7], "--"),
    tasks.GPI: (PALETTE[7], ":"),
}


def _line(axes: Axes, name: str, x: Sequence[int], values: np.ndarray) -> None:
    """`values` is [seeds, len(x)]."""
    (mean, low, high), (colour, dashes) = interval(values), _STYLES[name]
    axes.plot(x, mean, dashes, color=colour, label=name, lw=1.6)
    axes.fill_between(x, low, high, color=colour, alpha=0.13, lw=0)
    axes.spines[["top", "right"]].set_visible(False)


def dimension(results: Results) -> Figure:
    figure = Figure(figsize=(9, 5.4), layout="constrained")
    for row, learner in zip(
        figure.subplots(2, 2, sharex=True, sharey=True), ("lspi", "softmax"), strict=True
    ):
        for axes, maze in zip(row, mazes.SMALL, strict=True):
            for arm in mazes.ARMS:
                steps = [results.by_dimension[f"{maze}/{arm}/{dim}/{learner}"] for dim in mazes.DIMS]
                _line(axes, arm, mazes.DIMS, np.transpose(steps))
            axes.axhline(MazeEnv(maze).mdp.least_steps(100), color=INK, lw=0.8, ls="-.", label="optimal")
            axes.set(title=f"{maze}, {learner}", xlabel="dimension", ylabel="mean steps", ylim=(0, 102))
            log_axis(axes, [3, 5, 10, 20, 30, 50, 70])
            axes.label_outer()
    return _legend(figure)


def values(_: Results) -> Figure:
    figure, arms = (
        Figure(figsize=(9, 3.9), layout="constrained"),
        ("optimal", "geodesic", "pvf", "node2vec", "vgae"),
    )
    for row, name in zip(figure.subplots(2, len(arms)), mazes.SMALL, strict=True):
        env = MazeEnv(name)
        maze, samples = env.maze, bases.sample(env, 100, 100, 0)
        for axes, arm in zip(row, arms, strict=True):
            if arm == "optimal":
                q = env.mdp.value_iteration(0.8)
            else:
                q = Lspi().fit(bases.fit(arm, samples, dim=20).vectors, samples).scores
            grid = maze.on_grid(np.where(maze.goals, maze.rewards, q.max(axis=1)).clip(0))
            image = axes.imshow(
                grid, colormaps["YlGnBu_r"].with_extremes(bad=COLOURS[WALL]), vmin=0, vmax=100
            )
            (rows, columns), (down, right) = (
                maze.places[~maze.goals].T,
                MOVES[1:][q.argmax(axis=1)][~maze.goals].T,
            )
            axes.quiver(columns, rows, right, -down, color="white", pivot="middle", scale=17, width=0.009)
            axes.set_title(f"{arm}: {env.mdp.score(greedy(q), 100).steps:.1f} steps", fontsize=10)
            axes.set_axis_off()
    figure.colorbar(image, ax=figure.axes, label="value", shrink=0.7)
    return figure


def components(_: Results) -> Figure:
    env, figure = FourRoomEnv(reward_free=True), Figure(figsize=(8, 3.5), layout="constrained")
    maze, exact = env.maze, successor_representation(env.mdp)
    learned = bases.fit("state2vec", bases.sample(env, 300, 100, 0), dim=50).vectors
    blocked = maze.targets == np.arange(len(exact))[:, None]
    doors = (blocked[:, :2] & blocked[:, 2:]).any(axis=1)
    rooms = label(maze.on_grid(1.0 * ~doors, 0))[0][tuple(maze.places.T)]
    colours = np.array([INK, *PALETTE])[rooms]
    likeness = np.corrcoef(pdist(exact), pdist(learned))[0, 1]
    key, *panels = figure.subplots(1, 3, width_ratios=(1, 2.5, 2.5))
    key.scatter(maze.places[:, 1], -maze.places[:, 0], c=colours, marker="s", s=36)
    key.set(aspect="equal", title="states")
    key.set_axis_off()
    titles = "exact successor representation", f"state2vec, d = 50\ndistances correlate at {likeness:.2f}"
    for axes, vectors, title in zip(panels, (exact, learned), titles, strict=True):
        left, spread, _axes = np.linalg.svd(vectors - vectors.mean(axis=0), full_matrices=False)
        axes.scatter(*(left * spread).T[:2], c=colours, s=16)
        axes.set(title=title, xticks=[], yticks=[], xlabel="first component", ylabel="second component")
    return figure


def transfer(results: Results) -> Figure:
    figure = Figure(figsize=(10.5, 5.2), layout="constrained")
    for row, learner in zip(
        figure.subplots(2, 3, sharex="col", sharey=True), ("lspi", "softmax"), strict=True
    ):

        def rewards(keys: list[str], learner: str = learner) -> np.ndarray:
            return np.transpose([results.transfer[f"{key}/{learner}"][:, REWARD] for key in keys])

        for task in tasks.TASKS:
            by_episodes = rewards([f"state2vec/50/{task}/{count}" for count in tasks.EPISODES])
            _line(
                row[0], f"task {task}", tasks.DIMS, rewards([f"state2vec/{d}/{task}/300" for d in tasks.DIMS])
            )
            _line(row[1], f"task {task}", tasks.EPISODES, by_episodes)
        for arm in tasks.EMBEDDINGS:
            _line(row[2], arm, tasks.DIMS, rewards([f"{arm}/{d}/a/300" for d in tasks.DIMS]))
        labels = ("state2vec", "dimension"), ("state2vec, d = 50", "episodes"), ("task a", "dimension")
        for axes, (title, along) in zip(row, labels, strict=True):
            axes.set(title=f"{title}, {learner}", xlabel=along, ylabel="return", ylim=(-5, 103))
            log_axis(axes, [5, 10, 20, 50, 100] + [300] * (along == "episodes"))
            axes.label_outer()
    return _legend(figure)


def efficiency(results: Results) -> Figure:
    figure = Figure(figsize=(8, 4), layout="constrained")
    axes = figure.subplots()
    for arm in (*tasks.ARMS, tasks.GPI):
        _line(axes, arm, tasks.SIZES, results.efficiency[arm][..., REWARD].mean(axis=1))
    axes.set(xscale="log", xlabel="task samples", ylabel="return, mean of the four tasks", ylim=(0, 103))
    return _legend(figure)


PICTURES = dimension, values, components, transfer, efficiency
