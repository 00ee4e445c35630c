"""The coder of short messages: a set costs the bits that the scheme's prior says, and none for its order."""

import hashlib
from functools import partial

import numpy as np
import torch

from commzoo.comms.fusion.sets import MAX_TAG, SENDER, SENSOR_BITS, SENSORS, Sets, error_code
from commzoo.comms.network import short_layout
from commzoo.comms.network.alphabet import PARTS, TOTAL, TOTAL_BITS, Alphabet, log2_below
from commzoo.comms.network.channel import Channel
from commzoo.comms.network.coder import Messages, Moment
from commzoo.comms.network.multisets import Share, set_at, share_of_set
from commzoo.comms.network.resolution import Resolution
from commzoo.comms.network.short_layout import OWN, SOURCE, Costs, Rounding
from commzoo.comms.network.values_wire import ValuesWire
from commzoo.comms.network.wire import Body, malformed, too_small
from commzoo.comms.scheme import Scheme

type Array = np.ndarray
MOST_OBJECTS, _MOST_NUMBERS = 128, 2048  # in a message; they bound the time that decoding takes
_NO_LIMIT = 2**60  # bytes


def _falling(count: int, delay: int) -> Array:
    """Shares for 0, 1, 2, ... that add up to nearly 1. With more `delay`, they fall more slowly."""
    numbers = np.arange(count) + delay
    return delay / (numbers * (numbers + 1))


class ShortWire(ValuesWire):
    """Rounds each of the `columns` to its grid, and codes the set arithmetically.

    A message is one number: its count, whether all its objects are the sender's own readings, perhaps the
    sensor, and the set. Its length follows from whole-numbered costs, so a batch need not write it.
    """

    sends_empty_sets = False

    def __init__(self, scheme: Scheme, channel: Channel, tags: list[int], columns: list[Resolution]) -> None:
        noisy, signed, width = SENSORS in tags, SENDER in tags, scheme.codec.width
        origin, spacing, first, last = map(np.array, zip(*(each.grid for each in columns), strict=True))
        unit = np.array([each.unit for each in columns])
        error = error_code(0.5 * float(np.linalg.norm(spacing / unit)))
        self._rounding = Rounding(origin, spacing, first, last, error, noisy, channel.distorts, signed)

        self._most = max(min(scheme.codec.capacity, MOST_OBJECTS, _MOST_NUMBERS // width), 1)
        self._head = Alphabet.of_shares(np.tile(np.r_[0, _falling(self._most, 2)], 2))
        self._sensor = Alphabet.of_shares(np.ones(SENSOR_BITS if noisy else 1))
        sources = np.r_[0.5, 0.1, _falling(MAX_TAG, 3)], np.arange(MAX_TAG + 2) == OWN
        links = _falling(MAX_TAG + 1 if channel.distorts else 1, 2)
        self._alphabets = [each.alphabet() for each in columns]
        self._alphabets += [Alphabet.of_shares(*sources), Alphabet.of_shares(links)]
        self._parents = [each.column.parent for each in columns] + [-1, -1]
        self._contexts = [np.zeros(1, np.int64)] * len(self._alphabets)
        for c, each in enumerate(columns):
            if each.column.parent >= 0:
                parent = columns[each.column.parent]
                edges = np.array(self._alphabets[each.column.parent].edges)
                middles = parent.grid.origin + (edges[:-1] + edges[1:] - 1) / 2 * parent.grid.spacing
                self._contexts[c] = parent.column.contexts_of(middles, len(each.column.counts))
        self._costs = self._cost_tables()

        tables = [(each.edges, each.frequencies) for each in self._alphabets]
        contexts = [each.tolist() for each in self._contexts]
        settings = ("short", channel.packet, noisy, origin.tolist(), spacing.tolist(), tables, contexts)
        super().__init__(scheme, settings, unit, note_bits=0, link_checks=channel.checksum)
        self._room = _NO_LIMIT if channel.packet is None else channel.packet - self.header_bytes
        likeliest = self._costs.head[1, 1] + sum(each.costs().min() for each in self._alphabets[:width])
        if self._room < (least := -(-int(likeliest) // (8 * PARTS))):
            raise too_small(self._room + self.header_bytes, least + self.header_bytes)

    def _cost_tables(self) -> Costs:
        def stacked(arrays: list[Array]) -> Array:
            shape: Array = np.max([each.shape for each in arrays], axis=0)
            return np.stack(
                [np.pad(each, [(0, more) for more in (shape - each.shape).tolist()]) for each in arrays]
            )

        return Costs(
            edges=stacked([np.array(each.edges) for each in self._alphabets]),
            segments=np.array([len(each.edges) - 1 for each in self._alphabets]),
            symbol=stacked([each.costs() for each in self._alphabets]),
            parent=np.array(self._parents),
            context=stacked(self._contexts),
            # An own reading's source is as good as certain, but rounding may cost a part of a bit.
            head=self._head.costs().reshape(2, -1) + 1,
            sensor=int(self._sensor.costs()[0, 0]),
            log2=np.array([log2_below(max(count, 1)) for count in range(self._most + 1)]),
        )

    def transmit(self, sets: Sets, moment: Moment) -> tuple[Messages, Array]:
        symbols, sizes, sensors, lengths = self._symbols(sets, moment)
        return self._messages(symbols, sizes, sensors, moment.round), lengths + self.header_bytes * (
            sizes > 0
        )

    def body(self, sets: Sets, moment: Moment) -> Body | None:
        symbols, sizes, sensors, lengths = self._symbols(sets, moment)
        if not (objects := symbols[0, : sizes[0]].tolist()):
            return None
        owned, length = [each[SOURCE] == OWN for each in objects], int(lengths[0])
        share = self._head.share(all(owned) * (self._most + 1) + len(objects))
        total = TOTAL ** (len(self._alphabets) * len(objects))
        share = share.narrowed(share_of_set(self._share_of(each, all(owned)) for each in objects), total)
        if any(owned):
            share, total = share.narrowed(self._sensor.share(int(sensors[0])), TOTAL), total * TOTAL
        first = -(-share.start * 256**length // (TOTAL * total))  # of the numbers so long that lie within it
        return Body(0, 0, self._masked(first.to_bytes(length)))

    def parsed(self, body: Body, round_number: int) -> Messages:
        length = len(body.payload)
        longest = min(self._room, TOTAL_BITS * (3 + self._most * len(self._alphabets)) // 8)
        if body.size or not 0 < length <= longest:
            raise malformed()
        point = _Point(int.from_bytes(self._masked(body.payload)), 256**length)
        all_own, size = divmod(point.take(self._head), self._most + 1)
        total = TOTAL ** (len(self._alphabets) * size)
        objects, shares = zip(
            *set_at(point.among(total), size, partial(self._object_at, all_own)), strict=True
        )
        point.enter(share_of_set(shares), total)
        owned = [each[SOURCE] == OWN for each in objects]
        sensor = point.take(self._sensor) if any(owned) else 0

        # Only what `body` writes is taken, so that most other bytes are refused.
        symbols = np.zeros((1, self.codec.capacity, len(self._alphabets)), np.int64)
        symbols[0, :size] = objects
        sizes, lengths = short_layout.fitted(symbols, np.array([size]), self._costs, _NO_LIMIT)
        if lengths[0] != length or all_own != all(owned) or not point.is_first():
            raise malformed()
        return self._messages(symbols, sizes, np.array([sensor]), round_number)

    def _symbols(self, sets: Sets, moment: Moment) -> tuple[Array, Array, Array, Array]:
        """Of the objects that fit; how many those are; each row's sensor; and the bytes of each payload."""
        tight = self._room < _NO_LIMIT or self._most < self.codec.capacity
        symbols, sensors = short_layout.rounded(
            sets.objects, sets.sizes, sets.tags, *moment, self._rounding, tight
        )
        sizes, lengths = short_layout.fitted(symbols, sets.sizes, self._costs, self._room)
        return symbols, sizes, sensors, lengths

    def _messages(self, symbols: Array, sizes: Array, sensors: Array, round_number: int) -> Messages:
        objects, tags = short_layout.restored(symbols, sizes, sensors, round_number, self._rounding)
        return Messages(torch.from_numpy(objects).flatten(1), sizes, tags)

    def _masked(self, payload: bytes) -> bytes:
        """Its own inverse. A node with other settings gets noise, which is seldom a message."""
        mask = hashlib.shake_128(self.identity.to_bytes(4)).digest(len(payload))
        return (int.from_bytes(payload) ^ int.from_bytes(mask)).to_bytes(len(payload))

    def _context(self, symbols: list[int], c: int, all_own: int) -> int:
        if (parent := self._parents[c]) >= 0:
            return int(self._contexts[c][self._alphabets[parent].segment(symbols[parent])])
        return all_own if c == len(self._alphabets) + SOURCE else 0

    def _share_of(self, symbols: list[int], all_own: int) -> Share:
        """Of one object."""
        share = Share(0, 1)
        for c, (symbol, alphabet) in enumerate(zip(symbols, self._alphabets, strict=True)):
            share = share.narrowed(alphabet.share(symbol, self._context(symbols, c, all_own)), TOTAL)
        return share

    def _object_at(self, all_own: int, number: int) -> tuple[list[int], Share]:
        point, symbols = _Point(number, TOTAL ** len(self._alphabets)), list[int]()
        for c, alphabet in enumerate(self._alphabets):
            symbols.append(point.take(alphabet, self._context(symbols, c, all_own)))
        return symbols, self._share_of(symbols, all_own)


class _Point:
    """A fraction from 0 to 1, which is measured anew within each share that it is found in."""

    def __init__(self, number: int, whole: int) -> None:
        self._number, self._whole, self._step = number, whole, 1

    def among(self, total: int) -> int:
        return self._number * total // self._whole

    def enter(self, share: Share, total: int) -> None:
        self._number = self._number * total - share.start * self._whole
        self._whole, self._step = self._whole * share.width, self._step * total

    def take(self, alphabet: Alphabet, context: int = 0) -> int:
        symbol = alphabet.symbol_at(self.among(TOTAL), context)
        self.enter(alphabet.share(symbol, context), TOTAL)
        return symbol

    def is_first(self) -> bool:
        """Whether the next smaller number that it could have been made from lies outside those shares."""
        return self._number < self._step
