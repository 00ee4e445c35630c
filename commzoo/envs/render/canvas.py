"""Drawing in world coordinates, with no display."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageColor, ImageDraw

type Colour = int | str  # an index into PALETTE, or "#rrggbb" with an optional alpha

PALETTE = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#7a5195", "#8c6d31")
PAPER, INK = "#fbfaf7", "#22252b"
_PATCH = 1.7  # half a patch's side, in an agent's radii
_OVERSAMPLE = 2  # Pillow does not smooth edges; shrinking a larger picture does


def _rgb(colour: Colour) -> str:
    return colour if isinstance(colour, str) else PALETTE[colour % len(PALETTE)]


class Canvas:
    """A square picture of an arena centred on the origin, with y upwards. Lengths are in arena units."""

    def __init__(self, arena: float, pixels: int = 400, marker: float = 0.045) -> None:
        self.marker = marker
        """Radius of an agent."""
        self._size = pixels * _OVERSAMPLE
        self._scale = self._size / (arena + 3 * marker)
        self._image = Image.new("RGB", (self._size, self._size), PAPER)
        self._pen = ImageDraw.Draw(self._image, "RGBA")
        self._arena = arena

    def _at(self, x: Any, y: Any) -> tuple[Any, Any]:
        """The pixel of a point, or those of arrays of points."""
        return self._size / 2 + np.float64(x) * self._scale, self._size / 2 - np.float64(y) * self._scale

    def _square(self, x: float, y: float, half: float) -> tuple[float, float, float, float]:
        return (*self._at(x - half, y + half), *self._at(x + half, y - half))

    def outline(self) -> None:
        """The arena's edge."""
        self._pen.rectangle(self._square(0, 0, self._arena / 2), outline="#c9c6bd", width=_OVERSAMPLE)

    def disc(self, x: float, y: float, radius: float, colour: Colour) -> None:
        self._pen.ellipse(self._square(x, y, radius), fill=_rgb(colour))

    def ring(self, x: float, y: float, radius: float, colour: Colour, pixels: int = 1) -> None:
        self._pen.ellipse(self._square(x, y, radius), outline=_rgb(colour), width=pixels * _OVERSAMPLE)

    def band(self, x: float, y: float, inner: float, outer: float, colour: Colour) -> None:
        """What lies between two circles."""
        width = round((outer - inner) * self._scale)
        self._pen.ellipse(self._square(x, y, outer), outline=_rgb(colour), width=width)

    def polygon(self, corners: np.ndarray, colour: Colour) -> None:
        """`corners` is [n, 2]."""
        self._pen.polygon(np.column_stack(self._at(*np.transpose(corners))).ravel().tolist(), _rgb(colour))

    def mosaic(self, cells: np.ndarray, side: float, colours: Sequence[str]) -> None:
        """A centred grid of tiles, row 0 on top. `cells` [rows, columns] index `colours`."""
        rows, columns = cells.shape
        left, top = map(round, self._at(-columns * side / 2, rows * side / 2))
        table = np.array([ImageColor.getcolor(colour, "RGBA") for colour in colours], np.uint8)
        size = max(self._size - 2 * left, 1), max(self._size - 2 * top, 1)
        tiles = Image.fromarray(table[cells]).resize(size, Image.Resampling.NEAREST)
        self._image.paste(tiles, (left, top), tiles)

    def line(self, x0: float, y0: float, x1: float, y1: float, colour: Colour, pixels: int = 1) -> None:
        self._pen.line([self._at(x0, y0), self._at(x1, y1)], _rgb(colour), pixels * _OVERSAMPLE)

    def agent(self, x: float, y: float, colour: Colour) -> None:
        """An agent: a disc with a dark rim."""
        self.disc(x, y, self.marker, INK)
        self.disc(x, y, 0.8 * self.marker, colour)

    def badge(self, x: float, y: float) -> None:
        """A light dot, to set one agent apart from others."""
        self.disc(x, y, 0.35 * self.marker, PAPER)

    def item(self, x: float, y: float, colour: Colour) -> None:
        """An object: a diamond."""
        self._pen.regular_polygon((*self._at(x, y), 0.85 * self.marker * self._scale), 4, 45, _rgb(colour))

    def patch(self, x: float, y: float, greys: np.ndarray) -> None:
        """An object that has a look: `greys` [rows, columns], from 0 to 1."""
        left, top, right, bottom = map(round, self._square(x, y, _PATCH * self.marker))
        image = Image.fromarray((255 * greys).astype(np.uint8)).resize((right - left, bottom - top))
        self._image.paste(image, (left, top))

    def frame(self, x: float, y: float, colour: Colour) -> None:
        """A coloured edge, for a `patch` that is drawn over it."""
        self._pen.rectangle(self._square(x, y, 1.25 * _PATCH * self.marker), fill=_rgb(colour))

    def picture(self) -> np.ndarray:
        """uint8 [pixels, pixels, 3]"""
        return np.array(self._image.reduce(_OVERSAMPLE))
