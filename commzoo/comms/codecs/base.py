"""The interface of every set autoencoder, and the checks, scaling and ordering that they share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from commzoo.comms.arrays import beside, chosen_rows, real_tensor, to_numpy
from commzoo.comms.codecs.memo import remembered
from commzoo.comms.codecs.units import Units
from commzoo.comms.kernels import ranking
from commzoo.comms.kernels.by_count import BothWays, Rescaling
from commzoo.comms.kernels.linear import LinearMaps
from commzoo.errors import UsageError
from commzoo.options import Between, Options

COUNT_STEP = 0.125  # what each object adds to a latent's count coordinate; it keeps that near unit scale
MAX_WIDTH, MAX_CAPACITY, MAX_LATENT = 4096, 1024, 2**16
_LARGEST_TABLE = 2**28  # numbers, so a gigabyte

type Capacity = Annotated[int, Between(1, MAX_CAPACITY)]
type Sampler = Callable[[int], Tensor]
"""count -> standardised sets of just that size, [sets, count, width], with objects in random order."""


@dataclass(frozen=True, kw_only=True)
class CodecSettings(Options):
    width: Annotated[int, Between(1, MAX_WIDTH)] = 6
    """Numbers in an object."""
    capacity: Capacity = 16
    """Most objects in a set."""
    latent: Annotated[int, Between(2, MAX_LATENT)] = 96
    """Numbers in a latent."""


class Unpacked(NamedTuple):
    """Decoded sets, in local coordinates."""

    slots: Tensor  # [sets, capacity, width]
    sizes: Tensor  # int64 [sets]


class Codec(nn.Module, ABC):
    """A set of up to `capacity` objects <-> one vector of `latent` numbers.

    Users call `encode` and `decode`. A subclass writes `write`, `count` and `read`, which work on
    slots: float32 [sets, capacity, width], filled from the front and zero behind, with each column
    standardised by `shift` and `scale`. Those two are saved with the weights, as is what
    `pretrain.codec.calibrate` measures: `error`, `signal_mean` and `signal_spread`.

    `encode`, `decode` and `bounds` are in the user's coordinates. The steps within them, from `arrange`
    to `unpack`, are in the `local` ones, which differ only where `shift` is far from zero: see `Units`.
    """

    Settings: ClassVar[type[CodecSettings]] = CodecSettings
    any_order = True
    """Whether slots in any order come back as well as those in the order of `arrange`."""
    keeps_slots: ClassVar[bool] = True
    """Whether slot i comes back as slot i. If not, errors are measured after matching."""
    additive: ClassVar[bool] = False
    """Whether a latent is a sum with a term for each slot, so that objects can be inserted and removed."""

    shift: Tensor
    scale: Tensor
    direction: Tensor
    filled: Tensor
    error: Tensor
    """[capacity + 1, width]: by count, a round trip's RMS error in own units. Zero until calibrated."""
    signal_mean: Tensor
    signal_spread: Tensor
    """[capacity + 1, latent]: the standard deviation of each number of `signal`, by count."""

    def __init__(self, **settings: Any) -> None:
        super().__init__()
        self.settings = self.Settings.of(settings)
        self.width, self.capacity = self.settings.width, self.settings.capacity
        self.latent = self.settings.latent
        check_table("capacity * capacity * width", self.capacity**2 * self.width)
        self.register_buffer("shift", torch.zeros(self.width))
        self.register_buffer("scale", torch.ones(self.width))
        self.register_buffer("direction", nn.functional.normalize(torch.randn(self.width), dim=0))
        filled = torch.arange(self.capacity) < torch.arange(self.capacity + 1)[:, None]
        self.register_buffer("filled", filled, persistent=False)
        self.register_buffer("error", torch.zeros(self.capacity + 1, self.width))
        self.register_buffer("signal_mean", torch.zeros(self.capacity + 1, self.latent))
        self.register_buffer("signal_spread", torch.ones(self.capacity + 1, self.latent))

    @property
    def learns(self) -> bool:
        """Whether there are weights for gradients to train, frozen or not."""
        return any(True for _ in self.parameters())

    @abstractmethod
    def write(self, slots: Tensor, count: Tensor) -> Tensor:
        """Standardised slots and int64 counts [sets] -> latents [sets, latent]."""

    @abstractmethod
    def count(self, z: Tensor) -> Tensor:
        """Latents -> int64 counts [sets], from 0 to `capacity`."""

    @abstractmethod
    def read(self, z: Tensor, count: Tensor) -> Tensor:
        """Latents and their counts -> standardised slots. What lies past a count is ignored."""

    def terms(self, slots: Tensor, keys: Tensor) -> Tensor:
        """For an `additive` codec, what the slots that bool `keys` [sets, capacity] marks add to a latent.

        This form serves where `write` is linear, and so takes a zero slot for an empty one.
        """
        return self.write(slots * keys[..., None], keys.sum(1))

    def linear_maps(self) -> LinearMaps | None:
        """`pack` and `unpack` as matrices, if the codec is frozen, linear, and its signal is its slots."""
        return None

    def fit(self, sample: Sampler) -> None:
        """Set the weights that can be computed without gradients. Most codecs learn by `loss` alone."""

    def loss(self, slots: Tensor, count: Tensor) -> Tensor:
        """The training loss on standardised slots. Slot i comes back as slot i, so nothing is matched."""
        return self.squared_error(self.read(self.write(slots, count), count), slots, count)

    def squared_error(self, decoded: Tensor, slots: Tensor, count: Tensor) -> Tensor:
        """The mean over every number of every filled slot."""
        error = (decoded - slots).square().mean(-1)
        return (error * self.mask(count)).sum() / count.sum().clamp(min=1)

    def signal(self, z: Tensor, count: Tensor) -> Tensor:
        """The numbers [sets, latent] that cross a channel, where the count travels apart as a whole number.

        Quantisation and noise act on these. A codec may choose any invertible form of its latent.
        """
        return z

    def from_signal(self, signal: Tensor, count: Tensor) -> Tensor:
        """The inverse of `signal`."""
        return signal

    def signal_size(self, count: int) -> int:
        """How many numbers at the front of `signal` mean anything. `from_signal` ignores the rest."""
        return self.latent if count else 0

    def encode(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        """Objects [..., n, width] and bool [..., n] -> [..., latent]. Masked rows may hold anything."""
        return self.encode_local(self.local(x), mask)

    def encode_local(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        """`encode` for objects that are in local coordinates already."""
        slots, count, _ = self.arrange(x, mask)
        return self.pack(slots, count).view(*x.shape[:-2], self.latent)

    def decode(self, z: Tensor) -> tuple[Tensor, Tensor]:
        """[..., latent] -> objects [..., capacity, width], zero where absent, and their mask.

        The objects are float64 if `shift` is too far from zero for float32 to hold them.
        """
        z = self.checked_latents(z)
        slots, count = self.unpack(z.reshape(-1, self.latent))
        return self.restored(slots, count, z.shape[:-1])

    def local(self, x: Any) -> Tensor:
        """A user's objects [..., width] in local coordinates, on this codec's device."""
        x, units = self.as_tensor("objects", x), self.units()
        if units.far and x.shape[-1:] == (self.width,):  # `arrange` refuses any other width
            return (x.double() - beside(x, units.origin)).float()
        return x

    def restored(self, slots: Tensor, count: Tensor, sets: Sequence[int]) -> tuple[Tensor, Tensor]:
        """Local slots as a user's objects [*sets, capacity, width], and their mask."""
        mask, units = self.mask(count), self.units()
        if units.far:
            slots = slots + beside(slots, units.origin) * mask[..., None]
        return slots.view(*sets, self.capacity, self.width), mask.view(*sets, self.capacity)

    def arrange(
        self, x: Tensor, mask: Tensor | None = None, keys: Tensor | None = None
    ) -> tuple[Tensor, Tensor, np.ndarray]:
        """Check sets as `encode_local` takes them, and sort them into slots, not yet standardised.

        Returns the slots, the counts, and each slot's row of the flattened `x`, or -1.
        The order is that of a fixed random projection (the paper's ranking function), or of `keys` [..., n].
        """
        if x.ndim < 2 or x.shape[-1] != self.width:
            raise UsageError(
                f"objects must have shape [..., n, {self.width}] (the width), not {list(x.shape)}"
            )
        mask = torch.ones(x.shape[:-1], dtype=torch.bool) if mask is None else real_tensor("the mask", mask)
        if mask.dtype != torch.bool and not ((mask == 0) | (mask == 1)).all():
            raise UsageError("the mask must hold only true and false, or 1 and 0")
        *sets, n, _ = x.shape
        if mask.shape != (*sets, n):
            raise UsageError(f"the mask must have shape {list(x.shape[:-1])}, not {list(mask.shape)}")
        shape = (math.prod(sets), n)
        values = to_numpy(x.float()).reshape(*shape, self.width)
        present = to_numpy(mask.bool()).reshape(shape)
        order = np.empty(shape, np.float32)
        fault, where = ranking.project(values, present, *self._projection(), self.capacity, order)
        if fault:
            raise self._refusal(fault, where, values[where][present[where]])
        if keys is not None:
            order = to_numpy(keys.float().nan_to_num()).reshape(shape)
        slots = np.zeros((shape[0], self.capacity, self.width), np.float32)
        index, count = np.empty(slots.shape[:2], np.int64), np.empty(shape[0], np.int64)
        ranking.rank(values, present, order, slots, index, count)
        if keys is None:
            self.refine_order(slots, index, count)
        return chosen_rows([x], index, slots), beside(x, count), index

    def refine_order(self, slots: np.ndarray, index: np.ndarray, count: np.ndarray) -> None:
        """A codec with an order of its own permutes the sorted `slots` and their `index`, in place."""

    def pack(self, slots: Tensor, count: Tensor) -> Tensor:
        """`write` for local slots. Nothing is checked or sorted."""
        return self.write(self.standardise(slots, count), count)

    def unpack(self, z: Tensor, count: Tensor | None = None) -> Unpacked:
        """Latents [sets, latent] -> local slots, and counts (read from `z` unless given)."""
        count = self.count(z) if count is None else count
        slots = self._scaling().back(self.read(z, count).flatten(1), count)
        return Unpacked(slots.view(-1, self.capacity, self.width), count)

    def standardise(self, slots: Tensor, count: Tensor) -> Tensor:
        """Local slots -> standardised slots, zero past each count."""
        return self._scaling().forward(slots.flatten(1), count).view_as(slots)

    def own_units(self, standardised: Tensor) -> Tensor:
        """Standardised objects [..., width] -> local coordinates."""
        return torch.addcmul(beside(self.scale, self.units().shift), standardised, self.scale.float())

    def mask(self, count: Tensor) -> Tensor:
        """bool [sets, capacity]: the slots that sets of these counts fill."""
        return self.filled.index_select(0, count)

    def bounds(self) -> np.ndarray:
        """[2, width]: the least and greatest value of each column that `encode` accepts."""
        units = self.units()
        return units.restored(units.bounds, np.ones(2, bool))

    def clipped(self, x: Tensor) -> Tensor:
        """Local objects [sets, n, width] within range, which a decoded value can just overstep."""
        bounds = self.units().bounds
        if x.is_cpu and not x.requires_grad and ranking.within(to_numpy(x), bounds):
            return x
        return x.flatten(1).clamp(*beside(x, np.tile(bounds, x.shape[1]))).view_as(x)

    def as_tensor(self, name: str, values: Any) -> Tensor:
        """A tensor, an array or nested lists, on this codec's device."""
        return real_tensor(name, values).to(self.shift.device)

    def checked_latents(self, z: Tensor) -> Tensor:
        """A user's latents as float32 on this codec's device. A wrong shape, NaN and infinity are refused."""
        z = self.as_tensor("latents", z).float()
        if z.ndim < 1 or z.shape[-1] != self.latent:
            raise UsageError(f"latents must have shape [..., {self.latent}], not {list(z.shape)}")
        if not math.isfinite(z.detach().sum()):
            raise UsageError("a latent holds NaN or infinity")
        return z

    @remembered("shift", "scale")
    def units(self) -> Units:
        return Units.of(self.shift, self.scale, self.width)

    @remembered("shift", "scale")
    def _scaling(self) -> BothWays[Rescaling]:
        """To standardised slots and back. Both zero the empty slots. Flat, as short rows are slow."""
        shift, scale = beside(self.scale, self.units().shift), self.scale.float()
        shift, scale, inverse = (
            (self.filled[:, :, None] * each).flatten(1) for each in (shift, scale, 1 / scale)
        )
        return BothWays(Rescaling(minus=shift[-1], times=inverse), Rescaling(times=scale, plus=shift))

    @remembered("shift", "scale", "direction")
    def _projection(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The shift, the direction of sorting, and the bounds, all in local coordinates."""
        units = self.units()
        return units.shift, to_numpy(self.direction) / units.scale, units.bounds

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *others: Any) -> None:
        """A shift that was saved as float64 is not rounded."""
        if (shift := state_dict.get(prefix + "shift")) is not None and shift.dtype == torch.float64:
            self.shift = self.shift.double()
        super()._load_from_state_dict(state_dict, prefix, *others)

    def _refusal(self, fault: int, where: int, objects: np.ndarray) -> UsageError:
        if fault == ranking.TOO_MANY:
            cause = f"has too many objects: {len(objects)}, and the capacity is {self.capacity}"
        elif fault == ranking.NOT_FINITE:
            cause = "holds NaN or infinity"
        else:
            (low, high), origin = self.units().bounds, self.units().origin
            row, column = np.argwhere((objects < low) | (objects > high))[0]
            digits = 12 if origin[column] else 6
            value, least, most = (
                f"{each[column] + origin[column]:.{digits}g}" for each in (objects[row], low, high)
            )
            cause = f"holds {value} in column {column}, outside this codec's range of {least} to {most}"
        return UsageError(f"set {where} {cause}")


def checked_codec(codec: Codec) -> Codec:
    if not isinstance(codec, Codec):
        raise UsageError(f"give a codec, such as `comms.load(name).codec`, not a {type(codec).__name__}")
    return codec


def check_table(sizes: str, numbers: int) -> None:
    """Refuse settings that are each in range, but together would exhaust the memory."""
    if numbers > _LARGEST_TABLE:
        raise UsageError(
            f"the codec is too large: {sizes} is {numbers:,}, and the limit is {_LARGEST_TABLE:,}"
        )


def rounded_count(estimate: Tensor, capacity: int) -> Tensor:
    """The nearest possible counts to real numbers [sets]."""
    return estimate.detach().round().clamp_(0, capacity).long()
