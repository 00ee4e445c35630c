"""Schemes without pretraining, to show what pretraining buys."""

import math

import numpy as np
import torch

from commzoo.comms.codecs import Codec, codec_class
from commzoo.comms.scheme import Scheme
from commzoo.envs.task import Bounds
from commzoo.seeding import seeded

_RADIUS = 0.003  # well above rounding, and well below the 0.01 that shipped schemes keep apart


def raw(like: Codec, bounds: Bounds | None) -> Scheme:
    """Sort-and-pad for the sets of `like`. It has seen no data, but knows the `bounds` that an env declares.

    Under a budget it takes each column to be even within them, and spends no bits on a constant one.
    """
    codec = codec_class("sort-pad")(width=like.width, capacity=like.capacity)
    codec.shift, codec.scale = like.shift.clone(), like.scale.clone()
    if bounds is not None:
        low, high = torch.tensor(np.array(bounds, np.float32))
        codec.shift, codec.scale = (low + high) / 2, torch.where(high > low, (high - low) / 12**0.5, 1)
        codec.signal_spread[:, :-1] = (high > low).repeat(like.capacity)
    scheme = Scheme(codec).freeze()
    scheme.filter.log_radius.fill_(math.log(_RADIUS))
    if bounds is None:  # someone else's env may have any units
        scheme.filter.log_radius.add_(codec.scale.log())
    return scheme


def untrained(like: Codec, seed: int) -> Scheme:
    """A scheme of the kind, size and scaling of `like`, with the weights that pretraining starts from."""
    with seeded(seed):
        codec = type(like)(**like.settings.as_dict())
    codec.shift, codec.scale = like.shift.clone(), like.scale.clone()
    return Scheme(codec).freeze()
