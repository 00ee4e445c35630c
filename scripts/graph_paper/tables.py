"""The tables of docs/graph-results.md. A cell is a mean over seeds, with its 95% interval."""

import numpy as np

from commzoo.envs.mazes.env import MazeEnv
from commzoo.pretrain import bases
from commzoo.pretrain.bases.graph import sampled_graph, slide_values, smoothness, true_graph
from scripts.graph_paper import mazes, tasks
from scripts.graph_paper.results import SUCCESS, Results, interval
from scripts.pages import Table


def _cell(values: np.ndarray, form: str = ".1f", geometric: bool = False) -> str:
    found = np.exp(interval(np.log(values))) if geometric else interval(values)
    mean, low, high = (format(each, form) for each in found)
    return mean if low == high else f"{mean} ({low} to {high})"


def least_dimension(results: Results) -> Table:
    columns = [(maze, learner) for learner in ("lspi", "softmax") for maze in mazes.SMALL]
    least = {maze: MazeEnv(maze).mdp.least_steps(100) for maze in mazes.SMALL}

    def first(arm: str, maze: str, learner: str) -> str:
        means = {dim: results.by_dimension[f"{maze}/{arm}/{dim}/{learner}"].mean() for dim in mazes.DIMS}
        return next((str(dim) for dim, mean in means.items() if mean <= 1.05 * least[maze]), "none")

    header = ["basis", *(f"{learner}, {maze}" for maze, learner in columns)]
    return [header, *([arm, *(first(arm, *column) for column in columns)] for arm in mazes.ARMS)]


def learners(results: Results) -> Table:
    names = "softmax", "softmax, 0.95", "lspi", "lspi, 0.95", "lspi, lookahead", "q-learning"
    columns = [(arm, maze) for arm in ("geodesic", "pvf") for maze in mazes.SMALL]
    rows = [
        [name, *(_cell(results.by_dimension[f"{maze}/{arm}/20/{name}"], ".2f") for arm, maze in columns)]
        for name in names
    ]
    return [["learner", *map(", ".join, columns)], *rows]


def ridge(results: Results) -> Table:
    def cells(maze: str, arm: str) -> list[str]:
        found = results.by_dimension[f"{maze}/{arm}/30/lspi"], results.by_ridge[f"{maze}/{arm}"]
        return [_cell(steps) for steps in found]

    header = ["basis", *(f"{maze}, ridge {size}" for maze in mazes.SMALL for size in ("0.1", "1e-6"))]
    rows = [[arm, *(cell for maze in mazes.SMALL for cell in cells(maze, arm))] for arm in mazes.LEARNED[:4]]
    return [header, *rows]


def unseen(results: Results) -> Table:
    rows = []
    for name, ratios in results.unseen.items():
        by_maze = ratios.mean(axis=0)
        within = f"{(by_maze <= 1.1).sum()} of {len(by_maze)}"
        rows.append([name, _cell(ratios.mean(axis=1), ".3f"), f"{by_maze.max():.3f}", within])
    return [["", "steps / optimal", "worst maze", "mazes within 10%"], *rows]


def smooth(_: Results) -> Table:
    env = MazeEnv("obstacles")
    signals = slide_values(env.maze), env.mdp.value_iteration(0.9).max(axis=1) + env.maze.rewards
    graphs = {"estimated": sampled_graph(bases.sample(env, 100, 100, 0)), "weighted": true_graph(env.maze)}
    rows = [[name, *(f"{smoothness(graph, v):.2f}" for v in signals)] for name, graph in graphs.items()]
    return [["graph", "the slides' signal", "true values, discount 0.9, goal 100"], *rows]


def four_tasks(results: Results) -> Table:
    def cell(arm: str, dim: int, learner: str) -> str:
        success = np.array(
            [results.transfer[f"{arm}/{dim}/{task}/300/{learner}"][:, SUCCESS] for task in tasks.TASKS]
        )
        return f"{success.mean(axis=1).min():.1%} ({(success.min(axis=0) >= 0.95).sum()})"

    columns = [*((arm, "softmax") for arm in tasks.EMBEDDINGS), ("state2vec", "lspi"), ("node2vec", "lspi")]
    header = ["d", *(arm if learner == "softmax" else f"{arm}, lspi" for arm, learner in columns)]
    return [
        header,
        *([str(dim), *(cell(arm, dim, learner) for arm, learner in columns)] for dim in tasks.DIMS),
    ]


def efficiency(results: Results) -> Table:
    sizes, never = np.array(tasks.SIZES), 2 * tasks.SIZES[-1]

    def needed(reached: np.ndarray) -> np.ndarray:
        """[seeds, tasks, sizes] -> the geometric mean, over tasks, of the first size that is enough."""
        return np.exp(
            np.log(np.where(reached.any(axis=-1), sizes[reached.argmax(axis=-1)], never)).mean(axis=1)
        )

    success = {arm: results.efficiency[arm][..., SUCCESS] for arm in (*tasks.ARMS, tasks.GPI)}
    success["bound: a goal has been seen"] = sizes >= results.efficiency["first goal"][..., None]
    samples = {arm: needed(each >= 0.95) for arm, each in success.items()}
    rows = []
    for arm in sorted(samples, key=lambda arm: np.log(samples[arm]).mean()):
        crossing = next((f"{size:,}" for size in sizes[success[arm].mean(axis=(0, 1)) >= 0.95]), "never")
        share = _cell(samples[arm] / samples["one-hot"], ".2f", geometric=True)
        figures = [_cell(samples[arm], ",.0f", geometric=True), share]
        if not (success[arm] >= 0.95).any():
            figures = ["never", ""]
        rows.append([arm, results.settings.get(arm, ""), *figures, crossing])
    return [["basis", "tuned learner", "samples to 95%", "share of one-hot's", "mean curve at 95%"], *rows]


def larger(results: Results) -> Table:
    rows = []
    for name, runs in results.larger.items():
        column = {key: np.array([run[key] for run in runs]) for key in runs[0]}
        rows.append(
            [
                name,
                *(", ".join(map(str, np.unique(column[key]))) for key in ("dim", "discount")),
                f"{column['samples'].mean():,.0f}",
                _cell(column["mean_steps"], ".2f"),
                f"{column['mean_steps'].max():.2f}",
                f"{column['optimal_steps'][0]:.2f}",
                _cell(column["mean_return"], ".2f"),
                f"{column['optimal_return'][0]:.2f}",
            ]
        )
    return [["env", "d", "discount", "samples", "steps", "worst seed", "optimal", "return", "optimal"], *rows]


def defaults(results: Results) -> Table:
    rows = []
    for kind, runs in results.defaults.items():
        ratios = np.array([run["mean_steps"] / run["optimal_steps"] for run in runs])
        within, dims = f"{(ratios <= 1.1).sum()} of {len(ratios)}", [run["dim"] for run in runs]
        rows.append(
            [
                kind,
                _cell(ratios, ".3f"),
                f"{ratios.max():.3f}",
                within,
                " to ".join(map(str, sorted({min(dims), max(dims)}))),
            ]
        )
    return [["maps", "steps / optimal", "worst map", "maps within 10%", "d"], *rows]


TABLES = {
    "least-dimension": least_dimension,
    "learners": learners,
    "ridge": ridge,
    "unseen": unseen,
    "smoothness": smooth,
    "four-tasks": four_tasks,
    "efficiency": efficiency,
    "larger": larger,
    "defaults": defaults,
}
