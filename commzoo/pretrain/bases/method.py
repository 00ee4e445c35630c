"""What all bases share: options, size limits, and the way from samples to vectors."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Annotated, ClassVar

import numpy as np
from scipy import sparse

from commzoo.envs.mazes.samples import Samples
from commzoo.errors import UsageError
from commzoo.options import Between, Options, Seed
from commzoo.pretrain.bases.basis import MAX_NUMBERS, Basis
from commzoo.pretrain.bases.graph import sampled_graph

type Dim = Annotated[int, Between(1, 1000)]


@dataclass(frozen=True, kw_only=True)
class Method(Options, ABC):
    """A way to make a basis. A subclass adds its options as fields, and `embed`."""

    max_states: ClassVar[int] = 100_000
    visited_only: ClassVar[bool] = True
    """Whether `embed` sees the visited states alone, numbered anew. The others get zero vectors."""
    uses_graph: ClassVar[bool] = True
    """Whether the graph's edges and weights bear on the vectors."""

    dim: Dim = 20
    seed: Seed = 0

    @abstractmethod
    def embed(self, graph: sparse.csr_array, samples: Samples) -> np.ndarray:
        """[nodes, dim] or [nodes, actions, dim]. Columns that a small graph cannot fill may be left out."""

    def width(self, states: int) -> int:
        """The number of columns that an env of this size gets."""
        return self.dim

    def check(self, states: int, actions: int) -> None:
        """Refuse an env that is too large. It needs no samples, so call it before taking them."""
        if states > self.max_states:
            raise UsageError(
                f"{type(self).__name__} takes at most {self.max_states:,} states, and the env has {states:,}"
            )
        if states * actions * self.width(states) > MAX_NUMBERS:
            raise UsageError(
                f"{states:,} states x {actions:,} actions x dim {self.width(states):,} "
                f"exceeds the limit of {MAX_NUMBERS:,}; lower dim"
            )

    def fit(self, samples: Samples, graph: sparse.csr_array | None = None) -> Basis:
        """A basis whose vectors have a mean squared length of 1. `graph` replaces the sampled graph."""
        states, actions = samples.shape
        self.check(states, actions)
        graph = sampled_graph(samples) if graph is None else graph
        if not graph.nnz and self.visited_only:
            raise UsageError("the samples hold no move between two states; take more or longer walks")
        kept = (np.diff(graph.indptr) > 0) | (not self.visited_only)
        kept[samples.state] = kept[samples.after] = True
        number, nodes = np.cumsum(kept) - 1, int(kept.sum())
        unrewarded = replace(
            samples,
            shape=(nodes, actions),
            state=number[samples.state],
            after=number[samples.after],
            reward=np.zeros(len(samples)),
        )
        found = np.asarray(self.embed(graph[kept][:, kept].sorted_indices(), unrewarded))
        width = self.width(states)
        if found.shape[:-1] not in ((nodes,), (nodes, actions)) or found.shape[-1] > width:
            raise UsageError(f"{type(self).__name__}.embed gave {list(found.shape)}, not [{nodes}, {width}]")
        vectors = np.zeros((states, *found.shape[1:-1], width))
        # One scale for all, so that a learner's ridge and step size mean the same on every basis.
        vectors[kept, ..., : found.shape[-1]] = found / (np.sqrt(np.square(found).sum(axis=-1).mean()) or 1)
        card = {"method": type(self).__name__, "options": self.as_dict(), "samples": len(samples)}
        return Basis(vectors, card)
