"""Running statistics of a network's inputs and targets, saved with its weights."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from commzoo import ranks
from commzoo.comms.arrays import kernels_take, to_numpy
from commzoo.comms.kernels.standardising import Standard, standardised
from commzoo.errors import UsageError

LIMIT = 10  # the largest standardised value
_FLOATS = torch.float32, torch.float64
_SAMPLE = 8192  # rows that are enough for a mean and a variance


def _sample(rows: Tensor) -> Tensor:
    """Some of `rows`, as float64. A prime stride keeps step with no number of agents or worlds."""
    if len(rows) > _SAMPLE:
        rows = rows.index_select(0, torch.arange(_SAMPLE, device=rows.device) * (2**31 - 1) % len(rows))
    return rows.double()


def _extremes(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Of each column. Torch is slow on short rows, so most are first laid side by side."""
    whole, size = len(rows) // 64, rows.shape[1]
    if whole and size:
        wide = rows[: 64 * whole].reshape(whole, -1)
        rows = torch.cat([wide.amin(0).view(64, size), wide.amax(0).view(64, size), rows[64 * whole :]])
    return rows.amin(0), rows.amax(0)


class Moments(nn.Module):
    """The mean and variance of each column of what `observe` was given.

    Each batch weighs at least `least_share`, so above 0 the past fades.
    """

    seen: Tensor
    mean: Tensor
    variance: Tensor

    def __init__(self, size: int, least_share: float = 0.0) -> None:
        super().__init__()
        self.least_share = least_share
        self.register_buffer("seen", torch.zeros((), dtype=torch.float64))
        self.register_buffer("mean", torch.zeros(size, dtype=torch.float64))
        self.register_buffer("variance", torch.zeros(size, dtype=torch.float64))

    def observe(self, rows: Tensor) -> None:
        """Take in `rows` [n, size]. In a run of several ranks, each must call this, and all end up equal."""
        rows = _sample(rows)
        count = float(ranks.summed(self.seen.new_tensor(len(rows))))
        if not count:
            return
        self.seen += count
        share = max(count / float(self.seen), self.least_share)
        mean = ranks.summed(rows.sum(0)) / count
        variance = ranks.summed((rows - mean).square().sum(0)) / count
        self.variance.lerp_(variance + (1 - share) * (mean - self.mean).square(), share)
        self.mean.lerp_(mean, share)


class Normaliser(Moments):
    """Standardises each column, so that its unit, offset and rarity do not matter to a network.

    A column's scale is its standard deviation, or a tenth of its range if that is more. So a rare value
    is neither blown up nor clipped; only values beyond all that were observed can meet the clip at
    `LIMIT`. A column that has never changed gives 0, because the weights that read it are untrained.
    Until the first `observe`, rows pass as they are.

    Where the columns' unit is known, `floor` is the least scale, so that their errors are not blown up into
    a signal. A change of under a hundredth of it then counts as none.
    """

    low: Tensor
    high: Tensor
    gain: Tensor
    clips: Tensor
    least_scale: Tensor

    def __init__(self, size: int, floor: float | Tensor = 0.0) -> None:
        super().__init__(size)
        self.register_buffer("least_scale", torch.zeros_like(self.mean) + floor, persistent=False)
        self.register_buffer("low", torch.full_like(self.mean, torch.inf))
        self.register_buffer("high", torch.full_like(self.mean, -torch.inf))
        self.register_buffer("gain", torch.ones_like(self.mean))
        self.register_buffer("clips", torch.tensor(False))

    def observe(self, rows: Tensor) -> None:
        super().observe(rows)
        if not self.seen:
            return
        if len(rows):
            low, high = _extremes(rows)
            self.low, self.high = torch.minimum(self.low, low), torch.maximum(self.high, high)
        self.low, self.high = -ranks.maximum(-self.low), ranks.maximum(self.high)
        extent = self.high - self.low
        scale = torch.maximum(self.variance.sqrt(), extent / LIMIT).clamp(min=self.least_scale)
        self.gain = torch.where(extent > self.least_scale / 100, 1 / scale, 0)
        self.clips.fill_(True)

    def forward(self, rows: Tensor) -> Tensor:
        """float32. `rows` may be the first columns alone."""
        if rows.ndim == 2 and rows.dtype in _FLOATS and kernels_take(rows) and not rows.requires_grad:
            return torch.from_numpy(standardised(to_numpy(rows), *self.standard(rows.shape[1])))
        size, precision = rows.shape[-1], torch.promote_types(rows.dtype, torch.float32)
        scaled = ((rows - self.mean[:size].to(precision)) * self.gain[:size].to(precision)).float()
        return scaled.clamp(-LIMIT, LIMIT) if self.clips else scaled

    def standard(self, columns: int) -> Standard:
        """What it does to so many `columns`, for kernels."""
        buffers: Any = self._buffers
        if columns > len(buffers["mean"]):
            raise UsageError(f"a normaliser of {len(self.mean)} columns cannot take {columns}")
        return (
            buffers["mean"].numpy(),
            buffers["gain"].numpy(),
            float(LIMIT if buffers["clips"] else np.inf),
        )

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *others: Any) -> None:
        if prefix + "gain" not in state and {prefix + "mean", prefix + "variance"} <= state.keys():
            self._migrate(state, prefix)
        super()._load_from_state_dict(state, prefix, *others)

    def _migrate(self, state: dict[str, Tensor], prefix: str, added: float = 0.01) -> None:
        """Version 1 `added` something to every variance, and did not clip."""
        mean, variance = state[prefix + "mean"], state[prefix + "variance"].double() + added
        scale = variance.sqrt()
        changed = {"variance": variance, "gain": 1 / scale, "low": mean - scale, "high": mean + scale}
        changed["clips"] = torch.tensor(False)
        state.update({prefix + name: value for name, value in changed.items()})


def has_kernel(normaliser: nn.Module) -> bool:
    """Whether its `standard` says all that it does, which a subclass's may not."""
    return type(normaliser).forward is Normaliser.forward


class Whitener(Normaliser):
    """Also removes the columns' correlations, in blocks of at most `block`, so that its cost stays linear.

    Directions with a variance below `floor` are not blown up to 1. That variance is in the unit that a
    latent's numbers share. The first `unlike` columns have units of their own, and are standardised first.
    """

    covariance: Tensor
    whitening: Tensor

    def __init__(self, size: int, floor: float = 0.003, block: int = 512, unlike: int = 0) -> None:
        super().__init__(size)
        self.floor, self.unlike = floor, unlike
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
        seen, before = float(self.seen), self.mean.clone()
        super().observe(rows)
        if not self.seen:
            return
        centred, moved = self._blocks(_sample(rows) - self.mean), self._blocks((before - self.mean)[None])
        total = seen * (self.covariance + moved.mT @ moved) + ranks.summed(centred.mT @ centred)
        self.covariance.copy_(total / self.seen)

        to_shared_unit = torch.ones_like(self.gain)
        to_shared_unit[: self.unlike] = self.gain[: self.unlike]
        factors = self._blocks(to_shared_unit[None])
        variances, axes = torch.linalg.eigh(self.covariance * factors * factors.mT)
        whitening = axes * (variances.clamp(min=0) + self.floor).rsqrt()[:, None] @ axes.mT
        from_standardised = torch.where(self.gain > 0, to_shared_unit / self.gain, 0)
        self.whitening.copy_(whitening * self._blocks(from_standardised[None]))

    def project(self, rows: Tensor, weight: Tensor) -> Tensor:
        """The whitened `rows` times `weight.T`. It is the weights that are whitened, as they are fewer."""
        folded = (self._blocks(weight) @ self.whitening).transpose(0, 1).flatten(1)
        return nn.functional.linear(self(rows), folded[:, : rows.shape[1]])

    def _migrate(self, state: dict[str, Tensor], prefix: str, added: float = 0.003) -> None:
        """Its `whitening` was for rows that are centred, but not scaled."""
        super()._migrate(state, prefix, added)
        whitening, gain = state[prefix + "whitening"], state[prefix + "gain"]
        if whitening.shape == self.whitening.shape and gain.shape == self.gain.shape:
            state[prefix + "whitening"] = whitening * self._blocks(1 / gain[None])
