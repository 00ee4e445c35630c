"""Messages as bytes. docs/formats.md lays the format out."""

import struct
import zlib

import numpy as np
import torch
from torch import Tensor

from commzoo import storage
from commzoo.comms.arrays import to_numpy
from commzoo.comms.fusion.sets import AGE, HOPS, SENDER, SENSORS, TAGS
from commzoo.comms.network.coder import Coder, Messages
from commzoo.comms.quantiser import Quantiser
from commzoo.comms.scheme import Scheme
from commzoo.errors import UsageError

type Array = np.ndarray
VERSION = 1
_HEADER = struct.Struct("<IH")  # CRC-32; then 4 bits of version above 12 of count
HEADER_BYTES = _HEADER.size
_TAGS = {AGE: ("age", "u1"), HOPS: ("hops", "u1"), SENSORS: ("sensors", "<u2"), SENDER: ("sender", "<u2")}


class Wire(Coder):
    """The coder that makes a team's bytes. Tags cost bytes, so only those in `columns` travel.

    If the latent as float32 would overrun `budget`, it is quantised.
    """

    def __init__(self, scheme: Scheme, budget: int | None, columns: list[int]) -> None:
        super().__init__(scheme.codec)
        codec, self._columns = scheme.codec, columns
        self._tag = np.dtype([_TAGS[column] for column in self._columns])
        overhead = _HEADER.size + self._tag.itemsize * np.arange(codec.capacity + 1)
        self.lengths = overhead + 4 * codec.latent
        self.quantiser = None
        if budget is not None and budget < self.lengths[-1]:
            self.quantiser = Quantiser(codec, budget - overhead)
            self.lengths = overhead + self.quantiser.used
        # The checksum starts from all that both ends must share, which so costs no bytes.
        shared = (storage.checksum(scheme.state_dict()), self.lengths.tolist(), self._columns)
        self._identity = zlib.crc32(repr(shared).encode())

    def error(self, noise: float) -> Array:
        """[capacity + 1, width]: by count, the RMS error that one link adds to each column."""
        variance = to_numpy(self.codec.error) ** 2 + (noise * to_numpy(self.codec.scale)) ** 2
        if self.quantiser:
            variance = variance + self.quantiser.error**2
        return np.sqrt(variance)

    def carried(self, messages: Messages, round_number: int) -> Messages:
        """What `read(write(...), round_number)` gives for every row, without making the bytes of any."""
        z = messages.z
        if self.quantiser:
            z = self._latents(self._payloads(z, messages.sizes), messages.sizes)
        return Messages(z, messages.sizes, self._assumed(messages.tags, round_number))

    def write(self, messages: Messages, row: int = 0) -> bytes:
        z, size = messages.z[row : row + 1], int(messages.sizes[row])
        tags = np.zeros(size, self._tag)
        for column in self._columns:
            tags[_TAGS[column][0]] = messages.tags[row, :size, column]
        if self.quantiser:
            payload = self._payloads(z, np.array([size]))[0, : self.quantiser.used[size]]
        else:
            payload = to_numpy(z).astype("<f4")
        body = _HEADER.pack(0, VERSION << 12 | size)[4:] + tags.tobytes() + payload.tobytes()
        return struct.pack("<I", zlib.crc32(body, self._identity)) + body

    def read(self, data: bytes, round_number: int) -> Messages:
        """One message from its bytes, received in this round of a step, counted from 0."""
        size = self._checked_size(data)
        tags = np.zeros((1, self.codec.capacity, TAGS), np.uint16)
        for column in self._columns:
            tags[0, :size, column] = np.frombuffer(data, self._tag, size, _HEADER.size)[_TAGS[column][0]]
        payload = data[_HEADER.size + size * self._tag.itemsize :]
        if self.quantiser:
            padded = bytearray(payload.ljust(self.quantiser.longest, b"\0"))
            z = self._latents(np.array([padded], np.uint8), np.array([size]))
        else:
            z = torch.from_numpy(np.frombuffer(payload, "<f4").astype(np.float32))[None]
        return Messages(self.codec.checked_latents(z), np.array([size]), self._assumed(tags, round_number))

    def _payloads(self, z: Tensor, sizes: Array) -> Array:
        assert self.quantiser
        return self.quantiser.pack(self.codec.signal(z, self.counts(sizes)), sizes)

    def _latents(self, payloads: Array, sizes: Array) -> Tensor:
        assert self.quantiser
        signal = self.quantiser.unpack(payloads, sizes)
        return self.codec.from_signal(signal, self.counts(sizes))

    def _checked_size(self, data: bytes) -> int:
        if len(data) < _HEADER.size:
            raise UsageError(f"the message is truncated: {len(data)} bytes do not hold its header")
        checksum, word = _HEADER.unpack_from(data)
        version, size = divmod(word, 1 << 12)
        if version != VERSION:
            raise UsageError(f"the message has wire version {version}, and this commzoo reads {VERSION}")
        if size > self.codec.capacity or len(data) != self.lengths[size]:
            raise UsageError(
                f"{len(data)} bytes for {size} objects: the message is truncated, "
                "or from another scheme or other settings"
            )
        if checksum != zlib.crc32(data[4:], self._identity):
            raise UsageError(
                "wrong checksum: the message is damaged, or from another scheme or other settings"
            )
        return size

    def _assumed(self, tags: Array, round_number: int) -> Array:
        """Where hops do not travel, a receiver assumes that a copy has crossed one link in each round."""
        if HOPS not in self._columns:
            tags = tags.copy()
            tags[..., HOPS] = round_number
        return tags
