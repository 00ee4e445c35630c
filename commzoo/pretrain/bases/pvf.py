"""Proto-value functions (Mahadevan and Maggioni, 2007)."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from commzoo.envs.mazes.samples import Samples
from commzoo.pretrain.bases.graph import laplacian
from commzoo.pretrain.bases.method import Method
from commzoo.pretrain.bases.spectrum import lowest


@dataclass(frozen=True, kw_only=True)
class ProtoValues(Method):
    """Proto-value functions: the smoothest eigenvectors of the graph's Laplacian, the constant included."""

    normalised: bool = False
    """Use D^-1/2 (D - W) D^-1/2 in place of D - W."""

    def embed(self, graph: sparse.csr_array, samples: Samples) -> np.ndarray:
        return lowest(laplacian(graph, self.normalised), self.dim).vectors
