"""Sets to messages and back. A round of fusion is `send`, `receive` and `merge`."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from commzoo.comms.codecs import Codec
from commzoo.comms.sets import HOPS, TAGS, Sets, raised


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
        slots, _, origin = codec.arrange(clipped(codec, slots), torch.from_numpy(sets.mask))
        tags = tags.reshape(-1, TAGS)[origin]
    return Messages(codec.pack(slots, torch.from_numpy(sets.sizes).to(slots.device)), sets.sizes, tags)


def receive(codec: Codec, messages: Messages) -> Sets:
    """Decode each message once, however many agents hear it."""
    slots, _ = codec.unpack(messages.z, torch.from_numpy(messages.sizes).to(messages.z.device))
    return Sets(slots, messages.sizes, raised(messages.tags, HOPS, 1))


def clipped(codec: Codec, objects: Tensor) -> Tensor:
    """`objects` [rows, n, width] within the codec's range, which a decoded value can just overstep."""
    low, high = torch.from_numpy(np.tile(codec.bounds(), objects.shape[1])).to(objects.device)
    return objects.flatten(1).clamp(low, high).view(objects.shape)
