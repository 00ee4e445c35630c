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
        """`rows` may be the first columns alone."""
        size = rows.shape[-1]
        return (rows - self.mean[:size]) * (self.variance[:size] + self.floor).rsqrt()

    def undo(self, standardised: Tensor) -> Tensor:
        return torch.addcmul(self.mean, standardised, (self.variance + self.floor).sqrt())


class Whitener(Normaliser):
    """Also removes the columns' correlations, in blocks of at most `block`, so that its cost stays linear."""

    covariance: Tensor
    whitening: Tensor

    def __init__(self, size: int, floor: float = 0.003, block: int = 512) -> None:
        super().__init__(size, floor)
        blocks = -(-size // block)
        identity = torch.eye(-(-size // blocks)).repeat(blocks, 1, 1)
        self.register_buffer("covariance", identity.double())
        self.register_buffer("whitening", identity)

    def _blocks(self, rows: Tensor) -> Tensor:
        """[rows, size] as [blocks, rows, width]."""
        blocks, width, _ = self.whitening.shape
        padded = nn.functional.pad(rows, (0, blocks * width - rows.shape[1]))
        return padded.view(len(rows), blocks, width).transpose(0, 1)

    def observe(self, rows: Tensor) -> None:
        seen, before = float(self.seen), self.mean.double()
        super().observe(rows)
        centred, moved = self._blocks(rows.double() - self.mean), self._blocks((before - self.mean)[None])
        total = seen * (self.covariance + moved.mT @ moved) + summed(centred.mT @ centred)
        self.covariance.copy_(total / self.seen)
        variances, axes = torch.linalg.eigh(self.covariance)
        self.whitening.copy_(axes * (variances.clamp(min=0) + self.floor).rsqrt()[:, None] @ axes.mT)

    def project(self, rows: Tensor, weight: Tensor) -> Tensor:
        """The whitened `rows` times `weight.T`. It is the weights that are whitened, as they are fewer."""
        folded = (self._blocks(weight) @ self.whitening).transpose(0, 1).flatten(1)
        return nn.functional.linear(rows - self.mean, folded[:, : rows.shape[1]])
