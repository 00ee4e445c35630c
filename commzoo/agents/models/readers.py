"""Readers turn what an agent knows into a vector. A new one is a class and a line in READERS."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from commzoo.agents.models.mlp import MLP
from commzoo.agents.normaliser import Normaliser, Whitener
from commzoo.comms.codecs import Codec
from commzoo.comms.frame import own_features, own_latents
from commzoo.envs.engine.jit import njit
from commzoo.envs.sensor import Sensor
from commzoo.errors import UsageError

type Array = np.ndarray
type Inputs = tuple[Tensor, ...]  # plain or named
OBJECT_LAYERS = (32, 32)
IDENTITIES = 16  # columns of a one-hot code; in a larger team, several agents share one
SUMMARY = 16  # numbers that are read from a latent


def map_inputs(function: Callable[..., Tensor], first: Inputs, *others: Inputs) -> Inputs:
    """`function` of the inputs' tensors, field by field, as a tuple of the same type."""
    return getattr(first, "_make", tuple)(map(function, first, *others, strict=True))


def in_unit_box(values: Array, low: Array, high: Array) -> Array:
    """Each bounded column mapped to [-1, 1], so that a larger arena or team looks like the one trained in.

    The result is float64, in which bounds far wider than the values cost no precision.
    """
    if values.shape[-1:] != low.shape:
        raise UsageError(f"self has the shape {values.shape}, where {len(low)} columns are expected")
    return _in_unit_box(values.reshape(math.prod(values.shape[:-1]), len(low)), low, high).reshape(
        values.shape
    )


@njit(cache=True, nogil=True)
def _in_unit_box(values: Array, lows: Array, highs: Array) -> Array:
    mapped = np.empty(values.shape)
    for c in range(len(lows)):
        low, high = np.float64(lows[c]), np.float64(highs[c])
        if not (high > low and max(-low, high) < 1e6):
            low, high = np.float64(-1), np.float64(1)
        middle, gain = (high + low) / 2, 2 / (high - low)
        for i in range(len(values)):
            mapped[i, c] = (values[i, c] - middle) * gain
    return mapped


class Senses(NamedTuple):
    """What a reader needs to know about its agents' observations."""

    codec: Codec
    sensor: Sensor
    own_space: spaces.Box
    identities: bool = False
    """Whether objects start with their sender's index, which the reader is also to get as a one-hot code."""
    object_layers: Sequence[int] = OBJECT_LAYERS
    """The widths of the layers that a set reader applies to each object."""

    def own(self, obs: Mapping[str, Array]) -> Array:
        return in_unit_box(obs["self"], self.own_space.low, self.own_space.high)


class Reader(nn.Module, ABC):
    """The first part of a policy, built from `Senses`.

    `prepare` is frozen, and runs once for each observation. `forward` is learned: it takes the tensors
    that `prepare` gave, and returns [rows, size].
    """

    size: int
    """Numbers that `forward` gives for each agent."""
    normaliser: Normaliser
    """Of the first of the prepared inputs."""
    talks = False
    """Whether `forward` passes messages, and so needs the rows of whole teams, one team after another."""
    compiled = False
    """Whether `forward` is light, or made of small `MLP`s. Torch then leaves the cores to their kernels."""
    scheme_rate = 1e-6
    """The default learning rate of `scheme_weights`. A pretrained scheme bears only a nudge."""

    def __init__(self, senses: Senses | None = None) -> None:
        super().__init__()

    @abstractmethod
    def prepare(self, obs: Mapping[str, Array]) -> Inputs:
        """Observations with one row for each agent -> tensors with one row for each agent."""

    def update_normalisers(self, inputs: Any, used: Tensor) -> None:
        """From prepared `inputs` of whole teams, in the rows that are `used`."""
        first, *_ = inputs
        self.normaliser.observe(first[used])

    def scheme_weights(self) -> list[nn.Parameter]:
        """The parameters that make and read messages, which learn at a rate of their own."""
        return []

    def decayed(self) -> list[nn.Parameter]:
        """The parameters that get weight decay."""
        return []


class PlainReader(Reader):
    """`self` alone."""

    compiled = True

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size, self.normaliser = size, Normaliser(size)

    def prepare(self, obs: Mapping[str, Array]) -> Inputs:
        return (torch.tensor(obs["self"]),)

    def forward(self, flat: Tensor) -> Tensor:
        return self.normaliser(flat)


def _floors(senses: Senses, columns: int) -> Tensor:
    """The least scale of each column of an object's features, so that a codec's errors stay small.

    It is a fifth of the codec's own scale, or of the column's declared extent if that is less but not 0.
    """
    floors = torch.ones(columns)
    if (bounds := senses.sensor.bounds) is not None:
        extents = torch.tensor(np.ptp(bounds, axis=0)) / senses.codec.scale.cpu()
        floors[: len(extents)] = torch.where(extents > 0, extents, 1).clamp(max=1)
    return floors / 5


class SetInputs(NamedTuple):
    own: Tensor  # [rows, s]
    objects: Tensor  # [rows, n, columns], from `SetReader.object_features`
    mask: Tensor  # bool [rows, n]


class SetReader(Reader):
    """One MLP on each known object, in the agent's frame and with its age, then a maximum over objects.

    This is PointNet's encoder (Qi, Su, Mo and Guibas, 2017).
    """

    compiled = True
    length: Tensor
    """The unit of the distances that nearness is made of."""

    def __init__(self, senses: Senses, further_columns: int = 0) -> None:
        super().__init__()
        self.senses = senses  # a tuple, so the frozen codec never becomes part of the policy's weights
        own_size, self.columns = senses.own_space.shape[0], senses.codec.width + 2 + further_columns
        self.columns += IDENTITIES * senses.identities + (senses.sensor.compared > 0)
        self.normaliser, self.size = Normaliser(own_size), own_size + senses.object_layers[-1]
        self.object_normaliser = Normaliser(self.columns, _floors(senses, self.columns))
        scales = senses.codec.scale[list(senses.sensor.frame)].cpu()
        self.register_buffer("length", scales.max() if len(scales) else torch.ones(()))
        self.object_mlp = MLP(self.columns, *senses.object_layers)
        self.compiled &= self.object_mlp.small

    def prepare(self, obs: Mapping[str, Array]) -> Inputs:
        own, objects = torch.from_numpy(self.senses.own(obs)), torch.from_numpy(self.object_features(obs))
        return SetInputs(own, objects, torch.from_numpy(obs["mask"].astype(bool)))

    def object_features(self, obs: Mapping[str, Array]) -> Array:
        """[rows, n, columns]: each object in the agent's frame, its nearness, age, likeness or sender."""
        codec, sensor = self.senses.codec, self.senses.sensor
        features = own_features(codec, sensor.frame, obs, float(self.length), sensor.compared)
        if self.senses.identities:
            senders = obs["objects"][..., 0].round().astype(int) % IDENTITIES
            return np.concatenate([features, np.eye(IDENTITIES, dtype=np.float32)[senders]], axis=2)
        return features

    def update_normalisers(self, inputs: Any, used: Tensor) -> None:
        self.normaliser.observe(inputs.own[used])
        present = (inputs.mask & used[:, None]).flatten().nonzero()[:, 0]
        self.object_normaliser.observe(inputs.objects.flatten(0, 1).index_select(0, present))

    def pooled(self, own: Tensor, objects: Tensor, mask: Tensor) -> Tensor:
        return self.object_mlp.pooled(own, objects, mask, self.normaliser, self.object_normaliser)

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.pooled(*inputs)

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *others: Any) -> None:
        """A policy of version 1 has other names for two layers, and reads objects as they are.

        Endless data keeps its normaliser of objects at that, should it train on.
        """
        if prefix + "length" not in state:
            ones, frozen = torch.ones(self.columns), Normaliser(self.columns)
            frozen.seen.fill_(torch.inf)
            frozen.variance, frozen.low, frozen.high = ones, -ones, ones
            state.update(frozen.state_dict(prefix=prefix + "object_normaliser."))
            state[prefix + "length"] = torch.ones(())
        for old, new in ("element.", "object_mlp."), ("think.", "embed."):
            for name in [name for name in state if name.startswith(prefix + old)]:
                state[prefix + new + name.removeprefix(prefix + old)] = state.pop(name)
        super()._load_from_state_dict(state, prefix, *others)


class LatentReader(Reader):
    """The frozen encoder's output alone, as `comms.wrap` gives it to outside trainers.

    The few numbers that matter are mixed with many that do not, and an MLP fits noise to those. So the
    latent is whitened and passes through a narrow linear map, whose weights decay.
    """

    compiled = True
    normaliser: Whitener

    def __init__(self, senses: Senses) -> None:
        super().__init__()
        self.senses, self.own_size = senses, senses.own_space.shape[0]
        inputs = self.own_size + senses.codec.latent
        self.normaliser, self.size = Whitener(inputs, unlike=self.own_size), self.own_size + SUMMARY
        self.summary = nn.Parameter(0.3 * torch.randn(SUMMARY, inputs) / inputs**0.5)

    def decayed(self) -> list[nn.Parameter]:
        return [self.summary]

    def prepare(self, obs: Mapping[str, Array]) -> Inputs:
        codec, sensor = self.senses.codec, self.senses.sensor
        latents = own_latents(codec, sensor.frame, obs["self"], obs["objects"], obs["mask"])
        return (torch.from_numpy(np.concatenate([self.senses.own(obs), latents], axis=1)),)

    def forward(self, flat: Tensor) -> Tensor:
        own = self.normaliser(flat[:, : self.own_size])
        return torch.cat([own, self.normaliser.project(flat, self.summary)], dim=1)


READERS: dict[str, type[Reader]] = {"set": SetReader, "latent": LatentReader}
