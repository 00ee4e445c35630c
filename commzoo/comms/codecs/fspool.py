"""The encoder of DSPN and TSPN: an MLP on each object, then featurewise sort pooling.

The pooling is FSPool (Zhang, Hare and Prügel-Bennett, 2020).
"""

from typing import Any

import torch
from torch import Tensor, nn

from commzoo.comms.arrays import beside, to_numpy
from commzoo.comms.codecs.neural import MatchingSettings, Neural, summed
from commzoo.comms.kernels.ranking import feature_ranks

_KNOTS = 21


class SortPooled(Neural):
    """summary_f = sum_i w_f(rank of h_if among the set's h_f / (n - 1)) * h_if, with h_i = MLP(x_i).

    Each w_f is piecewise linear on [0, 1], so one set of weights serves every count.
    """

    Settings = MatchingSettings
    any_order = True
    keeps_slots = False

    blend: Tensor

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.first, self.second = nn.Linear(self.width, self.hidden), nn.Linear(self.hidden, self.latent)
        self.knots = nn.Parameter(torch.randn(_KNOTS, self.latent))
        gaps = (torch.arange(self.capacity + 1) - 1).clamp(min=1)
        place = (_KNOTS - 1) * torch.arange(self.capacity) / gaps[:, None]
        blend = (1 - (place[..., None] - torch.arange(_KNOTS)).abs()).clamp(min=0)
        self.register_buffer("blend", blend.flatten(0, 1), persistent=False)

    def summary(self, slots: Tensor, mask: Tensor) -> Tensor:
        features = self.second(self.first(slots[mask]).relu())
        weights = self.ranked_weights(features, mask.sum(1), self.weight_table())
        return summed(features * weights, mask.nonzero()[:, 0], len(mask))

    def weight_table(self) -> Tensor:
        """[(capacity + 1) * capacity, latent]: the weight of each feature, by count and then rank."""
        return self.blend @ self.knots

    def ranked_weights(self, features: Tensor, count: Tensor, table: Tensor) -> Tensor:
        """The weight of each of `features` [filled slots, latent]. Weighing in place saves the sort."""
        rows = feature_ranks(to_numpy(features), to_numpy(count), self.capacity)
        return table.gather(0, beside(table, rows))
