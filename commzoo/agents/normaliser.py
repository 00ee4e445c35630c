"""Running means and variances, saved with a policy."""

import torch
from torch import Tensor, nn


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
        self.seen += len(rows)
        share, mean = max(float(len(rows) / self.seen), self.least_share), rows.mean(0)
        spread = (rows - mean).square().mean(0) + (1 - share) * (mean - self.mean).square()
        self.variance.lerp_(spread, share)
        self.mean.lerp_(mean, share)

    def forward(self, rows: Tensor) -> Tensor:
        return (rows - self.mean) * (self.variance + self.floor).rsqrt()

    def undo(self, standardised: Tensor) -> Tensor:
        return torch.addcmul(self.mean, standardised, (self.variance + self.floor).sqrt())
