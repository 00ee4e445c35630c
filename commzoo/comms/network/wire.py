"""Messages as bytes: the header that every coder's messages have. docs/formats.md lays the format out."""

import zlib
from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from commzoo import storage
from commzoo.comms.fusion.sets import Sets
from commzoo.comms.network.coder import Coder, Messages, Moment
from commzoo.comms.scheme import Scheme
from commzoo.errors import UsageError

type Array = np.ndarray
VERSION = 2
HEADER_BYTES, SHORT_HEADER_BYTES = 6, 2
STEP_BITS = 11
_LAP = 2 ** (STEP_BITS - 1)


def stamp_of(step: int) -> int:
    """A step as a header gives it: exact in the first lap, so that a newcomer is never taken to be ahead."""
    return step if step < _LAP else _LAP + step % _LAP


def step_of(stamp: int, now: int) -> int:
    """The step with this stamp nearest to `now`. Half a lap apart, just one of two nodes is behind."""
    if stamp < _LAP or now < _LAP:
        return stamp
    ahead = (stamp - now) % _LAP
    behind = ahead > _LAP // 2 or (ahead == _LAP // 2 and stamp < stamp_of(now))
    return now + ahead - _LAP * behind


class Body(NamedTuple):
    """What a coder makes of one set."""

    size: int  # its number of objects
    note: int  # a few bits that ride in the header
    payload: bytes


class Wire(Coder, ABC):
    """A coder whose messages are bytes. A subclass writes `body` and `parsed`, and agrees in `transmit`.

    `settings` is all that both ends must share beside the scheme. The checksum starts from it, so it costs
    no bytes. The checksum takes the header's bits that the step, the count and the note leave.

    Where the link drops damaged packets, a body that `link_checks` has no count or note, and gets a short
    header. What the step leaves of that is a mark of the settings alone, the same in every message.
    """

    def __init__(
        self,
        scheme: Scheme,
        settings: object,
        note_bits: int,
        error: Array | None = None,
        link_checks: bool = False,
    ) -> None:
        super().__init__(scheme.codec, error)
        self._link_checks, self.header_bytes = (
            link_checks,
            SHORT_HEADER_BYTES if link_checks else HEADER_BYTES,
        )
        self._size_bits = 0 if link_checks else scheme.codec.capacity.bit_length()
        self._field_bits = STEP_BITS + self._size_bits + note_bits
        shared = (VERSION, storage.checksum(scheme.state_dict()), settings)
        self.identity = zlib.crc32(repr(shared).encode())

    @abstractmethod
    def body(self, sets: Sets, moment: Moment) -> Body | None:
        """Code the one set in `sets`. None stands for silence."""

    @abstractmethod
    def parsed(self, body: Body, round_number: int) -> Messages:
        """The message that `transmit` gives for the same set. A body that no set gives is refused."""

    def write(self, sets: Sets, moment: Moment) -> bytes:
        """The bytes of the one set in `sets`."""
        if (body := self.body(sets, moment)) is None:
            return b""
        size, note, payload = body
        fields = (note << self._size_bits | size) << STEP_BITS | stamp_of(int(moment.steps[0]))
        return self._header(fields, payload) + payload

    def read(self, data: bytes, round_number: int) -> tuple[Messages, int]:
        """A message that arrives in this round, and the stamp of the step that it was made in."""
        if len(data) < self.header_bytes:
            raise UsageError(f"the message is truncated: {len(data)} bytes do not hold its header")
        header, payload = data[: self.header_bytes], data[self.header_bytes :]
        fields = int.from_bytes(header, "little") % 2**self._field_bits
        rest, step = divmod(fields, 2**STEP_BITS)
        note, size = divmod(rest, 2**self._size_bits)
        if header != self._header(fields, payload) or size > self.codec.capacity:
            raise UsageError(
                "wrong checksum: the message is truncated or damaged, or from another scheme, other "
                "settings or another version of commzoo"
            )
        return self.parsed(Body(size, note, payload), round_number), step

    def _header(self, fields: int, payload: bytes) -> bytes:
        checksum = self.identity
        if not self._link_checks:
            checksum = zlib.crc32(payload, zlib.crc32(fields.to_bytes(4, "little"), checksum))
        return (checksum << self._field_bits | fields).to_bytes(8, "little")[: self.header_bytes]


def malformed() -> UsageError:
    return UsageError("the message is damaged, or from another scheme: its length does not fit its contents")


def too_small(budget: int, needed: int) -> UsageError:
    return UsageError(f"the byte budget is too small: one object takes {needed} bytes or more, not {budget}")
