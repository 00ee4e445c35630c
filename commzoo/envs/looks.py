"""What things look like. A look is a whole number, from which its family paints a grey picture."""

import math
from functools import lru_cache
from pathlib import Path

import numpy as np

from commzoo.array_files import read_pictures
from commzoo.envs.engine.jit import njit
from commzoo.envs.mnist import digits
from commzoo.envs.rng import integer, keyed, random, uniform
from commzoo.errors import unknown
from commzoo.paths import user_path

type Array = np.ndarray
LOOKS = 2**24  # float32 holds every whole number below this
SIDE = 24  # of a picture, in pixels
PAINTED = ("mixed", "blobs", "strokes", "shapes", "tiles")
FAMILIES = (*PAINTED, "digits")
_MIXED, _BLOBS, _STROKES, _SHAPES, _TILES = range(len(PAINTED))
_MARGIN = 2  # pixels of dark ground around a stored picture
_DABS = 20  # of a pen, along one curve
_NONE = np.zeros((0, SIDE, SIDE), np.float32)


def family(name: str) -> tuple[int, Array]:
    """What `paint` takes: the number of a painted family, and else the stored pictures [n, SIDE, SIDE]."""
    if name in PAINTED:
        return PAINTED.index(name), _NONE
    if name == "digits":
        return -1, _digits()
    check_family(name)
    path = user_path(name)
    return -1, _of_file(path.resolve(), path.stat().st_mtime_ns if path.exists() else 0)


def check_family(name: str) -> None:
    if name not in FAMILIES and not name.lower().endswith((".npy", ".npz")):
        raise unknown("family of looks", name, [*FAMILIES, "a .npy file of pictures"])


@lru_cache(1)
def _digits() -> Array:
    return _resized(digits()[:, 2:-2, 2:-2], margin=0)  # they bring their own margin


@lru_cache(2)
def _of_file(path: Path, modified: int) -> Array:
    pictures = read_pictures(path)
    grey = pictures[..., :3].mean(3) if pictures.ndim == 4 else pictures
    low, high = grey.min(), grey.max()
    return _resized((grey - low) / (high - low or 1), _MARGIN)


def _resized(pictures: Array, margin: int) -> Array:
    from PIL import Image  # loaded only by those who need it

    size = (SIDE - 2 * margin,) * 2
    resized = [Image.fromarray(each).resize(size, Image.Resampling.BILINEAR) for each in pictures]
    return np.pad(np.array(resized, np.float32), [(0, 0), (margin, margin), (margin, margin)])


@njit(cache=True, fastmath=True)
def _blobs(rng: Array, picture: Array) -> None:
    """Soft spots, light and dark, on grey ground."""
    across = np.empty(SIDE, np.float32)
    picture[:] = 0.4
    for _ in range(9):
        x, y, width = uniform(rng, 3, SIDE - 4), uniform(rng, 3, SIDE - 4), uniform(rng, 4, 8)
        height = uniform(rng, 0.25, 0.6) * (1 if random(rng) < 0.55 else -1)
        for column in range(SIDE):
            across[column] = height * max(1 - ((column - x) / width) ** 2, 0) ** 2
        for row in range(max(int(y - width), 0), min(int(y + width) + 1, SIDE)):
            down = np.float32(max(1 - ((row - y) / width) ** 2, 0) ** 2)
            for column in range(SIDE):
                picture[row, column] += down * across[column]


@njit(cache=True, fastmath=True)
def _strokes(rng: Array, picture: Array) -> None:
    """Two or three curves of a pen, cropped as a detector would. Each may start where the last one ended."""
    dabs, end = np.empty((2, 2 + integer(rng, 2), _DABS)), np.zeros(2)
    for stroke in range(dabs.shape[1]):
        joined = stroke > 0 and random(rng) < 0.7
        for axis in range(2):
            start, bend = end[axis] if joined else random(rng), uniform(rng, -0.6, 1.6)
            end[axis] = random(rng)
            for dab in range(_DABS):
                t = dab / (_DABS - 1)
                dabs[axis, stroke, dab] = (1 - t) ** 2 * start + 2 * t * (1 - t) * bend + t**2 * end[axis]
    xs, ys, pen = dabs[0].ravel(), dabs[1].ravel(), uniform(rng, 1.2, 2.6)
    stretch = (SIDE - 7) / max(np.ptp(xs), np.ptp(ys))
    left, top = (xs.min() + xs.max()) / 2, (ys.min() + ys.max()) / 2
    picture[:] = 0
    for dab in range(len(xs)):
        x, y = (xs[dab] - left) * stretch + (SIDE - 1) / 2, (ys[dab] - top) * stretch + (SIDE - 1) / 2
        for row in range(int(y - pen) + 1, int(y + pen) + 1):
            for column in range(int(x - pen) + 1, int(x + pen) + 1):
                ink = 1.5 * (1 - ((column - x) ** 2 + (row - y) ** 2) / pen**2)
                picture[row, column] = max(picture[row, column], ink)


@njit(cache=True, fastmath=True)
def _shapes(rng: Array, picture: Array) -> None:
    """Four ellipses of different greys, one over another."""
    picture[:] = 0
    for _ in range(4):
        x, y = np.float32(uniform(rng, 6, SIDE - 7)), np.float32(uniform(rng, 6, SIDE - 7))
        angle, long, short = uniform(rng, 0, math.pi), uniform(rng, 4, 9), uniform(rng, 2, 5)
        grey = np.float32(uniform(rng, 0.1, 1))
        a, b = np.float32(math.cos(angle) / long), np.float32(math.sin(angle) / long)
        c, d = np.float32(-math.sin(angle) / short), np.float32(math.cos(angle) / short)
        for row in range(SIDE):
            for column in range(SIDE):
                dx, dy = np.float32(column) - x, np.float32(row) - y
                inside = (a * dx + b * dy) ** 2 + (c * dx + d * dy) ** 2 < 1
                picture[row, column] = grey if inside else picture[row, column]


@njit(cache=True)
def _tiles(rng: Array, picture: Array) -> None:
    """A printed tag of 4 x 4 black and white squares."""
    picture[:] = 0
    for top in range(4, SIDE - 4, 4):
        for left in range(4, SIDE - 4, 4):
            picture[top : top + 4, left : left + 4] = random(rng) < 0.5


@njit(cache=True)
def paint(painted: int, stored: Array, look: int, picture: Array) -> None:
    """Write one look of a `family` into `picture` [SIDE, SIDE], with values from 0 to 1."""
    if len(stored):
        picture[:] = stored[look % len(stored)]
        return
    rng = np.full(1, keyed(np.uint64(0), look))
    if painted == _MIXED:
        painted = _BLOBS + integer(rng, 3)
    if painted == _BLOBS:
        _blobs(rng, picture)
    elif painted == _STROKES:
        _strokes(rng, picture)
    elif painted == _SHAPES:
        _shapes(rng, picture)
    else:
        _tiles(rng, picture)
    for row in range(SIDE):
        for column in range(SIDE):
            picture[row, column] = min(max(picture[row, column], 0), 1)


def picture_of(name: str, look: int) -> Array:
    """float32 [SIDE, SIDE]: how a thing really looks, which no agent senses."""
    picture = np.empty((SIDE, SIDE), np.float32)
    paint(*family(name), int(look), picture)
    return picture
