"""The end-to-end rivals of a frozen scheme, on PyG."""

import torch
from torch import Tensor, nn

from commzoo.agents.models.mlp import WIDEST
from commzoo.agents.models.readers import Senses
from commzoo.agents.models.rounds import attended
from commzoo.agents.talk import Talk, joined_features
from commzoo.comms.arrays import kernels_take
from commzoo.pyg import SimpleConv, softmax


class _Rival(Talk):
    """On the CPU, a lone team's rounds run as a kernel that does what `gather` says. A subclass's do not."""

    query: nn.Linear | None

    def forward(self, *inputs: Tensor) -> Tensor:
        own, objects, mask, hears = inputs
        small = max(self.embed.weight.shape) <= WIDEST and len(own) % hears.shape[2] == 0
        if self.shuffled or type(self) not in (CommNet, Attention) or not (small and kernels_take(own)):
            return super().forward(*inputs)
        pooled = self.pooled(own, objects, mask)
        return joined_features(pooled, attended(self, self.query, pooled, hears))


class CommNet(_Rival):
    """The mean of the messages heard (Sukhbaatar, Szlam and Fergus, 2016)."""

    compiled, query = True, None

    def __init__(self, senses: Senses, message: int, hidden: int) -> None:
        super().__init__(senses, message, hidden)
        self.mean = SimpleConv("mean")

    def gather(self, hidden_states: Tensor, messages: Tensor, edge_index: Tensor) -> Tensor:
        return self.mean(messages, edge_index)


class Attention(_Rival):
    """sum_j softmax_j(query . signature_j) message_j, as in TarMAC (Das and others, 2019).

    The signature is the first sixth of a message, and so counts among its bytes.
    """

    compiled = True
    query: nn.Linear

    def __init__(self, senses: Senses, message: int, hidden: int) -> None:
        super().__init__(senses, message, hidden)
        self.query, self.sum = nn.Linear(hidden, max(message // 6, 1)), SimpleConv("sum")

    def gather(self, hidden_states: Tensor, messages: Tensor, edge_index: Tensor) -> Tensor:
        (sender, receiver), size = edge_index, self.query.out_features
        signatures = messages[:, :size].index_select(0, sender)
        scores = (
            torch.linalg.vecdot(self.query(hidden_states).index_select(0, receiver), signatures) / size**0.5
        )
        return self.sum(messages, edge_index, softmax(scores, receiver, num_nodes=len(messages)))
