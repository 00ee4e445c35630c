"""The Deep Set Prediction Network (Zhang, Hare and Prügel-Bennett, 2019): it decodes by gradient descent."""

import math
from dataclasses import dataclass
from typing import Annotated, Any

import torch
from torch import Tensor, nn

from commzoo.comms.codecs.fspool import SortPooled
from commzoo.comms.codecs.neural import MatchingSettings, summed
from commzoo.options import Between

_SETBACK = 1.01  # a smaller growth may be rounding, which differs from batch to batch


@dataclass(frozen=True, kw_only=True)
class DspnSettings(MatchingSettings):
    inner_steps: Annotated[int, Between(1, 1000)] = 30
    """Steps of descent in each decoding."""


class Dspn(SortPooled):
    """X <- X - rate * d/dX |summary(X) - z|^2 / 2, from a learned first guess; training goes through it.

    The count is read first, so the descent moves just that many objects and needs no soft mask.
    The rate is learned, and a set's own is halved whenever its error grows: as training sharpens the
    encoder, a steady rate makes the descent diverge, and the gradients through it are then noise.
    """

    Settings = DspnSettings
    settings: DspnSettings

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.guess = nn.Parameter(0.3 * torch.randn(self.capacity, self.width))
        self.log_rate = nn.Parameter(torch.tensor(math.log(0.25 / self.latent)))

    def objects(self, summary: Tensor, mask: Tensor) -> Tensor:
        (owner, slot), count = mask.nonzero(as_tuple=True), mask.sum(1)
        x, table = self.guess.index_select(0, slot), self.weight_table()
        rate, before = self.log_rate.exp().expand(len(mask)), summary.new_full((len(mask),), torch.inf)
        for _ in range(self.settings.inner_steps):
            slope, error = self.slope(x, summary, owner, count, table)
            rate, before = torch.where(error > _SETBACK * before, rate / 2, rate), error
            x = x - (rate.index_select(0, owner)[:, None] * slope).clamp(-1, 1)
        return x

    def slope(
        self, x: Tensor, target: Tensor, owner: Tensor, count: Tensor, table: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The inner gradient, and each set's squared error.

        Written out, it needs no second-order autograd, and runs in inference mode.
        """
        hidden = self.first(x).relu()
        features = self.second(hidden)
        weights = self.ranked_weights(features, count, table)
        error = summed(features * weights, owner, len(target)) - target
        back = (error.index_select(0, owner) * weights) @ self.second.weight
        return (back * hidden.detach().sign()) @ self.first.weight, error.detach().square().sum(1)
