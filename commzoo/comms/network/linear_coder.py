"""The coder of a team whose messages are whole latents of a frozen linear codec, without torch's overhead."""

import numpy as np

from commzoo.comms.arrays import to_numpy
from commzoo.comms.fusion.sets import MAX_TAG, TAGS, Sets
from commzoo.comms.kernels import linear
from commzoo.comms.network.coder import Coder, Messages, Moment
from commzoo.comms.network.latent_wire import LatentWire

type Array = np.ndarray
_EVERYONE = np.empty(0, bool)


class LinearCoder(Coder):
    """It gives what `wire` does, but for rounding, with each latent as an array.

    The sets that it decodes are for the merge alone: past its size, a row holds anything.
    """

    def __init__(self, wire: LatentWire, maps: linear.LinearMaps) -> None:
        super().__init__(wire.codec)
        self.maps, self._lengths, self._hops_travel = maps, wire.lengths, wire.hops_travel
        self._slots, self._tags = (wire.codec.capacity, wire.codec.width), (wire.codec.capacity, TAGS)
        self._latent, self._scale = wire.codec.latent, np.tile(self.unit, wire.codec.capacity)

    @classmethod
    def of(cls, wire: Coder) -> LinearCoder | None:
        """If the codec and the `wire` allow it. Weights that may still learn do not."""
        if type(wire) is not LatentWire or not wire.whole:
            return None
        maps = wire.codec.linear_maps()
        return cls(wire, maps) if maps else None

    def transmit(self, sets: Sets, moment: Moment) -> tuple[Messages, Array]:
        return self.transmit_some(sets, moment, _EVERYONE)

    def transmit_some(self, sets: Sets, moment: Moment, needed: Array) -> tuple[Messages, Array]:
        rows, (encoder, _, offset) = len(sets.sizes), self.maps
        z, sizes = np.empty((rows, self._latent), np.float32), np.empty(rows, np.int64)
        tags = np.zeros(sets.tags.shape, np.uint16)
        hops = -1 if self._hops_travel else min(moment.round, MAX_TAG)
        linear.transmit(sets.objects, sets.sizes, sets.tags, needed, hops, encoder, offset, z, sizes, tags)
        return Messages(z, sizes, tags), self._lengths[sets.sizes]  # type: ignore[arg-type]

    def decode(self, messages: Messages, delay: int = 0) -> Sets:
        (z, sizes, tags), (_, decoder, offset) = messages, self.maps
        objects, arrived = np.empty((len(sizes), *self._slots), np.float32), np.empty_like(tags)
        latents = z if isinstance(z, np.ndarray) else to_numpy(z)  # as a checkpoint holds them
        linear.decode(latents, sizes, tags, delay, decoder, offset, objects, arrived)
        return Sets(objects, sizes, arrived)

    def distorted(self, messages: Messages, rows: Array, noise: Array, delay: int) -> Sets:
        """What `noisy_copies` decode to. The signal is the standardised slots, so one decoding serves all.

        `noise` [copies, capacity * width] is used up.
        """
        heard, tags = self.decode(messages, delay), np.empty((len(rows), *self._tags), np.uint16)
        linear.distort(heard.objects, heard.sizes, heard.tags, rows, noise, self._scale, tags)
        return Sets(noise.reshape(len(rows), *self._slots), heard.sizes[rows], tags)
