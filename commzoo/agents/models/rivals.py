"""The end-to-end rivals of a frozen scheme, on PyG."""

import torch
from torch import Tensor, nn

from commzoo.agents.models.readers import Senses
from commzoo.agents.talk import Talk
from commzoo.pyg import SimpleConv, softmax


class CommNet(Talk):
    """The mean of the messages heard (Sukhbaatar, Szlam and Fergus, 2016)."""

    def __init__(self, senses: Senses, message: int, hidden: int) -> None:
        super().__init__(senses, message, hidden)
        self.mean = SimpleConv("mean")

    def gather(self, hidden_states: Tensor, messages: Tensor, edge_index: Tensor) -> Tensor:
        return self.mean(messages, edge_index)


class Attention(Talk):
    """sum_j softmax_j(query . signature_j) message_j, as in TarMAC (Das and others, 2019).

    The signature is the first sixth of a message, and so counts among its bytes.
    """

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
