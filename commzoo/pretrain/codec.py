"""Fitting a codec to a source of sets: `prepare`, then any gradient training, then `calibrate`."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from commzoo.comms.arrays import beside
from commzoo.comms.codecs import Codec
from commzoo.comms.codecs.base import Sampler
from commzoo.comms.codecs.matching import aligned
from commzoo.errors import UsageError
from commzoo.pretrain.descent import descend
from commzoo.pretrain.scenes import Source, shuffled_places

_POOL_NUMBERS = 2**24  # drawn from the source at once
_SAMPLE_NUMBERS = 2**20  # in the slots of one sample


def prepare(codec: Codec, source: Source, rng: np.random.Generator) -> None:
    """Do the codec's closed-form fitting, if it has any. `shift` and `scale` must be set already."""
    if type(codec).fit is not Codec.fit:
        with torch.no_grad():
            codec.fit(_sampler(codec, source, rng, most_sets=8192))


@torch.no_grad()
def calibrate(codec: Codec, source: Source, rng: np.random.Generator, sets: int = 2048) -> None:
    """Measure a trained codec's `error`, and the means and spreads that a quantiser needs.

    `sets` is the most that are drawn of each count.
    """
    sample = _sampler(codec, source, rng, sets)
    for n in range(codec.capacity + 1):
        slots, count = _as_sent(codec, codec.own_units(sample(n)), None, rng)
        signal = codec.signal(codec.pack(slots, count), count)
        codec.signal_mean[n] = signal.mean(0)
        codec.signal_spread[n] = (signal - codec.signal_mean[n]).square().mean(0).sqrt()
        decoded, _ = codec.unpack(codec.from_signal(signal, count), count)
        decoded = aligned(codec, decoded, slots, count)
        codec.error[n] = ((decoded - slots).square().sum((0, 1)) / count.sum().clamp(min=1)).sqrt()


def train_codec(
    codec: Codec,
    source: Source,
    rng: np.random.Generator,
    *,
    steps: int | None = None,
    seconds: float | None = None,
    batch: int = 64,
    learning_rate: float = 0.01,
    report: Callable[[int, float], None] = lambda step, loss: None,
) -> int:
    """Descend `codec.loss` for so many `steps` or CPU `seconds`. Returns the number of steps taken."""

    def loss() -> Tensor:
        slots, count, _ = codec.arrange(*draw(codec, source, rng, batch))
        return codec.loss(codec.standardise(slots, count), count)

    return descend(codec, loss, steps=steps, seconds=seconds, learning_rate=learning_rate, report=report)


def draw(codec: Codec, source: Source, rng: np.random.Generator, sets: int) -> tuple[Tensor, Tensor]:
    """Sets from `source` as `codec.arrange` takes them: local objects, clipped to its range, and a mask."""
    objects, sizes = source(rng, sets)
    if objects.ndim != 3 or objects.shape[2] != codec.width:
        raise UsageError(f"the codec takes sets of width {codec.width}, not of shape {list(objects.shape)}")
    units = codec.units()
    x = torch.from_numpy(units.local(objects).clip(*units.bounds))
    mask = torch.from_numpy(np.arange(objects.shape[1]) < sizes[:, None])
    return x.to(codec.shift.device), mask.to(codec.shift.device)


def _as_sent(codec: Codec, x: Tensor, mask: Tensor | None, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    """Slots and counts as fusion makes them: it sorts only for a codec that needs it."""
    keys = torch.from_numpy(rng.random(x.shape[:-1])) if codec.any_order else None
    slots, count, _ = codec.arrange(x, mask, keys)
    return slots, count


def _sampler(codec: Codec, source: Source, rng: np.random.Generator, most_sets: int) -> Sampler:
    """Sets of every count, since an agent may know any part of what the source shows whole.

    They are random subsets of its sets, or, beyond the largest of those, are made of unrelated objects.
    """
    numbers = codec.capacity * codec.width
    x, mask = draw(codec, source, rng, int(np.clip(_POOL_NUMBERS // numbers, 256, 4 * most_sets)))
    units, sizes = codec.units(), mask.sum(1).cpu().numpy()
    pool = (x[mask] - beside(x, units.shift)) / beside(x, units.scale)
    if not len(pool):
        raise UsageError("the data holds only empty sets")
    if not pool.isfinite().all():
        raise UsageError("the data holds NaN")
    pool *= 1 - 1e-5 * (pool.abs() > 99)  # rounding must not carry a clipped value out of range
    first, sets = np.cumsum(sizes) - sizes, min(max(_SAMPLE_NUMBERS // numbers, 256), most_sets)

    def sample(count: int) -> Tensor:
        large = np.flatnonzero(sizes >= count)
        if not len(large):
            return pool[torch.from_numpy(rng.integers(len(pool), size=(sets, count)))]
        chosen = np.resize(rng.permutation(large), sets)
        places = shuffled_places(sizes[chosen], x.shape[1], rng)[:, :count]
        return pool[torch.from_numpy(first[chosen, None] + places)]

    return sample
