"""The networks of a perception stage. A new pair is a function and a line in ENCODERS.

An encoder maps standardised readings [n, reading.size] to codes [n, size], and its decoder maps them back.
"""

import math
from collections.abc import Callable

from torch import Tensor, nn

from commzoo.envs.reading import Reading
from commzoo.errors import UsageError

type Networks = tuple[nn.Module, nn.Module]
LEVELS = 16  # as many as a message under a budget gives a column with declared bounds
_SMALLEST_MAP = 6  # convolutions halve a picture until neither side is longer than this


def mlp(reading: Reading, size: int) -> Networks:
    """Three hidden layers, for small patches, scans and vectors."""
    encoder = nn.Sequential(
        *(nn.Linear(reading.size, 128), nn.ReLU(inplace=True)),
        *(nn.Linear(128, 192), nn.ReLU(inplace=True)),
        *(nn.Linear(192, 128), nn.ReLU(inplace=True)),
        nn.Linear(128, size),
    )
    return encoder, nn.Sequential(nn.Linear(size, 128), nn.ReLU(inplace=True), nn.Linear(128, reading.size))


class _Planes(nn.Module):
    """Flat pictures as [n, channels, rows, columns]."""

    def __init__(self, reading: Reading) -> None:
        super().__init__()
        self.shape = _as_picture(reading)

    def forward(self, flat: Tensor) -> Tensor:
        return flat.unflatten(1, self.shape).permute(0, 3, 1, 2)


class _Flat(nn.Module):
    """Planes, stretched to a reading's size and flattened in its order. One plane serves all channels."""

    def __init__(self, reading: Reading) -> None:
        super().__init__()
        self.shape = _as_picture(reading)

    def forward(self, planes: Tensor) -> Tensor:
        rows, columns, channels = self.shape
        if planes.shape[2:] != (rows, columns):
            planes = nn.functional.interpolate(planes, (rows, columns), mode="bilinear")
        return planes.expand(-1, channels, -1, -1).permute(0, 2, 3, 1).flatten(1)


class _Grey(nn.Module):
    def forward(self, planes: Tensor) -> Tensor:
        return planes.mean(1, keepdim=True)


def _as_picture(reading: Reading) -> tuple[int, ...]:
    """(rows, columns, channels). A scan or a vector is one row."""
    return (1, reading.size, 1) if len(reading.shape) == 1 else (*reading.shape, 1)[:3]


def conv(reading: Reading, size: int) -> Networks:
    """Strided convolutions, for whole images."""
    if len(reading.shape) == 1:
        raise UsageError(f"the encoder conv takes pictures, not a {reading}; choose mlp")
    rows, columns, channels = _as_picture(reading)
    down: list[nn.Module] = []
    up: list[nn.Module] = []
    while max(rows, columns) > _SMALLEST_MAP or not down:
        stride, wider = 4 if max(rows, columns) > 64 else 2, 32 if down else 16
        down += [nn.Conv2d(channels, wider, stride + 1, stride, stride // 2), nn.ReLU(inplace=True)]
        up = [nn.ReLU(inplace=True), nn.ConvTranspose2d(wider, channels, stride, stride), *up]
        rows, columns, channels = -(-rows // stride), -(-columns // stride), wider
    features = channels * rows * columns
    encoder = nn.Sequential(
        *(_Planes(reading), *down, nn.Flatten()),
        *(nn.Linear(features, 128), nn.ReLU(inplace=True), nn.Linear(128, size)),
    )
    decoder = nn.Sequential(
        *(nn.Linear(size, 128), nn.ReLU(inplace=True), nn.Linear(128, features)),
        *(nn.Unflatten(1, (channels, rows, columns)), *up, _Flat(reading)),
    )
    return encoder, decoder


class _Levels(nn.Module):
    """Squashes each number, and rounds it to one of LEVELS. Gradients pass as if it were not rounded."""

    def forward(self, numbers: Tensor) -> Tensor:
        squashed, half = numbers.tanh(), (LEVELS - 1) / 2
        rounded = ((squashed.detach() + 1) * half).round() / half - 1
        return rounded + (squashed - squashed.detach())


def quantised(reading: Reading, size: int) -> Networks:
    """An MLP whose numbers take 4 bits each, so that a message under a budget loses nothing more.

    This is finite scalar quantisation (Mentzer and others, 2024).
    """

    def layers(inputs: int, outputs: int) -> list[nn.Module]:
        first, second = nn.Linear(inputs, 128), nn.Linear(128, 128)
        return [first, nn.ReLU(inplace=True), second, nn.ReLU(inplace=True), nn.Linear(128, outputs)]

    return nn.Sequential(*layers(reading.size, size), _Levels()), nn.Sequential(*layers(size, reading.size))


def pca(reading: Reading, size: int) -> Networks:
    """A linear map, which pretraining sets to the principal components."""
    if size > reading.size:
        raise UsageError(f"a {reading} has no {size} principal components")
    return nn.Linear(reading.size, size), nn.Linear(size, reading.size)


def pixels(reading: Reading, size: int) -> Networks:
    """No weights: the reading itself, or its grey means over a grid of at most `size` cells."""
    if size >= reading.size:
        return nn.Identity(), nn.Identity()
    rows, columns, _ = _as_picture(reading)
    down = min(max(math.isqrt(size * rows // columns), 1), rows, size)
    grid = down, min(size // down, columns)
    encoder = nn.Sequential(_Planes(reading), _Grey(), nn.AdaptiveAvgPool2d(grid), nn.Flatten())
    return encoder, nn.Sequential(nn.Unflatten(1, (1, *grid)), _Flat(reading))


ENCODERS: dict[str, Callable[[Reading, int], Networks]] = {
    "mlp": mlp,
    "conv": conv,
    "quantised": quantised,
    "pca": pca,
    "pixels": pixels,
}
