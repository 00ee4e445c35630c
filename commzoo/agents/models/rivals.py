"""The end-to-end rivals of a frozen scheme."""

from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from commzoo.agents.models.readers import Senses
from commzoo.agents.talk import Talk
from commzoo.comms.arrays import kernels_take, to_numpy
from commzoo.comms.kernels.attending import attend, attend_backwards


def attention(queries: Tensor, messages: Tensor, edge_index: Tensor) -> Tensor:
    """sum_j softmax_j(query . signature_j) message_j, for each row. A signature starts its message.

    On the CPU a kernel does this, as PyG's scatters would take longer than all of a rival's layers.
    """
    fits = len(queries) == len(messages) and queries.shape[1] <= messages.shape[1]
    if fits and queries.dtype is messages.dtype is torch.float32 and kernels_take(messages):
        return _Attention.apply(queries, messages, edge_index)
    from commzoo.pyg import softmax

    sender, receiver = edge_index
    signatures = messages[:, : queries.shape[1]].index_select(0, sender)
    scores = (queries.index_select(0, receiver) * signatures).sum(1)
    return _sum_over_links()(messages, edge_index, softmax(scores, receiver, num_nodes=len(messages)))


@cache
def _sum_over_links() -> nn.Module:
    from commzoo.pyg import SimpleConv

    return SimpleConv("sum")


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, *given: Tensor) -> Tensor:
        arrays = [*map(to_numpy, given)]
        gathered, weights = attend(*arrays)
        context.kept = *arrays, gathered, weights
        return torch.from_numpy(gathered)

    @staticmethod
    @once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return *map(torch.from_numpy, attend_backwards(*context.kept, to_numpy(gradient))), None


class CommNet(Talk):
    """The mean of the messages heard (Sukhbaatar, Szlam and Fergus, 2016)."""

    compiled = True

    def gather(self, hidden_states: Tensor, messages: Tensor, edge_index: Tensor) -> Tensor:
        return attention(messages.new_zeros(len(messages), 0), messages, edge_index)


class Attention(Talk):
    """Scaled dot-product `attention`, as in TarMAC (Das and others, 2019).

    The signature is the first sixth of a message, and so counts among its bytes.
    """

    compiled = True

    def __init__(self, senses: Senses, message: int, hidden: int) -> None:
        super().__init__(senses, message, hidden)
        self.query = nn.Linear(hidden, max(message // 6, 1))

    def gather(self, hidden_states: Tensor, messages: Tensor, edge_index: Tensor) -> Tensor:
        return attention(self.query(hidden_states) / self.query.out_features**0.5, messages, edge_index)
