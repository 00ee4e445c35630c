"""Principal components of a kernel on shortest paths.

The basis is commzoo's own. Its nearest relative places a Gaussian of the shortest path on chosen states
(Sugiyama, Hachiya, Towell and Vijayakumar, 2008).
Large graphs use Nyström's method (Williams and Seeger, 2001).
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from commzoo.envs.mazes.samples import Samples
from commzoo.options import Between
from commzoo.pretrain.bases.method import Method
from commzoo.pretrain.bases.spectrum import highest

_BATCH = 100  # landmarks whose distances are held at once


@dataclass(frozen=True, kw_only=True)
class Geodesic(Method):
    """The top eigenvectors of the kernel decay^(shortest-path length).

    A column of that kernel is the value function of a goal in that state. Each eigenvector is scaled by
    the root of its eigenvalue, so that a learner's ridge favours such functions. An edge is 1 / weight long.
    """

    decay: Annotated[float, Between(0.01, 0.9999)] | None = None
    """By default 1 - 20 / states and at least 0.9, so that the kernel reaches across a larger graph."""
    jitter: Annotated[float, Between(0, 0.9)] = 0.1
    """Lengths vary at random by this share. Otherwise mirror-image states get one vector, and one action."""
    landmarks: Annotated[int, Between(1, 5000)] = 1000
    """On a larger graph, the kernel is solved among this many states and extended to all (Nystrom)."""

    def embed(self, graph: sparse.csr_array, samples: Samples) -> np.ndarray:
        nodes, rng = graph.shape[0], np.random.default_rng(self.seed)
        decay = self.decay or max(0.9, 1 - 20 / nodes)
        stretch = sparse.diags_array(np.sqrt(1 + self.jitter * rng.uniform(-1, 1, nodes)))
        lengths = (stretch @ graph.power(-1) @ stretch).tocsr()
        marks = np.sort(_landmark_order(graph, samples, rng)[: max(self.landmarks, self.dim)])
        batches = [slice(start, start + _BATCH) for start in range(0, len(marks), _BATCH)]

        def kernel(batch: slice) -> np.ndarray:
            return np.exp(np.log(decay) * dijkstra(lengths, indices=marks[batch]))

        # The distances are found twice, which keeps memory to landmarks^2 + nodes x dim.
        values, vectors = highest(np.vstack([kernel(batch)[:, marks] for batch in batches]), self.dim)
        useful = values > 1e-9 * values[0]  # on a graph with cycles, the kernel can have negative ones
        if len(marks) == nodes:
            return vectors[:, useful] * np.sqrt(values[useful])
        extension = vectors[:, useful] / np.sqrt(values[useful])
        return sum((kernel(batch).T @ extension[batch] for batch in batches), np.zeros(()))


def _landmark_order(graph: sparse.csr_array, samples: Samples, rng: np.random.Generator) -> np.ndarray:
    """All nodes at random, but first those where episodes end, and then the dead ends.

    In a branch that holds no landmark all vectors are parallel, so no policy could lead into it.
    """
    rank = np.where(np.diff(graph.indptr) == 1, 1, 2)
    rank[samples.after[samples.ends]] = 0
    order = rng.permutation(len(rank))
    return order[rank[order].argsort(kind="stable")]
