"""The coder that sends a set as its codec's latent: whole, or quantised to fit a budget."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from commzoo.comms.arrays import to_numpy
from commzoo.comms.codecs import Codec
from commzoo.comms.fusion.sets import (
    AGE,
    ERROR,
    ERRORS,
    HOPS,
    MAX_TAG,
    SENDER,
    SENSORS,
    TAGS,
    Sets,
    error_code,
    holds_old,
)
from commzoo.comms.network.coder import Messages, Moment
from commzoo.comms.network.usefulness import most_useful
from commzoo.comms.network.wire import HEADER_BYTES, Body, Wire, malformed, too_small
from commzoo.comms.quantiser import Quantiser, least_payload
from commzoo.comms.scheme import Scheme
from commzoo.envs.engine.jit import njit
from commzoo.errors import UsageError

type Array = np.ndarray
_TYPES = {AGE: "u1", HOPS: "u1", SENSORS: "<u2", SENDER: "<u2", ERROR: "u1"}
_SHARED_BITS, _SHARED_STRIDE = 6, 2  # the header holds every second error code
_BLURRED = 0.3  # an RMS error, in units of scale, beyond which it is better to leave objects out
_GHOSTLY = 0.4  # the same, beyond which even a lone object would arrive as a ghost
_SHARP = 0.03  # the same, beyond which a lossy codec leaves out the objects that are only remembered


def whole_length(codec: Codec, tags: list[int]) -> int:
    """Bytes in the longest message that is not quantised, which may have to give ages."""
    return int(_Layout(codec, None, list({AGE, HOPS, *tags})).lengths[-1])


def _record(tags: list[int]) -> np.dtype:
    return np.dtype([(str(tag), _TYPES[tag]) for tag in tags])


def _blur(codec: Codec, error: Array) -> Array:
    return np.sqrt(np.square(error / codec.units().scale).mean(1))


class _Layout:
    """Bytes in a message that has these `tags`, the `most` objects in it, and how many stay `sharp`."""

    def __init__(self, codec: Codec, budget: int | None, tags: list[int]) -> None:
        counts = np.arange(codec.capacity + 1)
        self.tags, self.most, self.quantiser = tags, codec.capacity, None
        blur = _blur(codec, to_numpy(codec.error))
        self.sharp = (
            int(counts[blur <= max(_SHARP, 1.5 * blur[1])].max()) if ERROR in tags else codec.capacity
        )
        self.record = _record(tags)
        self.lengths = HEADER_BYTES + self.record.itemsize * counts + 4 * codec.latent
        if budget is None or budget >= self.lengths[-1]:
            return
        self.tags = [tag for tag in tags if tag != ERROR]  # one in the header serves all objects
        self.record = _record(self.tags)
        overhead, least = HEADER_BYTES + self.record.itemsize * counts, least_payload(counts)
        if budget < overhead[1] + least[1]:
            raise too_small(budget, overhead[1] + least[1])
        self.quantiser = Quantiser(codec, np.maximum(budget - overhead, least))
        self.lengths = overhead + self.quantiser.used
        coded, blur = blur, _blur(codec, self.quantiser.error)
        if SENDER not in tags and blur[1] > np.hypot(coded[1], _GHOSTLY):
            raise UsageError(
                f"the byte budget is too small: in {budget} bytes even one object is lost in rounding"
            )
        self.most = int(counts[(overhead + least <= budget) & ((blur <= _BLURRED) | (counts == 1))].max())


class LatentWire(Wire):
    """Tags cost bytes, so only `tags` travel; age and hops join them if a message holds an old object."""

    def __init__(self, scheme: Scheme, budget: int | None, tags: list[int]) -> None:
        error = None if SENDER in tags else scheme.coding_error
        self._budget, self._tags = budget, tags + [ERROR] * (error is not None)
        self._usual = usual = _Layout(scheme.codec, budget, self._tags)
        spare = np.inf if budget is None else budget - usual.lengths[-1]
        if SENDER not in tags and (usual.quantiser or spare < 2 * usual.most):  # ages may yet overrun it
            quantising = usual.quantiser.error[usual.most] if usual.quantiser else 0
            error = np.hypot(to_numpy(scheme.codec.error).max(0), quantising)
        settings = ("latent", usual.lengths.tolist(), usual.tags, usual.most)
        super().__init__(scheme, settings, 1 + _SHARED_BITS * (error is not None), error)

    @cached_property
    def _aged(self) -> _Layout:
        usual = AGE in self._tags
        return self._usual if usual else _Layout(self.codec, self._budget, [AGE, HOPS, *self._tags])

    @property
    def lengths(self) -> Array:
        """The bytes in a team's message, by its number of objects."""
        return self._usual.lengths

    @property
    def whole(self) -> bool:
        """Whether a team's message holds every object, and nothing of how far coding has moved it."""
        return not (self.measures or self._usual.quantiser)

    @property
    def hops_travel(self) -> bool:
        return HOPS in self._usual.tags

    def transmit(self, sets: Sets, moment: Moment) -> tuple[Messages, Array]:
        messages = self._coded(self._usual, sets, moment)[0]
        return messages, self._usual.lengths[messages.sizes]

    def body(self, sets: Sets, moment: Moment) -> Body:
        aged = holds_old(sets.sizes, sets.tags)
        layout = self._aged if aged else self._usual
        messages, payloads, shared = self._coded(layout, sets, moment)
        size = int(messages.sizes[0])
        records = np.zeros(size, layout.record)
        for tag in layout.tags:
            records[str(tag)] = messages.tags[0, :size, tag]
        if layout.quantiser:
            numbers = payloads[0, : layout.quantiser.used[size]]
        else:
            numbers = to_numpy(messages.z).astype("<f4")
        return Body(size, int(shared[0]) << 1 | aged, records.tobytes() + numbers.tobytes())

    def parsed(self, body: Body, round_number: int) -> Messages:
        (size, note, payload), sizes = body, np.array([body.size])
        layout = self._aged if note & 1 else self._usual
        if size > layout.most or HEADER_BYTES + len(payload) != layout.lengths[size]:
            raise malformed()
        records: Array = np.frombuffer(payload, layout.record, size) if layout.tags else np.empty(0)
        tags, numbers = np.zeros((1, self.codec.capacity, TAGS), np.uint16), payload[records.nbytes :]
        tags[..., HOPS] = min(round_number, MAX_TAG)
        for tag in layout.tags:
            tags[0, :size, tag] = records[str(tag)]
        if layout.quantiser:
            padded = np.array([bytearray(numbers.ljust(layout.quantiser.longest, b"\0"))], np.uint8)
            z = self._latents(layout.quantiser, padded, sizes)
            _spread_errors(tags, sizes, np.array([note >> 1]))
        else:
            z = torch.from_numpy(np.frombuffer(numbers, "<f4").astype(np.float32))[None]
        return Messages(self.codec.checked_latents(z), sizes, tags)

    def _coded(self, layout: _Layout, sets: Sets, moment: Moment) -> tuple[Messages, Array, Array]:
        """The messages as they arrive; and if they are quantised, their payloads and their shared errors."""
        if min(layout.most, layout.sharp) < self.codec.capacity:  # old objects must not blur fresh ones
            fresh = (sets.mask & (sets.tags[..., AGE] == 0)).sum(1)
            sets = most_useful(sets, np.minimum(np.maximum(fresh, layout.sharp), layout.most), moment)
        sets = self.arranged(sets)
        messages, payloads, shared = self.encode(sets), np.empty(0), np.zeros(len(sets.sizes), np.int64)
        if HOPS not in layout.tags:  # a receiver assumes that a copy has crossed one link in each round
            messages = messages._replace(tags=messages.tags.copy())
            messages.tags[..., HOPS] = min(moment.round, MAX_TAG)
        if layout.quantiser:
            payloads = layout.quantiser.pack(
                self.codec.signal(messages.z, self.counts(sets.sizes)), sets.sizes
            )
            messages = messages._replace(z=self._latents(layout.quantiser, payloads, sets.sizes))
        if self.measures and (layout.quantiser or ERROR in layout.tags):
            messages = self.measured(messages, sets)
            if layout.quantiser:
                _share_errors(messages.tags, sets.sizes, shared)
                _spread_errors(messages.tags, sets.sizes, shared)
        return messages, payloads, shared

    def _latents(self, quantiser: Quantiser, payloads: Array, sizes: Array) -> Tensor:
        return self.codec.from_signal(quantiser.unpack(payloads, sizes), self.counts(sizes))


@njit(cache=True, nogil=True)
def _share_errors(tags: Array, sizes: Array, shared: Array) -> None:
    """For each message, the least error a link that covers every one of its objects."""
    for row in range(len(sizes)):
        worst = 0.0
        for i in range(sizes[row]):
            worst = max(worst, ERRORS[tags[row, i, ERROR]] / (tags[row, i, HOPS] + 1))
        shared[row] = min(-(-error_code(worst) // _SHARED_STRIDE), 2**_SHARED_BITS - 1)


@njit(cache=True, nogil=True)
def _spread_errors(tags: Array, sizes: Array, shared: Array) -> None:
    for row in range(len(sizes)):
        for i in range(sizes[row]):
            tags[row, i, ERROR] = error_code(ERRORS[_SHARED_STRIDE * shared[row]] * (tags[row, i, HOPS] + 1))
