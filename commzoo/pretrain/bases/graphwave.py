"""GraphWave (Donnat, Zitnik, Hallac and Leskovec, 2018)."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse

from commzoo.envs.mazes.samples import Samples
from commzoo.options import NonNegative
from commzoo.pretrain.bases.graph import laplacian
from commzoo.pretrain.bases.method import Method


@dataclass(frozen=True, kw_only=True)
class GraphWave(Method):
    """GraphWave: how heat spreads from a state, whichever states receive it. It encodes roles, not places.

    With H = exp(-scale L) for the normalised Laplacian, state u gets the real and imaginary parts of
    mean_m exp(i t H[m, u]) at dim / 2 even points t from 0 to `span`.
    """

    max_states = 2000

    scale: NonNegative | None = None
    """By default -ln(0.95) sqrt(states / 2)."""
    span: NonNegative = 100.0

    def embed(self, graph: sparse.csr_array, samples: Samples) -> np.ndarray:
        nodes, points = graph.shape[0], (self.dim + 1) // 2
        scale = -np.log(0.95) * np.sqrt(nodes / 2) if self.scale is None else self.scale
        values, vectors = linalg.eigh(laplacian(graph, normalised=True).toarray(), driver="evd")
        heat = vectors * np.exp(-scale * values) @ vectors.T
        turn, wave = np.exp(1j * self.span / max(points - 1, 1) * heat), np.ones_like(heat, complex)
        means = np.empty((nodes, points), complex)
        for point in range(points):
            means[:, point] = wave.mean(axis=1)
            wave *= turn
        return means.view(float)[:, : self.dim]
