"""node2vec (Grover and Leskovec, 2016)."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from scipy import sparse

from commzoo.envs.engine.jit import njit
from commzoo.envs.mazes.samples import Samples
from commzoo.envs.rng import random, streams
from commzoo.options import Between
from commzoo.pretrain.bases.skipgram import WalkGram


@njit(cache=True, error_model="numpy", nogil=True)
def _walk(
    paths: np.ndarray,
    rows: np.ndarray,
    ends: np.ndarray,
    weights: np.ndarray,
    p: float,
    q: float,
    rng: np.ndarray,
) -> None:
    """Fill `paths` [walks, length] on the graph whose CSR arrays are `rows`, `ends` and `weights`."""
    nodes = len(rows) - 1
    totals, beside = np.empty(nodes), np.full(nodes, -1)  # beside[n] is a node that n is known to touch
    for walk in range(len(paths)):
        before, here = -1, walk % nodes
        for step in range(paths.shape[1]):
            paths[walk, step] = here
            first, degree, total = rows[here], rows[here + 1] - rows[here], 0.0
            if degree == 0:
                continue
            for k in range(degree):
                there = ends[first + k]
                bias = 1 / p if there == before else 1.0 if step == 0 or beside[there] == before else 1 / q
                total += bias * weights[first + k]
                totals[k], beside[there] = total, here
            draw, pick = random(rng) * total, 0
            for k in range(degree - 1):
                pick += totals[k] <= draw
            before, here = here, ends[first + pick]


@dataclass(frozen=True, kw_only=True)
class Node2Vec(WalkGram):
    """node2vec: skip-gram on second-order random walks.

    A step back, to a neighbour of the last node, or further away has weight 1/p, 1 or 1/q times its edge's.
    """

    p: Annotated[float, Between(0.001, 1000)] = 1.0
    q: Annotated[float, Between(0.001, 1000)] = 4.0
    sharing: Annotated[int, Between(1, 10)] = 2

    def paths(self, graph: sparse.csr_array) -> np.ndarray:
        """The nodes that each walk visits, [walks x nodes, length]."""
        paths = np.empty((self.walks * graph.shape[0], self.length), np.int32)
        _walk(paths, graph.indptr, graph.indices, graph.data, self.p, self.q, streams(self.seed, 1)[0])
        return paths

    def embed(self, graph: sparse.csr_array, samples: Samples) -> np.ndarray:
        return self.from_paths(self.paths(graph), graph.shape[0])
