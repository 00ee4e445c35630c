"""Sets to messages and back. A round of fusion is `send`, `receive` and `merge`."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from commzoo.comms.arrays import beside
from commzoo.comms.codecs import Codec
from commzoo.comms.fusion.sets import AGE, HOPS, TAGS, Sets, raised


class Messages(NamedTuple):
    """One message for each row. This is all that passes between agents."""

    z: Tensor  # [rows, latent]
    sizes: np.ndarray  # int64 [rows]
    tags: np.ndarray  # as in `Sets`, in the order of the latent's slots


def send(codec: Codec, sets: Sets) -> Messages:
    """Encode `sets`, which have the codec's capacity.

    Where the codec allows it, objects keep their keys and new ones take the next, with no sorting.
    """
    slots, tags = sets.objects, sets.tags
    if not codec.any_order:
        slots, _, origin = codec.arrange(codec.clipped(slots), torch.from_numpy(sets.mask))
        tags = tags.reshape(-1, TAGS).take(origin, axis=0, mode="wrap")
    return Messages(codec.pack(slots, beside(slots, sets.sizes)), sets.sizes, tags)


def receive(codec: Codec, messages: Messages, delay: int = 0) -> Sets:
    """Decode each message once, however many agents hear it. It took `delay` steps to come."""
    slots, _ = codec.unpack(messages.z, beside(messages.z, messages.sizes))
    tags = raised(messages.tags, AGE, delay) if delay else messages.tags
    return Sets(slots, messages.sizes, raised(tags, HOPS, 1))
