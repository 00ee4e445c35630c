"""The coder that rounds each value to a grid, and fits the grid and the objects to the message in hand.

Grids are nested, and the same for a whole team, so relaying a copy seldom moves it again.
"""

import warnings

import numpy as np
import torch

from commzoo.comms.codecs import Codec
from commzoo.comms.fusion.sets import AGE, ERROR, HOPS, MAX_TAG, SENDER, SENSOR_BITS, SENSORS, TAGS, Sets
from commzoo.comms.network import grid_layout
from commzoo.comms.network.bits import BitReader, BitWriter
from commzoo.comms.network.coder import Messages, Moment
from commzoo.comms.network.grid_layout import DECLARED, EACH, EXCESS_STRIDE, LEVELS, NEEDED, SHARED
from commzoo.comms.network.values_wire import ValuesWire
from commzoo.comms.network.wire import HEADER_BYTES, Body, too_small
from commzoo.comms.scheme import Scheme

type Array = np.ndarray
_SPACING = 0.5  # of a column's scale: the coarsest grid that is worth sending, unless a precision is stated
_DECLARED_BITS = 4  # the fewest that are worth spreading over a column's declared bounds
_FINEST = 2.0**-17  # of a column's scale; a codec's own rounding is as large
_USUAL = 3  # of a column's scale: how far from its shift an object lies that every budget must hold
_NUMBERED = AGE, HOPS, ERROR  # the tags that are mostly 0


def sends_plain_values(codec: Codec) -> bool:
    """Whether the codec is exact and its signal is just the slots, so that it has no bits to save."""
    with torch.no_grad():
        count = torch.tensor([codec.capacity])
        numbers = codec.capacity * codec.width
        slots = torch.arange(numbers).sin().view(1, codec.capacity, codec.width)
        z = codec.write(slots, count)
        forms = codec.signal(z, count)[:, :numbers], codec.read(z, count).flatten(1)
    return all(form.shape[1] == numbers and (form - slots.flatten(1)).abs().max() < 0.01 for form in forms)


class GridWire(ValuesWire):
    """Sends each column within its `precision` [width]; the default follows the sensor's `noise` [width].

    `bounds` [2, width], where an env declares them, spare a message from saying where its values lie.
    """

    def __init__(
        self,
        scheme: Scheme,
        budget: int | None,
        tags: list[int],
        precision: Array | None,
        noise: Array,
        bounds: Array | None,
    ) -> None:
        units, width = scheme.codec.units(), scheme.codec.width
        scale = units.scale.astype(float)
        origin, spacing, span = units.shift.astype(float), _SPACING * scale, None
        if bounds is not None:
            origin, high = units.local(bounds).clip(*units.bounds).astype(float)
            span = high - origin
            cells = np.maximum(2 ** np.ceil(np.log2(span / spacing + 1)), 2**_DECLARED_BITS) - 1
            spacing = np.where(span > 0, span / cells, spacing)
        spacing = np.where(noise > 0, np.maximum(2 * noise, spacing / 8), spacing)
        spacing = (spacing if precision is None else 2 * precision).clip(_FINEST * scale, scale / _FINEST**2)
        if SENDER in tags:  # the first column is that tag again
            spacing[0] = scale[0] / _FINEST**2
        declared = np.full((LEVELS, width), -1)
        if span is not None:
            declared = np.frexp(np.rint(span / spacing * 2.0 ** (np.arange(LEVELS)[:, None] - NEEDED)))[1]

        settings = ("grid", budget, tags, origin.tolist(), spacing.tolist(), declared.tolist())
        super().__init__(scheme, settings, spacing, note_bits=8)
        self._origin, self._declared = origin, declared.astype(np.int64)
        self._range = units.bounds
        self._travels = np.isin(np.arange(TAGS), [*tags, AGE, ERROR])
        self._room, self._coarsest, self._finest, self._warned = 2**36, NEEDED, NEEDED, False
        if budget is not None:
            if SENDER in tags:  # however coarse, it is known whose observation this is
                self._coarsest, bits = 0, int(np.count_nonzero(declared[NEEDED]))
            else:
                if precision is None:  # in cells wider than the scale, an object would arrive as a ghost
                    shares = (spacing / scale)[declared[NEEDED] != 0]
                    self._coarsest -= int(np.clip(-np.log2(shares.max(initial=2**-NEEDED)), 0, NEEDED))
                usual = units.shift + _USUAL * scale * np.array([[-1], [1]])
                bits = self._lone_bits(usual if span is None else usual.clip(origin, high))
            if budget < (least := HEADER_BYTES + (bits + 7) // 8):
                raise too_small(budget, least)
            self._room = min(8 * (budget - HEADER_BYTES), self._room)
            self._finest = min(NEEDED + int(np.log2((spacing / scale).max() / _FINEST)), LEVELS - 1)

    def _lone_bits(self, extent: Array) -> int:
        """The bits that one fresh object takes on the coarsest grid, anywhere in `extent` [2, width]."""
        window = np.rint((extent - self._origin) / self.unit * 2.0 ** (self._coarsest - NEEDED))
        bits = grid_layout.windows(window.astype(np.int64), self._declared[self._coarsest], 1)[1]
        return bits + 6 * int(self._travels[SENSORS])

    def transmit(self, sets: Sets, moment: Moment) -> tuple[Messages, Array]:
        objects, tags, summary, *_ = self._fitted(sets, moment)
        messages = Messages(torch.from_numpy(objects).flatten(1), summary[:, 0].copy(), tags)
        return messages, HEADER_BYTES + (summary[:, 4] + 7) // 8

    def body(self, sets: Sets, moment: Moment) -> Body:
        _, _, summary, points, tags = self._fitted(sets, moment)
        size, level, mode, tagged, _ = summary[0].tolist()
        writer = BitWriter()
        if size:
            self._write_tags(writer, tags[:size], tagged)
            lows, widths = self._write_windows(writer, points[:size], level, mode)
            for row in (points[:size] - lows).tolist():
                for point, bits in zip(row, widths, strict=True):
                    writer.field(point, bits)
        return Body(size, level << 3 | mode << 1 | tagged, writer.as_bytes())

    def parsed(self, body: Body, round_number: int) -> Messages:
        size, level, mode, tagged = body.size, body.note >> 3, body.note >> 1 & 3, body.note & 1
        reader, codec = BitReader(body.payload), self.codec
        objects = np.zeros((1, codec.capacity, codec.width), np.float32)
        tags = np.zeros((1, codec.capacity, TAGS), np.uint16)
        if size:
            written = self._read_tags(reader, size, tagged)
            lows, widths = self._read_windows(reader, level, mode)
            points = np.array([[reader.field(bits) for bits in widths] for _ in range(size)]) + lows
            values = self._origin + points * 2.0 ** (NEEDED - level) * self.unit
            objects[0, :size] = values.clip(*self._range)
            usual = grid_layout.rounding_error(level, np.count_nonzero(points.any(0)))
            written[:, ERROR] = np.minimum(usual + EXCESS_STRIDE * written[:, ERROR], MAX_TAG)
            if not self._travels[HOPS]:
                written[:, HOPS] = min(round_number, MAX_TAG)
            tags[0, :size] = written
        reader.finish()
        return Messages(torch.from_numpy(objects).flatten(1), np.array([size]), tags)

    def _fitted(self, sets: Sets, moment: Moment) -> tuple[Array, ...]:
        grid = self._origin, self.unit, self._range, self._declared, self._travels
        limits = self._room, self._coarsest, self._finest
        fitted = grid_layout.fit_sets(sets.objects, sets.sizes, sets.tags, *moment, *grid, *limits)
        unsent = np.flatnonzero(fitted[2][:, 0] < np.sign(sets.sizes))
        if not self._warned and len(unsent) and (sets.mask & (sets.tags[..., HOPS] == 0))[unsent].any():
            self._warned = True
            warnings.warn(
                "a message is empty, since not even one object fits in the budget; "
                "a larger budget, or a scheme that is pretrained on such data, has the room",
                stacklevel=2,
            )
        return fitted

    def _write_tags(self, writer: BitWriter, tags: Array, tagged: int) -> None:
        for tag in _NUMBERED if tagged else ():
            given = bool(self._travels[tag] and tags[:, tag].any())
            writer.field(given, 1)
            for value in tags[:, tag].tolist() if given else ():
                writer.number(value)
        previous = 0
        for sensors in tags[tags[:, AGE] == 0, SENSORS].tolist() if self._travels[SENSORS] else ():
            if sensors == previous:
                writer.field(0, 1)
            elif sensors.bit_count() == 1:
                writer.field(0b10 << 4 | sensors.bit_length() - 1, 6)
            else:
                writer.field(0b11 << SENSOR_BITS | sensors, 2 + SENSOR_BITS)
            previous = sensors
        for sender in tags[:, SENDER].tolist() if self._travels[SENDER] else ():
            writer.number(sender)

    def _read_tags(self, reader: BitReader, size: int, tagged: int) -> Array:
        tags = np.zeros((size, TAGS), np.int64)
        for tag in _NUMBERED if tagged else ():
            if reader.field(1):
                tags[:, tag] = [min(reader.number(), MAX_TAG) for _ in range(size)]
        sensors = 0
        for i in np.flatnonzero(tags[:, AGE] == 0) if self._travels[SENSORS] else ():
            if reader.field(1):
                sensors = reader.field(SENSOR_BITS) if reader.field(1) else 1 << reader.field(4)
            tags[i, SENSORS] = sensors
        if self._travels[SENDER]:
            tags[:, SENDER] = [reader.number() for _ in range(size)]
        return tags

    def _write_windows(
        self, writer: BitWriter, points: Array, level: int, mode: int
    ) -> tuple[Array, list[int]]:
        """Returns each column's least point, and the bits of each point above it."""
        if mode == DECLARED:
            return np.zeros(1, np.int64), self._declared[level].tolist()
        values = points if mode == EACH else points.reshape(-1, 1)
        lows, widths = values.min(0), [span.bit_length() for span in np.ptp(values, axis=0).tolist()]
        for low, bits in zip(lows.tolist(), widths, strict=True):
            writer.signed(low)
            writer.number(bits)
        if mode == EACH:
            return lows, widths
        sent = points.any(0) | (mode == SHARED)
        for flag in sent.tolist() if mode != SHARED else ():
            writer.field(flag, 1)
        return lows * sent, (widths[0] * sent).tolist()

    def _read_windows(self, reader: BitReader, level: int, mode: int) -> tuple[Array, list[int]]:
        width = self.codec.width
        if mode == DECLARED:
            return np.zeros(1, np.int64), np.maximum(self._declared[level], 0).tolist()
        windows = [(reader.signed(), reader.number()) for _ in range(width if mode == EACH else 1)]
        sent = [mode in (EACH, SHARED) or reader.field(1) for _ in range(width)]
        lows, widths = np.array(windows).T * sent
        return lows, widths.tolist()
