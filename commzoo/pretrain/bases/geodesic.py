"""Principal components of a kernel on shortest paths."""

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

    decay: Annotated[float, Between(0.01, 0.9999)] = 0.9
    jitter: Annotated[float, Between(0, 0.9)] = 0.1
    """Lengths vary at random by this share. Otherwise mirror-image states get one vector, and one action."""
    landmarks: Annotated[int, Between(1, 5000)] = 1000
    """On a larger graph, the kernel is solved among this many states and extended to all (Nystrom)."""

    def embed(self, graph: sparse.csr_array, samples: Samples) -> np.ndarray:
        nodes, rng = graph.shape[0], np.random.default_rng(self.seed)
        stretch = sparse.diags_array(np.sqrt(1 + self.jitter * rng.uniform(-1, 1, nodes)))
        lengths = (stretch @ graph.power(-1) @ stretch).tocsr()
        marks = np.sort(rng.permutation(nodes)[: max(self.landmarks, self.dim)])
        batches = [slice(start, start + _BATCH) for start in range(0, len(marks), _BATCH)]

        def kernel(batch: slice) -> np.ndarray:
            return np.exp(np.log(self.decay) * dijkstra(lengths, indices=marks[batch]))

        # The distances are found twice, which keeps memory to landmarks^2 + nodes x dim.
        values, vectors = highest(np.vstack([kernel(batch)[:, marks] for batch in batches]), self.dim)
        useful = values > 1e-9 * values[0]  # on a graph with cycles, the kernel can have negative ones
        if len(marks) == nodes:
            return vectors[:, useful] * np.sqrt(values[useful])
        extension = vectors[:, useful] / np.sqrt(values[useful])
        return sum((kernel(batch).T @ extension[batch] for batch in batches), np.zeros(()))
