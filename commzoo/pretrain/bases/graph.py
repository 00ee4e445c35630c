"""State graphs as symmetric sparse weights, with their Laplacians and the smoothness of a signal."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from commzoo.envs.grids.layout import HARD
from commzoo.envs.mazes.maze import Maze
from commzoo.envs.mazes.samples import Samples


def _joined(here: np.ndarray, there: np.ndarray, states: int) -> sparse.csr_array:
    moved = here != there
    ends = here[moved].astype(np.int32), there[moved].astype(np.int32)  # csgraph wants 32-bit indices
    seen = sparse.csr_array((np.ones(moved.sum()), ends), shape=(states, states))
    return (seen + seen.T).sign()


def sampled_graph(samples: Samples) -> sparse.csr_array:
    """A unit edge for each move seen, in either direction."""
    return _joined(samples.state, samples.after, samples.shape[0])


def true_graph(maze: Maze) -> sparse.csr_array:
    """Every move of the maze, with weight 1, 0.2 or 0.04 for zero, one or two hard ends."""
    states, actions = maze.targets.shape
    ease = sparse.diags_array(np.where(maze.kinds == HARD, maze.ease, 1.0))
    return (
        ease @ _joined(np.repeat(np.arange(states), actions), maze.targets.ravel(), states) @ ease
    ).tocsr()


def laplacian(graph: sparse.csr_array, normalised: bool = False) -> sparse.csr_array:
    """L = D - W, or D^-1/2 L D^-1/2."""
    return sparse.csr_array(csgraph.laplacian(graph, normed=normalised))


def smoothness(graph: sparse.csr_array, values: np.ndarray) -> float:
    """v' L v: the sum of w (v_i - v_j)^2, once for each edge. Smaller is smoother."""
    return float(values @ laplacian(graph) @ values)


def slide_values(maze: Maze, discount: float = 0.9) -> np.ndarray:
    """The signal whose smoothness Toni's slides (2019) tabulate. It is not the maze's true value function.

    A goal has ease x reward; any other state has ease x discount x its largest neighbour.
    """
    values = old = maze.ease * maze.rewards * maze.goals
    while True:
        values = np.where(maze.goals, old, maze.ease * discount * old[maze.targets].max(axis=1))
        if np.array_equal(values, old):
            return values
        old = values
