"""From pictures to an animation: a caption above each frame, a legend below, and the GIF."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from commzoo.envs.render.canvas import INK, PAPER
from commzoo.envs.render.grids import BEAM
from commzoo.envs.render.pictures import FOCUS_RANGE, HEARD, HEARD_FLOOR, LINK, RANGE
from commzoo.envs.render.screen import FRAMES_A_SECOND

type Key = list[tuple[str, str | None, str | None, int]]  # words, fill, outline, and the outline's pixels
_OBJECTS_KEY: Key = [
    ("followed agent", None, INK, 3),
    ("its sensing range", FOCUS_RANGE, None, 0),
    ("a teammate's", RANGE, None, 0),
    ("link", None, LINK, 0),
    ("it senses this", None, INK, 1),
    ("it knows this only by message", None, HEARD, 2),
]
_MAP_KEY: Key = [
    ("followed agent", None, INK, 3),
    ("lidar", None, BEAM, 0),
    ("link", None, LINK, 0),
    ("it scanned this", FOCUS_RANGE, INK, 2),
    ("it rebuilt this from messages", HEARD_FLOOR, HEARD, 2),
]


def captioned(picture: np.ndarray, title: str, note: str = "") -> np.ndarray:
    """`picture` under a line of text, with `note` at that line's right end."""
    height, width, _ = picture.shape
    image = Image.new("RGB", (width, height + 26), PAPER)
    image.paste(Image.fromarray(picture), (0, 26))
    pen, font = ImageDraw.Draw(image), ImageFont.load_default(15)
    pen.text((12, 16), title, INK, font, "lm")
    pen.text((width - 12, 16), note, INK, font, "rm")
    return np.array(image)


def with_legend(picture: np.ndarray, of_a_map: bool = False) -> np.ndarray:
    """`picture` above the key to a `Focus`, in as many rows as its width needs."""
    return np.vstack([picture, _legend(picture.shape[1], of_a_map)])


@lru_cache(4)
def _legend(width: int, of_a_map: bool) -> np.ndarray:
    entries = _MAP_KEY if of_a_map else _OBJECTS_KEY
    font, places, x, y = ImageFont.load_default(13), [], 12, 12
    for words, *_ in entries:
        length = int(font.getlength(words)) + 38
        if x + length > width + 12:
            x, y = 12, y + 22
        places.append((x, y))
        x += length
    image = Image.new("RGB", (width, y + 16), PAPER)
    pen = ImageDraw.Draw(image, "RGBA")
    for (words, fill, outline, pixels), (x, y) in zip(entries, places, strict=True):
        if fill or pixels:
            pen.ellipse((x, y - 7, x + 14, y + 7), fill, outline, pixels)
        else:
            pen.line((x, y, x + 14, y), outline)
        pen.text((x + 20, y), words, INK, font, "lm")
    return np.array(image)


def save_animation(frames: Sequence[np.ndarray], path: Path) -> None:
    """Write a looping GIF. One palette for all frames keeps colours steady and the file small."""
    samples = np.concatenate(frames[:: max(len(frames) // 6, 1)])
    palette = Image.fromarray(samples).quantize(64, Image.Quantize.FASTOCTREE)
    first, *rest = (Image.fromarray(f).quantize(palette=palette, dither=Image.Dither.NONE) for f in frames)
    first.save(path, "GIF", save_all=True, append_images=rest, duration=1000 // FRAMES_A_SECOND, loop=0)
