"""The coder's part of a round: sets become messages, and messages become sets again."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from commzoo.comms.arrays import on_device, to_numpy
from commzoo.comms.codecs import Codec
from commzoo.comms.codecs.matching import aligned
from commzoo.comms.fusion.sets import AGE, ERROR, ERRORS, HOPS, TAGS, Sets, error_code, raised
from commzoo.envs.engine.jit import njit

type Array = np.ndarray
_LEAST_SHARE = 0.1  # of the largest error, which every column's unit allows for


class Messages(NamedTuple):
    """One message for each row. This is all that passes between agents."""

    z: Tensor  # [rows, the coder's `numbers`], on the codec's device
    sizes: Array  # int64 [rows]
    tags: Array  # as in `Sets`, in the order of the latent's slots


class Moment(NamedTuple):
    """When messages are made."""

    steps: Array  # int64 [rows]: the steps that each agent has begun
    round: int  # within the step, from 0


class Coder:
    """Codes a set as its latent, with every tag beside it. A `Wire` adds the bytes, and what they lose.

    With a typical `error` [width], a sender decodes its own message, and tags each object with how far
    that has really moved it. Only a coder calls the codec, so within a round it alone makes tensors.
    """

    sends_empty_sets = True
    """Whether there is a message for a set without objects."""

    def __init__(self, codec: Codec, error: Array | None = None) -> None:
        self.codec, self.device, self.measures = codec, codec.scale.device, error is not None
        self.numbers = codec.latent
        """How many numbers of a message a channel's noise acts on."""
        self.unit = codec.units().scale
        """[width]: what each column's error is measured in, for the tag `ERROR`."""
        if error is not None and error.any():
            shares = error / self.unit
            self.unit = (self.unit * np.maximum(shares / shares.max(), _LEAST_SHARE)).astype(np.float32)

    def transmit(self, sets: Sets, moment: Moment) -> tuple[Messages, Array]:
        """The messages that say `sets`, as they arrive, and their lengths in bytes."""
        sets = self.arranged(sets)
        messages = self.encode(sets)
        if self.measures:
            messages = self.measured(messages, sets)
        return messages, np.full(len(sets.sizes), 4 * self.codec.latent)

    def transmit_some(self, sets: Sets, moment: Moment, needed: Array) -> tuple[Messages, Array]:
        """`transmit`, but a message that is not `needed` [rows] may be left empty. Its length counts."""
        return self.transmit(sets, moment)

    def arranged(self, sets: Sets) -> Sets:
        """`sets`, sorted only if the codec needs that."""
        return sets if self.codec.any_order else self.sorted(sets)

    def encode(self, sets: Sets) -> Messages:
        """Encode `sets`, which are arranged, and have the codec's capacity."""
        z = self.codec.pack(sets.tensor(self.device), self.counts(sets.sizes))
        return Messages(z, sets.sizes, sets.tags)

    @torch.no_grad()
    def measured(self, messages: Messages, sets: Sets) -> Messages:
        """`messages`, with each object's error raised by its distance from what `sets` holds."""
        count, tags = self.counts(sets.sizes), messages.tags.copy()
        decoded = aligned(
            self.codec, self.codec.unpack(messages.z, count)[0], sets.tensor(self.device), count
        )
        _add_errors(sets.objects, to_numpy(decoded), sets.sizes, self.unit, tags)
        if not self.codec.keeps_slots:  # a tag may arrive beside any object
            tags[..., ERROR] = (tags[..., ERROR] * sets.mask).max(1, keepdims=True)
        return messages._replace(tags=tags)

    def decode(self, messages: Messages, delay: int = 0) -> Sets:
        """Decode each message once, however many agents hear it. It took `delay` steps to come."""
        tags = raised(messages.tags, AGE, delay) if delay else messages.tags
        return Sets.of_tensor(self.objects(messages), messages.sizes, raised(tags, HOPS, 1))

    def objects(self, messages: Messages) -> Tensor:
        """[rows, capacity, width], in local coordinates."""
        return self.codec.unpack(messages.z, self.counts(messages.sizes))[0]

    def of_latents(self, messages: Messages) -> Messages:
        """Messages that hold the codec's latents, in this coder's own form."""
        return messages

    def noisy_copies(self, messages: Messages, rows: Array, noise: Array) -> Messages:
        """A copy of the message in each of `rows`, with `noise` [copies, numbers] added to its signal."""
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


@njit(cache=True, nogil=True)
def _add_errors(objects: Array, decoded: Array, sizes: Array, unit: Array, tags: Array) -> None:
    for row in range(len(sizes)):
        for i in range(sizes[row]):
            squared = 0.0
            for c in range(len(unit)):
                squared += ((decoded[row, i, c] - objects[row, i, c]) / unit[c]) ** 2
            tags[row, i, ERROR] = error_code(ERRORS[tags[row, i, ERROR]] + np.sqrt(squared))
