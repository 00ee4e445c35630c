"""The perception stage: one code for each raw reading, and what that makes of objects and sensors."""

from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from commzoo.comms.arrays import on_device, real_array, to_numpy
from commzoo.comms.codecs.base import MAX_WIDTH
from commzoo.comms.perception.encoders import ENCODERS
from commzoo.envs.reading import Reading
from commzoo.envs.sensor import Sensor
from commzoo.errors import UsageError, one_line, unknown
from commzoo.options import Between, checked

type Array = np.ndarray
type CodeSize = Annotated[int, Between(1, MAX_WIDTH)]
_FLAT = 1e-4  # added to a patch's variance, so that the noise of a blank one is not blown up
_AT_ONCE = 2**20  # numbers of the readings that are encoded together, so that the layers fit the cache


class Perception(nn.Module):
    """Encodes each `reading` as `size` numbers, with a name in `ENCODERS` or a module of your own.

    Yours gets float32 [n, *reading.shape] as the sensor gives them, and its output is the code as it is.
    Ours get standardised readings, and their codes are scaled to a deviation of 1 and kept within `bounds`.
    With `unit_length` they lie on a sphere, where only their angles differ.
    """

    shift: Tensor
    scale: Tensor
    """[reading.size]: how readings are standardised. A patch is by its own pixels, and these are typical."""
    gain: Tensor
    noise: Tensor
    """[size]: the deviation of a code from view to view of one thing."""
    bounds: Tensor
    """[2, size]"""

    def __init__(
        self, reading: Reading, encoder: str | nn.Module = "mlp", size: int = 16, unit_length: bool = False
    ) -> None:
        super().__init__()
        reading.check()
        self.reading, self.unit_length = reading, unit_length
        self.decoder: nn.Module | None
        if isinstance(encoder, nn.Module):
            self.name, self.encoder = f"{type(encoder).__module__}:{type(encoder).__qualname__}", encoder
            self.decoder = None
            encoder.requires_grad_(False).eval()
        elif encoder in ENCODERS:
            self.name = encoder
            self.encoder, self.decoder = ENCODERS[encoder](reading, checked("size", size, CodeSize))
        else:
            raise unknown("encoder", encoder, ENCODERS)
        self.register_buffer("shift", torch.zeros(reading.size))
        self.register_buffer("scale", torch.ones(reading.size))
        self.register_buffer("gain", torch.ones(()))
        self.size = self._code_size()
        self.register_buffer("noise", torch.zeros(self.size))
        self.register_buffer("bounds", torch.tensor([[-torch.inf], [torch.inf]]).repeat(1, self.size))

    @property
    def is_own(self) -> bool:
        return self.name not in ENCODERS

    def _code_size(self) -> int:
        try:
            with torch.no_grad():
                codes = self.unscaled(torch.zeros(2, self.reading.size))
            rows, size = codes.shape
        except (RuntimeError, TypeError, ValueError, AttributeError, IndexError) as error:
            raise UsageError(
                f"the encoder must map float32 {['n', *self.reading.shape]} on the CPU to [n, size]: "
                f"{one_line(error)}"
            ) from error
        if rows != 2 or not 1 <= size <= MAX_WIDTH:
            raise UsageError(f"the encoder must give [n, 1 to {MAX_WIDTH:,}], not {[rows, size]} for n = 2")
        return size

    def standardised(self, readings: Tensor) -> Tensor:
        if self.reading.kind == "patch":
            return nn.functional.layer_norm(readings, readings.shape[1:], eps=_FLAT)
        return (readings - self.shift) / self.scale

    def unscaled(self, readings: Tensor) -> Tensor:
        """The codes that pretraining learns, before `gain` and `bounds`."""
        if self.is_own:
            return self.encoder(readings.unflatten(1, self.reading.shape)).float()
        codes = self.encoder(self.standardised(readings))
        return nn.functional.normalize(codes) * codes.shape[1] ** 0.5 if self.unit_length else codes

    def forward(self, readings: Tensor) -> Tensor:
        """[n, reading.size] -> [n, size]"""
        return (self.gain * self.unscaled(readings)).clamp(*self.bounds)

    @torch.inference_mode()
    def encode(self, readings: Any) -> Array:
        """Readings [n, *reading.shape], or flattened to [n, reading.size] -> float32 codes [n, size]."""
        readings, reading = real_array("readings", readings), self.reading
        if readings.shape[1:] not in (reading.shape, (reading.size,)):
            raise UsageError(f"readings must have shape {['n', *reading.shape]}, not {list(readings.shape)}")
        flat = readings.reshape(-1, reading.size).astype(np.float32, copy=False)
        codes, rows = np.empty((len(flat), self.size), np.float32), max(_AT_ONCE // reading.size, 1)
        for start in range(0, len(flat), rows):
            codes[start : start + rows] = to_numpy(
                self(on_device(flat[start : start + rows], self.gain.device))
            )
        if not np.isfinite(codes).all():
            raise UsageError("a reading holds NaN or infinity, or the encoder made one of it")
        return codes

    @torch.inference_mode()
    def rebuild(self, codes: Any) -> Array:
        """Codes [n, size] -> what each says of its reading, as float32 [n, *reading.shape]."""
        codes = real_array("codes", codes).astype(np.float32, copy=False)
        if self.decoder is None:
            raise UsageError(
                "an encoder of your own has no decoder, so nothing can be rebuilt from its codes"
            )
        if codes.shape[1:] != (self.size,):
            raise UsageError(f"codes must have shape [n, {self.size}], not {list(codes.shape)}")
        readings = self.decoder(on_device(codes, self.gain.device) / self.gain) * self.scale + self.shift
        return to_numpy(readings).reshape(-1, *self.reading.shape)

    def objects(self, objects: Array, mask: Array) -> Array:
        """Raw objects [..., width] with a code in place of each reading. Only those in `mask` are encoded."""
        plain, mask = self._plain_columns(objects.shape[-1]), mask.astype(bool, copy=False)
        coded = np.zeros((*mask.shape, plain + self.size), np.result_type(objects, np.float32))
        coded[..., :plain] = objects[..., :plain]
        coded[..., plain:][mask] = self.encode(objects[..., plain:][mask])
        return coded

    def sensor(self, raw: Sensor) -> Sensor:
        """That of the objects which come out."""
        if raw.reading and (raw.reading.size, raw.reading.kind) != (self.reading.size, self.reading.kind):
            raise UsageError(f"the scheme's perception takes a {self.reading}, not a {raw.reading}")
        self._plain_columns(raw.width)
        bounds = to_numpy(self.bounds).astype(float)
        noise = to_numpy(self.noise).astype(float)
        coded = raw.ending_in(self.reading.size, noise, bounds if np.isfinite(bounds).all() else None)
        return coded._replace(code_size=self.size)

    def own_space(self, raw: spaces.Box) -> spaces.Box:
        """That of a `self` which ends with a reading."""
        plain, bounds = self._plain_columns(raw.shape[0]), to_numpy(self.bounds)
        low, high = np.r_[raw.low[:plain], bounds[0]], np.r_[raw.high[:plain], bounds[1]]
        return spaces.Box(low.astype(np.float32), high.astype(np.float32))

    def _plain_columns(self, width: int) -> int:
        if width < self.reading.size:
            raise UsageError(
                f"the scheme's perception takes objects that end with a {self.reading}, and these have only "
                f"{width} numbers; pretrain.fit(env) makes a scheme that fits"
            )
        return width - self.reading.size

    def as_record(self) -> dict[str, Any]:
        """With the weights, this is all that `of_record` needs."""
        shape, kind, in_self = self.reading
        sizes = {"size": self.size, "unit_length": self.unit_length}
        return {"encoder": self.name, "shape": list(shape), "kind": kind, "in_self": in_self, **sizes}

    @classmethod
    def of_record(cls, record: Mapping[str, Any], own: nn.Module | None = None) -> Perception:
        """A stage with fresh weights. If its encoder was the user's, that is `own`."""
        hints = {"encoder": str, "shape": list[int], "kind": str, "in_self": bool, "size": int}
        name, shape, kind, in_self, size = (
            checked(key, record.get(key), hint) for key, hint in hints.items()
        )
        if ":" in name and own is None:
            raise UsageError(
                f"the scheme uses the encoder {name}: to allow its code to run, give it as `encoder`"
            )
        unit_length = checked("unit_length", record.get("unit_length"), bool)
        return cls(Reading(tuple(shape), kind, in_self), own if ":" in name else name, size, unit_length)  # type: ignore[arg-type]
