"""Changing a set by arithmetic on its latent, as PISA allows (Kortvelesy, Morad and Prorok, 2023)."""

from dataclasses import dataclass
from typing import Annotated

import torch
from torch import Tensor

from commzoo.comms.codecs import Codec
from commzoo.comms.codecs.base import checked_codec
from commzoo.errors import UsageError
from commzoo.options import Between, checked


@dataclass(frozen=True, eq=False)
class LatentSet:
    """Latents `z` [..., latent], with a record of the object under each key.

    In an additive codec a latent is a sum with one term for each key. Two objects under one key, or a gap
    in the keys, would decode to nonsense without any error. So keys are never given or shown: a new object
    takes the next free one, and after a removal the last object moves into the gap. `z` is therefore always
    an ordinary latent, which `codec.decode` reads. Unlike that of `encode`, it depends on the set's history.

    Every operation returns a new value. Equal objects are kept apart, as in a multiset.
    """

    codec: Codec
    _z: Tensor
    _slots: Tensor  # [sets, capacity, width], in the codec's local coordinates
    _count: Tensor

    @property
    def z(self) -> Tensor:
        """A copy, so that arithmetic in place cannot part the latent from its record."""
        return self._z.clone()

    @classmethod
    def encode(cls, codec: Codec, x: Tensor, mask: Tensor | None = None) -> LatentSet:
        """Objects [..., n, width] and bool [..., n], as `codec.encode` takes them."""
        x = _additive(codec).local(x)
        slots, count, _ = codec.arrange(x, mask)
        return cls(codec, codec.pack(slots, count).view(*x.shape[:-2], codec.latent), slots, count)

    @classmethod
    def received(cls, codec: Codec, z: Tensor) -> LatentSet:
        """From bare latents. The record is what they decode to, so it is as exact as the codec."""
        z = _additive(codec).checked_latents(z).clone()
        return cls(codec, z, *codec.unpack(z.reshape(-1, codec.latent)))

    def decode(self) -> tuple[Tensor, Tensor]:
        """As `codec.decode(z)`, but with the recorded counts, which are right where learned ones fail."""
        slots, _ = self.codec.unpack(self._z.reshape(-1, self.codec.latent), self._count)
        return self.codec.restored(slots, self._count, self._z.shape[:-1])

    def insert(self, x: Tensor) -> LatentSet:
        """Add `x` [..., width] to each set."""
        return self + LatentSet.encode(self.codec, self._one_each(x)[..., None, :])

    def __add__(self, other: LatentSet) -> LatentSet:
        """The union: the sum of both latents, with the keys of `other` moved past those in use here."""
        if not isinstance(other, LatentSet):
            return NotImplemented
        if other.codec is not self.codec:
            raise UsageError("sets from different codecs cannot be joined")
        if other._z.shape != self._z.shape:
            raise UsageError(
                f"batches of {list(self._z.shape[:-1])} and {list(other._z.shape[:-1])} sets differ"
            )
        codec, count = self.codec, self._count + other._count
        if (count > codec.capacity).any():
            raise UsageError(f"too many objects: {int(count.max())}, and the capacity is {codec.capacity}")
        source = (torch.arange(codec.capacity, device=count.device) - self._count[:, None]) % codec.capacity
        slots = self._slots + other._slots.take_along_dim(source[..., None], 1)
        return self._changed(slots, count, codec.mask(count) & ~codec.mask(self._count))

    def remove(self, x: Tensor, tolerance: float = 0.01) -> LatentSet:
        """Take `x` [..., width] out of each set, once.

        It must match a recorded object in every column, within `tolerance` times that column's scale.
        What is subtracted is the recorded object, so an inexact match leaves nothing behind.
        """
        codec = self.codec
        wanted = codec.local(self._one_each(x)).reshape(-1, 1, codec.width)
        gaps = ((self._slots - wanted) / codec.scale).abs().amax(2)
        gap, key = gaps.masked_fill(~codec.mask(self._count), torch.inf).min(1)
        missing = ~(gap <= checked("tolerance", tolerance, Annotated[float, Between(0)]))
        if missing.any():
            raise UsageError(f"set {int(missing.nonzero()[0])} does not hold the object to be removed")
        count = self._count - 1
        keys = torch.arange(codec.capacity, device=count.device)
        freed, last = keys == key[:, None], keys == count[:, None]
        slots = self._slots.take_along_dim(torch.where(freed, count[:, None], keys)[..., None], 1)
        return self._changed(slots * ~last[..., None], count, freed | last)

    def _changed(self, slots: Tensor, count: Tensor, keys: Tensor) -> LatentSet:
        """Subtract the old terms under `keys`, and add the new ones."""
        codec = self.codec
        old, new = (
            codec.terms(codec.standardise(objects, n), keys & codec.mask(n)).view(self._z.shape)
            for objects, n in ((self._slots, self._count), (slots, count))
        )
        return LatentSet(codec, self._z - old + new, slots, count)

    def _one_each(self, x: Tensor) -> Tensor:
        x, shape = self.codec.as_tensor("the object", x), (*self._z.shape[:-1], self.codec.width)
        if x.shape not in (shape, shape[-1:]):
            raise UsageError(f"give one object for each set, of shape {list(shape)}, not {list(x.shape)}")
        if not x.isfinite().all():
            raise UsageError("the object holds NaN or infinity")
        return x.expand(shape)


def interpolate(codec: Codec, start: Tensor, end: Tensor, share: float) -> Tensor:
    """The latents a `share` of the way from `start` to `end`, for any codec.

    This is their weighted mean, except that a codec with an exact count gets a whole one: in a plain mean
    of linear PISA's latents, the fraction of a count would be read as part of an object.
    """
    start, end = checked_codec(codec).checked_latents(start), codec.checked_latents(end)
    if start.shape != end.shape:
        raise UsageError(f"latents of shapes {list(start.shape)} and {list(end.shape)} cannot be mixed")
    share = checked("share", share, Annotated[float, Between(0, 1)])
    a, b = start.reshape(-1, codec.latent), end.reshape(-1, codec.latent)
    m, n = codec.count(a), codec.count(b)
    count = (m + share * (n - m)).round().long()
    return codec.from_signal(codec.signal(a, m).lerp(codec.signal(b, n), share), count).view(start.shape)


def _additive(codec: Codec) -> Codec:
    if not checked_codec(codec).additive:
        raise UsageError(
            f"{type(codec).__name__} cannot insert or remove objects, because its latent is not a sum with "
            "one term for each; decode the set, change it and encode it again, or use a PISA codec"
        )
    return codec
