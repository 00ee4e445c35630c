"""Scoring a codec on sets."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from commzoo.comms.codecs import Codec
from commzoo.comms.codecs.matching import matched
from commzoo.comms.quantiser import Quantiser


def agreement(decoded: Tensor, slots: Tensor, count: Tensor) -> dict[str, Any]:
    """MSE, pooled Pearson correlation and MSE by count, after the best matching of objects."""
    mask = torch.arange(slots.shape[1]) < count[:, None]
    decoded, slots = matched(decoded, slots, count).double(), slots.double()
    errors, sizes = (decoded - slots)[mask].square().mean(1), count.repeat_interleave(count)
    return {
        "mse": errors.mean().item(),
        "correlation": np.corrcoef(decoded[mask].flatten(), slots[mask].flatten())[0, 1],
        "by_count": [errors[sizes == n].mean().item() for n in range(1, slots.shape[1] + 1)],
    }


def round_trip(codec: Codec, x: Tensor, mask: Tensor) -> dict[str, Any]:
    """Objects are decoded with the true count, so that a wrong count is charged once, in its own figure."""
    slots, count, _ = codec.arrange(x, mask)
    latents = [codec.pack(*part) for part in zip(slots.split(512), count.split(512), strict=True)]
    decoded = torch.cat([codec.unpack(*part)[0] for part in zip(latents, count.split(512), strict=True)])
    right = codec.count(torch.cat(latents)) == count
    return {**agreement(decoded, slots, count), "sets": len(count), "wrong_counts": int((~right).sum())}


def through_bytes(codec: Codec, x: Tensor, budget: int) -> dict[str, Any]:
    """The agreement of full sets `x` after `budget` bytes, one of which holds the count."""
    quantiser = Quantiser(codec, np.full(codec.capacity + 1, budget - 1))
    slots, count, _ = codec.arrange(x)
    data = quantiser.pack(codec.signal(codec.pack(slots, count), count), count)
    decoded, _ = codec.unpack(codec.from_signal(quantiser.unpack(data, count), count), count)
    scores = agreement(codec.standardise(decoded, count), codec.standardise(slots, count), count)
    return {name: scores[name] for name in ("mse", "correlation")}
