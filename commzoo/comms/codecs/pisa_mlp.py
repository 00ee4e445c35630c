"""PISA as its paper gives it (Kortvelesy, Morad and Prorok, 2023), and the paper's three ablations."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from commzoo.comms.codecs.neural import Neural, mlp, summed


class QueryDecoder(Neural):
    """x_i = MLP(z * query(i)). The paper's query network sees only one-hot ranks, so here it is a table."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.queries = nn.Parameter(torch.randn(self.capacity, self.latent))
        self.output = mlp(self.latent, self.hidden, self.width)

    def objects(self, summary: Tensor, mask: Tensor) -> Tensor:
        owner, rank = mask.nonzero(as_tuple=True)
        return self.output(summary.index_select(0, owner) * self.queries.index_select(0, rank))


class MlpPisa(QueryDecoder):
    """z = sum_i key(i) * MLP(x_i) + n * lambda, where object i is the one of rank i."""

    additive = True

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.value = mlp(self.width, self.hidden, self.latent)
        # A key that starts as its own query lets each object through from the first step.
        self.keys = nn.Parameter(self.queries.detach().clone())

    def summary(self, slots: Tensor, mask: Tensor) -> Tensor:
        owner, rank = mask.nonzero(as_tuple=True)
        return summed(self.value(slots[mask]) * self.keys.index_select(0, rank), owner, len(mask))

    def terms(self, slots: Tensor, keys: Tensor) -> Tensor:
        return self.summary(slots, keys) + self.count_term(keys.sum(1))


class UnrankedPisa(MlpPisa):
    """No ranking function: keys follow the order of the input, so the latent depends on that order."""

    any_order = True

    def arrange(
        self, x: Tensor, mask: Tensor | None = None, keys: Tensor | None = None
    ) -> tuple[Tensor, Tensor, np.ndarray]:
        if keys is None and x.ndim >= 2:
            keys = torch.arange(x.shape[-2]).expand(x.shape[:-1])
        return super().arrange(x, mask, keys)


class HungarianPisa(MlpPisa):
    """The loss pairs outputs with inputs by the best matching, not by their keys."""

    keeps_slots = False
    additive = False  # a key no longer says where its object comes back


class DeepSetsPisa(QueryDecoder):
    """The encoder has no keys, as in Deep Sets (Zaheer and others, 2017).

    z = MLP(sum_i MLP(x_i)) + n * lambda.
    """

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.value = mlp(self.width, self.hidden, self.hidden)
        self.pooled = mlp(self.hidden, self.hidden, self.latent)

    def summary(self, slots: Tensor, mask: Tensor) -> Tensor:
        return self.pooled(summed(self.value(slots[mask]), mask.nonzero()[:, 0], len(mask)))
