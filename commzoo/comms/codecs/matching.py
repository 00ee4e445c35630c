"""Comparing sets whose objects come in no particular order."""

import numpy as np
import torch
from torch import Tensor

from commzoo.comms.arrays import beside, to_numpy
from commzoo.comms.codecs.base import Codec


def pair_costs(decoded: Tensor, slots: Tensor) -> Tensor:
    """[sets, slot, decoded slot]: the mean squared difference of each pair."""
    squares = slots.square().sum(-1)[:, :, None] + decoded.square().sum(-1)[:, None]
    return torch.baddbmm(squares, slots, decoded.mT, alpha=-2) / slots.shape[-1]


def matched(decoded: Tensor, slots: Tensor, count: Tensor) -> Tensor:
    """`decoded`, with each set's first `count` rows in their best matching to `slots` (Kuhn, 1955)."""
    from scipy.optimize import linear_sum_assignment  # slow to import, and shipped schemes never match

    costs = to_numpy(pair_costs(decoded.detach().double(), slots.detach().double()).nan_to_num())
    order = np.tile(np.arange(slots.shape[1]), (len(slots), 1))
    for row, cost, n in zip(order, costs, count.tolist(), strict=True):
        _, row[:n] = linear_sum_assignment(cost[:n, :n])
    return decoded.take_along_dim(beside(decoded, order)[..., None], 1)


def aligned(codec: Codec, decoded: Tensor, slots: Tensor, count: Tensor) -> Tensor:
    """What `codec` has `decoded`, row for row with `slots`: matched only if it may have moved them."""
    return decoded if codec.keeps_slots else matched(decoded, slots, count)


def chamfer(decoded: Tensor, slots: Tensor, mask: Tensor) -> Tensor:
    """The mean squared error from each object to the nearest of the other set, averaged both ways."""
    costs = (
        pair_costs(decoded, slots).clamp(min=0).masked_fill(~(mask[:, :, None] & mask[:, None]), torch.inf)
    )
    nearest = costs.min(1).values + costs.min(2).values
    return nearest[mask].sum() / (2 * mask.sum().clamp(min=1))
