"""The duplicate filter: a learned metric with a threshold."""

from torch import Tensor, nn

_SHARPNESS = 4.0


class DuplicateFilter(nn.Module):
    """Two copies are of one object if sum_c ((a_c - b_c) / radius_c)^2 < 1.

    The radii are learned. A metric costs far less than a network on every pair, and the merge
    can widen it by the error that noise, age and a tight budget are known to add.
    """

    def __init__(self, scale: Tensor) -> None:
        super().__init__()
        self.log_radius = nn.Parameter(scale.log() - 1)

    @property
    def radius(self) -> Tensor:
        return self.log_radius.exp()

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        """Logit that `a` and `b`, both [..., width], are the same object.

        It is linear in the logarithm of the distance, because gaps span many orders of magnitude.
        """
        return -_SHARPNESS * (((a - b) / self.radius).square().sum(-1) + 1e-6).log()
