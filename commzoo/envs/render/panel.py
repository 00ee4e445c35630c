"""The panel beside a camera task's picture: what one agent saw, what it sent, and what it rebuilt."""

import textwrap
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from commzoo.envs.render.canvas import INK, PAPER
from commzoo.envs.render.pictures import HEARD

type Array = np.ndarray
_TILE, _PITCH, _ACROSS, _LEFT = 40, 46, 5, 6  # pixels, tiles in a row, pixels
_HEARD_ROWS, _BYTES_A_LINE, _LINES = 3, 11, 3


class Sights(NamedTuple):
    """Pictures are [n, rows, columns], from 0 to 1."""

    photographs: Array
    """The one that it holds, if any, and what its code rebuilds of that."""
    seen: Array
    message: bytes | None
    """Its first of this step, if that is known."""
    rebuilt: Array
    """From the codes of what it knows only by message. With a photograph, the most like that come first."""


def with_panel(picture: Array, sights: Sights) -> Array:
    """`picture` [400, width, 3], with the panel on its right."""
    panel = Image.new("RGB", (_ACROSS * _PITCH + 2 * _LEFT, len(picture)), PAPER)
    pen, font = ImageDraw.Draw(panel), ImageFont.load_default(13)

    def tiles(top: int, title: str, patches: Sequence[Array] | Array, rows: int, edge: str) -> None:
        pen.text((_LEFT, top), title, INK, font)
        for k, patch in enumerate(patches[: rows * _ACROSS]):
            x, y = _LEFT + k % _ACROSS * _PITCH, top + 19 + k // _ACROSS * _PITCH
            tile = Image.fromarray((255 * patch.clip(0, 1)).astype(np.uint8))
            panel.paste(tile.resize((_TILE, _TILE), Image.Resampling.NEAREST), (x, y))
            pen.rectangle((x - 1, y - 1, x + _TILE, y + _TILE), outline=edge)

    if len(sights.photographs):
        tiles(
            8,
            "its photograph" + ", and as rebuilt" * (len(sights.photographs) > 1),
            sights.photographs,
            1,
            INK,
        )
    tiles(
        78,
        f"it sees {sights.seen.size:,} pixels" if sights.seen.size else "it sees nothing",
        sights.seen,
        1,
        INK,
    )
    if sights.message is not None:
        pen.text((_LEFT, 148), f"it sends {len(sights.message):,} bytes", INK, font)
        lines = textwrap.wrap(
            sights.message.hex(" "), 3 * _BYTES_A_LINE, max_lines=_LINES, placeholder=" ..."
        )
        for row, line in enumerate(lines):
            for column, byte in enumerate(line.split()):
                pen.text((_LEFT + 20 * column, 166 + 16 * row), byte, HEARD, font)
    order = ", best match first" * (len(sights.photographs) > 0)
    tiles(222, f"rebuilt from messages{order}", sights.rebuilt, _HEARD_ROWS, HEARD)
    return np.hstack([picture, np.array(panel)])
