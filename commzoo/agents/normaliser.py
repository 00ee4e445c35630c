"""Running means and variances, saved with a policy."""

import torch
from torch import Tensor, nn

from commzoo.ranks import summed


class Normaliser(nn.Module):
    """Standardises by the mean and variance of what `observe` was given.

    `floor` keeps the rounding noise in a constant column from being blown up into a signal. Each
    batch weighs at least `least_share`, so above 0 the past fades.
    """

    seen: Tensor
    mean: Tensor
    variance: Tensor

    def __init__(self, size: int, floor: float = 0.01, least_share: float = 0.0) -> None:
        super().__init__()
        self.floor, self.least_share = floor, least_share
        self.register_buffer("seen", torch.zeros((), dtype=torch.float64))
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("variance", torch.ones(size))

    def observe(self, rows: Tensor) -> None:
        """In a run of several ranks, each must call this, and all end up equal."""
        count = float(summed(self.seen.new_tensor(len(rows))))
        self.seen += count
        share, mean = max(count / float(self.seen), self.least_share), summed(rows.sum(0)) / count
        spread = summed((rows - mean).square().sum(0)) / count + (1 - share) * (mean - self.mean).square()
        self.variance.lerp_(spread, share)
        self.mean.lerp_(mean, share)

    def forward(self, rows: Tensor) -> Tensor:
        return (rows - self.mean) * (self.variance + self.floor).rsqrt()

    def undo(self, standardised: Tensor) -> Tensor:
        return torch.addcmul(self.mean, standardised, (self.variance + self.floor).sqrt())
