"""Pictures and animations of a world: ranges, links, and what one agent knows."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from commzoo.envs.canvas import INK, PAPER, Canvas
from commzoo.envs.task import Task, World

FRAMES_A_SECOND = 10
_RANGE, _FOCUS_RANGE, _LINK, _HEARD = "#ebedf1", "#f8ebb9", "#6f7787", "#d7191c"


class Focus(NamedTuple):
    """One agent's knowledge, as positions [n, 2 or more]."""

    agent: int
    sensed: np.ndarray
    heard: np.ndarray
    """What it knows only through messages."""


def draw(task: Task, world: World, links: np.ndarray, focus: Focus | None = None) -> np.ndarray:
    """uint8 [400, 400, 3]. `links` [2, edges] are this world's, numbered by agent."""
    canvas = Canvas(task.arena, marker=max(min(0.045, task.arena / 40), task.arena / 160))
    agents = world.agents[:, :2]
    # Opaque shades, because many that overlap would blend to mud, and make a GIF several times larger.
    for agent in range(len(agents)):
        task.draw_range(canvas, world, agent, _RANGE)
    if focus:
        task.draw_range(canvas, world, focus.agent, _FOCUS_RANGE)
    canvas.outline()
    for sender, receiver in np.unique(np.sort(links, axis=0), axis=1).T:
        canvas.line(*agents[sender], *agents[receiver], _LINK)  # type: ignore[call-arg]
    task.draw(canvas, world)
    if focus:
        canvas.ring(agents[focus.agent, 0], agents[focus.agent, 1], 1.5 * canvas.marker, INK, pixels=3)
        for items, colour, pixels in ((focus.sensed, INK, 1), (focus.heard, _HEARD, 2)):
            for item in items:
                canvas.ring(item[0], item[1], 1.4 * canvas.marker, colour, pixels)
    return canvas.picture()


def with_legend(picture: np.ndarray) -> np.ndarray:
    """`picture` above the key to a `Focus`, in as many rows as its width needs."""
    entries = [
        ("followed agent", None, INK, 3),
        ("its sensing range", _FOCUS_RANGE, None, 0),
        ("a teammate's", _RANGE, None, 0),
        ("link", None, _LINK, 0),
        ("it senses this", None, INK, 1),
        ("it knows this only by message", None, _HEARD, 2),
    ]
    height, width, _ = picture.shape
    font, places, x, y = ImageFont.load_default(13), [], 12, height + 12
    for words, *_ in entries:
        length = int(font.getlength(words)) + 38
        if x + length > width + 12:
            x, y = 12, y + 22
        places.append((x, y))
        x += length
    image = Image.new("RGB", (width, y + 16), PAPER)
    image.paste(Image.fromarray(picture))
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
