"""Principal components of sorted sets: the best codec here for a tight latent, and the quickest to fit.

The codec is commzoo's own. It joins principal components (Pearson, 1901) with the discrete cosine transform
(Ahmed, Natarajan and Rao, 1974).
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from commzoo.comms.arrays import to_numpy
from commzoo.comms.codecs.base import Sampler
from commzoo.comms.codecs.cosines import Cosines
from commzoo.comms.codecs.counted import Counted
from commzoo.comms.codecs.memo import remembered
from commzoo.comms.kernels import ranking
from commzoo.comms.kernels.by_count import BothWays, DenseMaps

_SORTED_AXES = 8  # axes along which a slot's mean is stored; sorting moves the others too little


class SetPca(Counted):
    """z = (n, the `latent - 1` most variable coefficients of an orthonormal map for sets of size n).

    The order is part of the code. A set is sorted along one axis, cut into about sqrt(n) groups, and each
    group is sorted along a second axis. A slot's place then tells much of its value, at no cost.

    The map for n objects is a cosine transform across slots, then principal axes across columns: one
    basis for the set's mean, which holds what its objects share, and one for their differences. So the
    file holds two small bases and lists of indices, where dense maps for capacity 64 would take up to a
    gigabyte. A set with `n * width < latent` comes back exactly, whatever the codec was fitted on.
    """

    any_order = False

    centre: Tensor
    axes: Tensor
    expected: Tensor
    kept: Tensor

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        capacity, width = self.capacity, self.width
        self.cosines = Cosines(capacity)
        self._dense_entries = capacity**2 * width * self.signal_size(capacity)
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("axes", torch.eye(width).repeat(2, 1, 1))  # of means, then of differences
        self.register_buffer("expected", torch.zeros(capacity + 1, capacity, min(width, _SORTED_AXES)))
        kept = torch.arange(self.signal_size(capacity), dtype=torch.int32)
        self.register_buffer("kept", kept.repeat(capacity + 1, 1))
        self.direction = self.axes[1, :, 0].clone()

    def refine_order(self, slots: np.ndarray, index: np.ndarray, count: np.ndarray) -> None:
        ranking.sort_groups(slots, index, count, *self._second_projection())

    def numbers(self, slots: Tensor, count: Tensor) -> Tensor:
        analyse = self._folded().forward if DenseMaps.serve(slots, self._dense_entries) else self._analyse
        return analyse(slots.flatten(1), count)

    def slots(self, numbers: Tensor, count: Tensor) -> Tensor:
        synthesise = (
            self._folded().back if DenseMaps.serve(numbers, self._dense_entries) else self._synthesise
        )
        return synthesise(numbers, count).view(-1, self.capacity, self.width)

    def fit(self, sample: Sampler) -> None:
        self._fit_axes(sample)
        for n in range(1, self.capacity + 1):
            slots, count, _ = self.arrange(self.own_units(sample(n)))
            coefficients = self._coefficients(self.standardise(slots, count), count)
            coefficients = coefficients.view(slots.shape)[:, :n]
            sorted_axes = coefficients[..., :_SORTED_AXES]
            self.expected[n, :n] = sorted_axes.mean(0)
            sorted_axes -= self.expected[n, :n]
            power = coefficients.square().mean(0).flatten()
            # Coefficients of empty slots are zero, and come last.
            power = nn.functional.pad(power, (0, (self.capacity - n) * self.width), value=-1)
            self.kept[n] = power.argsort(descending=True, stable=True)[: self.kept.shape[1]]

    def _fit_axes(self, sample: Sampler) -> None:
        sizes = np.unique(np.linspace(1, self.capacity, 8).round().astype(int)).tolist()
        self.centre.copy_(sample(self.capacity).mean((0, 1)))
        scatter = self.axes.new_zeros(self.axes.shape, dtype=torch.float64)
        for n in sizes:
            x = sample(n) - self.centre
            means = x.mean(1, keepdim=True)
            for total, part in zip(scatter, (n**0.5 * means, x - means), strict=True):
                rows = part.flatten(0, 1).double()
                total += rows.T @ rows
        axes = torch.linalg.eigh(scatter).eigenvectors.flip(-1)
        # The sign of an eigenvector is arbitrary, so its largest entry is made positive.
        self.axes.copy_(axes * axes.gather(1, axes.abs().argmax(1, keepdim=True)).sign())
        self.direction.copy_(self.axes[1, :, 0])

    def _analyse(self, slots: Tensor, count: Tensor) -> Tensor:
        (expected, kept), slots = self._by_count(), slots.view(-1, self.capacity, self.width)
        coefficients = self._coefficients(slots, count) - expected.index_select(0, count)
        return coefficients.gather(1, kept.index_select(0, count))

    def _synthesise(self, numbers: Tensor, count: Tensor) -> Tensor:
        expected, kept = self._by_count()
        coefficients = expected.index_select(0, count).scatter_add_(1, kept.index_select(0, count), numbers)
        waves = _rotated(coefficients.view(-1, self.capacity, self.width), self.axes.mT)
        return (self.centre + self.cosines(waves, count, inverse=True)).flatten(1)

    @remembered("shift", "scale", "axes")
    def _second_projection(self) -> tuple[np.ndarray, np.ndarray]:
        units = self.units()
        return units.shift, to_numpy(self.axes[1, :, min(1, self.width - 1)]) / units.scale

    @remembered("centre", "axes", "expected", "kept")
    def _folded(self) -> BothWays[DenseMaps]:
        """`_analyse` and `_synthesise`, each as one matrix for each count."""
        counts = self.capacity + 1
        return BothWays(
            DenseMaps.folded(self._analyse, self.capacity * self.width, counts),
            DenseMaps.folded(self._synthesise, self.signal_size(self.capacity), counts),
        )

    def _coefficients(self, slots: Tensor, count: Tensor) -> Tensor:
        """[sets, capacity * width], of which the first `count * width` are not zero."""
        waves = self.cosines(slots - self.centre, count)
        return _rotated(waves, self.axes).flatten(1)

    @remembered("expected", "kept")
    def _by_count(self) -> tuple[Tensor, Tensor]:
        """Each coefficient's mean, and the indices of those that are sent."""
        expected = nn.functional.pad(self.expected, (0, self.width - self.expected.shape[2]))
        return expected.flatten(1), self.kept.long()


def _rotated(waves: Tensor, axes: Tensor) -> Tensor:
    """[sets, capacity, width]: the constant wave times `axes[0]`, and the others times `axes[1]`."""
    result = waves @ axes[1]
    result[:, 0] = waves[:, 0] @ axes[0]
    return result
