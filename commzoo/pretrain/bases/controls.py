"""Bases that learn nothing: what a pretrained one has to beat."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from commzoo.envs.mazes.samples import Samples
from commzoo.pretrain.bases.method import Method


@dataclass(frozen=True, kw_only=True)
class OneHot(Method):
    """A control: one column for each state, whatever `dim` is, so that the learner is tabular."""

    max_states = 1000
    visited_only = uses_graph = False

    def width(self, states: int) -> int:
        return states

    def embed(self, graph: sparse.csr_array, samples: Samples) -> np.ndarray:
        return np.eye(graph.shape[0])


@dataclass(frozen=True, kw_only=True)
class Gaussian(Method):
    """A control: independent Gaussian numbers."""

    visited_only = uses_graph = False

    def embed(self, graph: sparse.csr_array, samples: Samples) -> np.ndarray:
        return np.random.default_rng(self.seed).normal(size=(graph.shape[0], self.dim))
