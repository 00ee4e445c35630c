"""struc2vec (Ribeiro, Saverese and Figueiredo, 2017)."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from commzoo.envs.engine.jit import njit
from commzoo.envs.mazes.samples import Samples
from commzoo.envs.rng import random, streams
from commzoo.options import Between
from commzoo.pretrain.bases.skipgram import WalkGram


@njit(cache=True, error_model="numpy")
def _warped(rings: np.ndarray, degrees: np.ndarray) -> np.ndarray:
    """Dynamic time warping between all degree sequences, given as counts [nodes, degrees]."""
    nodes, kinds = rings.shape
    result, row = np.zeros((nodes, nodes)), np.empty(kinds)
    for u in range(nodes):
        for v in range(u):
            row[:], corner, left = np.inf, 0.0, np.inf
            for i in range(kinds):
                if rings[u, i]:
                    left = np.inf
                    for j in range(kinds):
                        if rings[v, j]:
                            gap = max(degrees[i], degrees[j]) / min(degrees[i], degrees[j]) - 1
                            left = gap * max(rings[u, i], rings[v, j]) + min(corner, row[j], left)
                            corner, row[j] = row[j], left
                    corner = np.inf
            result[u, v] = result[v, u] = left  # infinite if either ring is empty
    return result


@njit(cache=True)
def _walk(paths: np.ndarray, totals: np.ndarray, rise: np.ndarray, stay: float, rng: np.ndarray) -> None:
    for walk in range(len(paths)):
        here, layer = walk % totals.shape[1], 0
        for step in range(paths.shape[1]):
            paths[walk, step] = here
            while random(rng) >= stay:
                layer = layer + 1 if random(rng) < rise[layer, here] else max(layer - 1, 0)
            here = np.searchsorted(totals[layer, here], (1 - random(rng)) * totals[layer, here, -1])


@dataclass(frozen=True, kw_only=True)
class Struc2Vec(WalkGram):
    """struc2vec: skip-gram on walks among states with like surroundings. It encodes roles, not places.

    Layer k joins u and v with weight exp(-f), where f sums the warping distances between the sorted
    degrees of their rings at 0 to k hops. Equal degrees are merged into one counted entry.
    """

    max_states = 1000

    stay: Annotated[float, Between(0.01, 1)] = 0.3
    """The chance of a step within the layer; otherwise the walk changes layer."""
    layers: Annotated[int, Between(1, 50)] = 20

    def distances(self, graph: sparse.csr_array) -> np.ndarray:
        """f as [layers, nodes, nodes]: infinite from a node to itself, and once a ring is empty."""
        hops = dijkstra(graph, unweighted=True)
        degrees, kind = np.unique(np.maximum(np.diff(graph.indptr), 1), return_inverse=True)
        depth = min(self.layers, int(hops[np.isfinite(hops)].max()) + 1)
        members = np.eye(len(degrees))[kind]
        gaps = np.cumsum(
            [_warped((hops == k) @ members, degrees.astype(float)) for k in range(depth)], axis=0
        )
        gaps[:, np.eye(len(hops), dtype=bool)] = np.inf
        return gaps

    def embed(self, graph: sparse.csr_array, samples: Samples) -> np.ndarray:
        totals = self.distances(graph)
        present = np.isfinite(totals).any(axis=2)
        rise = np.zeros(present.shape)
        for layer, gaps in enumerate(totals):
            weights = np.exp(-gaps)
            # A node that resembles many others learns little here, so it tends to climb.
            upward = np.log((weights > weights.sum() / max(np.isfinite(gaps).sum(), 1)).sum(axis=1) + np.e)
            rise[layer] = upward / (upward + 1) * (layer + 1 < len(totals) and present[layer + 1])
            nearest = np.where(present[layer], gaps.min(axis=1), 0)  # or whole rows would underflow
            totals[layer] = np.exp(nearest[:, None] - gaps).cumsum(axis=1)
        paths = np.empty((self.walks * graph.shape[0], self.length), np.int32)
        _walk(paths, totals, rise, self.stay, streams(self.seed, 1)[0])
        return self.from_paths(paths, graph.shape[0])
