"""The coder's part of a round: sets become messages, and messages become sets again."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from commzoo.comms.arrays import on_device
from commzoo.comms.codecs import Codec
from commzoo.comms.fusion.sets import AGE, HOPS, TAGS, Sets, raised

type Array = np.ndarray


class Messages(NamedTuple):
    """One message for each row. This is all that passes between agents."""

    z: Tensor  # [rows, latent], on the codec's device
    sizes: Array  # int64 [rows]
    tags: Array  # as in `Sets`, in the order of the latent's slots


class Coder:
    """Codes a set as its latent, with every tag beside it. `Wire` adds the bytes, and what they lose.

    Only a coder calls the codec, so within a round it alone turns arrays into tensors and back.
    """

    def __init__(self, codec: Codec) -> None:
        self.codec, self.device = codec, codec.scale.device
        self.lengths = np.full(codec.capacity + 1, 4 * codec.latent)
        """Bytes in a message, by the number of its objects."""

    def encode(self, sets: Sets) -> Messages:
        """Encode `sets`, which have the codec's capacity. They are sorted only if the codec needs that."""
        if not self.codec.any_order:
            sets = self.sorted(sets)
        z = self.codec.pack(sets.tensor(self.device), self.counts(sets.sizes))
        return Messages(z, sets.sizes, sets.tags)

    def carried(self, messages: Messages, round_number: int) -> Messages:
        """What is left of `messages` once they have been written as bytes and read again."""
        return messages

    def decode(self, messages: Messages, delay: int = 0) -> Sets:
        """Decode each message once, however many agents hear it. It took `delay` steps to come."""
        tags = raised(messages.tags, AGE, delay) if delay else messages.tags
        slots, _ = self.codec.unpack(messages.z, self.counts(messages.sizes))
        return Sets.of_tensor(slots, messages.sizes, raised(tags, HOPS, 1))

    def noisy_copies(self, messages: Messages, rows: Array, noise: Array) -> Messages:
        """A copy of the message in each of `rows`, with `noise` [copies, latent] added to its signal."""
        signal = self.codec.signal(messages.z, self.counts(messages.sizes))[rows]
        signal += on_device(noise, self.device)
        sizes = messages.sizes[rows]
        return Messages(self.codec.from_signal(signal, self.counts(sizes)), sizes, messages.tags[rows])

    def sorted(self, sets: Sets) -> Sets:
        """`sets` in the order of the codec's slots, and clipped to its range."""
        objects = self.codec.clipped(sets.tensor(self.device))
        slots, _, origin = self.codec.arrange(objects, torch.from_numpy(sets.mask))
        tags = sets.tags.reshape(-1, TAGS).take(origin, axis=0, mode="wrap")
        return Sets.of_tensor(slots, sets.sizes, tags)

    def counts(self, sizes: Array) -> Tensor:
        """`sizes` as the codec takes them."""
        return on_device(sizes, self.device)
