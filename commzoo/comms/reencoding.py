"""The round of the PISA paper (Kortvelesy, Morad and Prorok, 2023, section 4.2), a rival to `Scheme.fuse`.

It decodes and re-encodes everything in every round, so a codec's error compounds even on an agent's own
objects. It asks its filter about every pair, so it costs the square of a neighbourhood. It is all torch
but for the codec's sorting.
"""

import torch
from torch import Tensor, nn

from commzoo.comms.codecs import Codec
from commzoo.comms.scheme import Rounds
from commzoo.envs.external.links import checked_links
from commzoo.options import checked
from commzoo.pyg import MessagePassing, add_remaining_self_loops, to_dense_batch


class PairClassifier(nn.Module):
    """The paper's filter: a network that says whether two objects are copies of one. Symmetric."""

    def __init__(self, width: int, hidden: int = 64) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(2 * width, hidden), nn.Mish(), nn.Linear(hidden, 1))

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        # Gaps go in as logarithms, without which no small network tells 0.001 from 0.01.
        return self.layers(torch.cat([((a - b).abs() + 1e-4).log(), (a + b) / 2], dim=-1))[..., 0]


class Reencoding(MessagePassing):
    """z_i <- encode(filter({decode(z_j) for j = i and its neighbours})).

    `filter(a, b)` gives the logit that a and b are one object: a `PairClassifier` or a scheme's filter.
    """

    def __init__(self, codec: Codec, filter: nn.Module) -> None:
        super().__init__(aggr=None, node_dim=0)
        self.codec, self.filter = codec, filter

    def forward(self, z: Tensor, edge_index: Tensor, rounds: int = 3) -> Tensor:
        z = self.codec.checked_latents(z)
        links = self.codec.as_tensor("links", checked_links(edge_index, len(z)))
        links, _ = add_remaining_self_loops(links, num_nodes=len(z))
        senders, receivers = links
        # Each receiver's own set comes first, and then its neighbours' by row.
        links = links[:, (receivers * (len(z) + 1) + (senders + 1) * (senders != receivers)).argsort()]
        for _ in range(checked("rounds", rounds, Rounds)):
            objects, count = self.codec.unpack(z)
            mask = self.codec.mask(count)
            z = self.propagate(links, x=torch.cat([objects, mask[..., None]], dim=-1))
        return z

    def aggregate(self, inputs: Tensor, index: Tensor, dim_size: int) -> Tensor:
        """Sets [edges, capacity, width + 1] with their masks -> each receiver's latent."""
        edge, slot = inputs[..., -1].nonzero(as_tuple=True)
        objects, present = to_dense_batch(inputs[edge, slot, :-1], index[edge], batch_size=dim_size)
        source, _ = to_dense_batch(edge, index[edge], batch_size=dim_size)
        with torch.no_grad():
            # An object goes if it matches one from an earlier set. Those of one set are never compared.
            compared = present[:, :, None] & present[:, None] & (source[:, :, None] < source[:, None])
            agent, earlier, later = compared.nonzero(as_tuple=True)
            same = self.filter(objects[agent, earlier], objects[agent, later]) > 0
            kept = present.index_put((agent[same], later[same]), present.new_zeros(()))
        kept &= kept.cumsum(1) <= self.codec.capacity
        return self.codec.encode_local(self.codec.clipped(objects), kept)
