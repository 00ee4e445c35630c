"""Further views of a reading, made up where no sensor supplies a second one."""

import numpy as np
import torch
from torch.nn.functional import affine_grid, grid_sample

from commzoo.envs.reading import Reading

type Array = np.ndarray
_TURN, _ZOOM, _SHIFT = 0.6, 0.12, 0.08  # the most, as a task's camera has them
_NOISE = 0.1  # of the readings' deviation
_DROPPED = 0.1  # the share of a scan's or a vector's numbers that is replaced by their mean


def augmented(readings: Array, reading: Reading, rng: np.random.Generator) -> Array:
    """[n, size], each changed in a way that should not matter.

    A patch is turned, zoomed and shifted, an image only shifted, and a scan rolled a little. Scans and
    vectors lose some numbers. All get noise.
    """
    deviation = readings.std(0) if reading.kind == "vector" else readings.std()
    if len(reading.shape) > 1:
        readings = _moved(readings, reading, rng)
    else:
        if reading.kind == "scan":
            most = max(reading.size // 32, 1)
            beams = np.arange(reading.size) + rng.integers(-most, most + 1, (len(readings), 1))
            readings = np.take_along_axis(readings, beams % reading.size, axis=1)
        readings = np.where(rng.random(readings.shape) < _DROPPED, readings.mean(0), readings)
    return readings + _NOISE * deviation * rng.standard_normal(readings.shape, np.float32)


def _moved(readings: Array, reading: Reading, rng: np.random.Generator) -> Array:
    angle, zoom, right, down = rng.uniform(-1, 1, (4, len(readings)))
    if reading.kind != "patch":
        angle = zoom = np.zeros(len(readings))
    cos, sin = np.array([np.cos(_TURN * angle), np.sin(_TURN * angle)]) / (1 + _ZOOM * zoom)
    maps = np.array([[cos, -sin, 2 * _SHIFT * right], [sin, cos, 2 * _SHIFT * down]], np.float32)
    planes = torch.from_numpy(readings).view(len(readings), *reading.shape[:2], -1).permute(0, 3, 1, 2)
    grid = affine_grid(torch.from_numpy(maps).permute(2, 0, 1), list(planes.shape), align_corners=False)
    moved = grid_sample(planes, grid, padding_mode="border", align_corners=False)
    return moved.permute(0, 2, 3, 1).flatten(1).numpy()
