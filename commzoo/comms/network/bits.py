"""Whole numbers as a string of bits, the most significant first."""

from commzoo.comms.network.wire import malformed

_WIDEST = 62  # bits in a field


class BitWriter:
    def __init__(self) -> None:
        self._value = self._length = 0

    def field(self, value: int, bits: int) -> None:
        self._value, self._length = self._value << bits | value, self._length + bits

    def number(self, value: int) -> None:
        """Any number from 0, in the exponential Golomb code, which is short for small ones."""
        self.field(value + 1, 2 * (value + 1).bit_length() - 1)

    def signed(self, value: int) -> None:
        self.number(2 * value if value >= 0 else -2 * value - 1)

    def as_bytes(self) -> bytes:
        padding = -self._length % 8
        return (self._value << padding).to_bytes((self._length + padding) // 8)


class BitReader:
    """Reads what a `BitWriter` wrote, and refuses to go past its end."""

    def __init__(self, data: bytes) -> None:
        self._value, self._left = int.from_bytes(data), 8 * len(data)

    def field(self, bits: int) -> int:
        if bits > min(self._left, _WIDEST):
            raise malformed()
        self._left -= bits
        value = self._value >> self._left
        self._value ^= value << self._left
        return value

    def number(self) -> int:
        zeros = self._left - self._value.bit_length()
        self._left -= zeros
        return self.field(zeros + 1) - 1

    def signed(self) -> int:
        half, odd = divmod(self.number(), 2)
        return -half - 1 if odd else half

    def finish(self) -> None:
        """Refuse anything but padding after the last field."""
        if self._value or self._left >= 8:
            raise malformed()
