"""The variational graph auto-encoder (Kipf and Welling, 2016), on PyG."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import torch
from scipy import sparse

from commzoo.envs.mazes.samples import Samples
from commzoo.options import Between, Count, Fraction
from commzoo.pretrain.bases.method import Method
from commzoo.seeding import seeded


class _Encoder(torch.nn.Module):
    def __init__(self, nodes: int, hidden: int, dim: int) -> None:
        from commzoo.pyg import GCNConv  # PyG takes seconds to import, and `commzoo list` reads this

        super().__init__()
        self.first = GCNConv(nodes, hidden, cached=True)
        self.second = GCNConv(hidden, 2 * dim, cached=True)  # means and log deviations in one pass

    def forward(
        self, x: torch.Tensor, edges: torch.Tensor, weights: torch.Tensor
    ) -> tuple[torch.Tensor, ...]:
        return self.second(self.first(x, edges, weights).relu(), edges, weights).chunk(2, dim=1)


@dataclass(frozen=True, kw_only=True)
class Vgae(Method):
    """A variational graph auto-encoder: two GCN layers on identity inputs, trained to predict edges."""

    max_states = 10_000

    hidden: Annotated[int, Between(1, 1024)] = 32
    epochs: Count = 300
    learning_rate: Fraction = 0.01

    def embed(self, graph: sparse.csr_array, samples: Samples) -> np.ndarray:
        from commzoo.pyg import VGAE

        nodes, entries = graph.shape[0], graph.tocoo()
        edges, weights = torch.tensor(np.array(entries.coords)).long(), torch.tensor(entries.data).float()
        diagonal = torch.arange(nodes).expand(2, -1)
        identity = torch.sparse_coo_tensor(diagonal, torch.ones(nodes), check_invariants=True).coalesce()
        with seeded(self.seed), torch.enable_grad():
            model = VGAE(_Encoder(nodes, self.hidden, self.dim))
            optimiser = torch.optim.Adam(model.parameters(), self.learning_rate, fused=True)
            for _ in range(self.epochs):
                latent = model.encode(identity, edges, weights)
                # PyG's own negatives come from Python's global generator. Few random pairs are edges.
                loss = (
                    model.recon_loss(latent, edges, torch.randint_like(edges, nodes))
                    + model.kl_loss() / nodes
                )
                optimiser.zero_grad()
                loss.backward()
                optimiser.step()
        return model.eval().encode(identity, edges, weights).detach().numpy()
