"""The whole numbers that a short message can hold, and how likely each is.

Frequencies are worked out with whole numbers, and with the operations that IEEE 754 rounds exactly, so two
machines get the same ones.
"""

import math
from bisect import bisect_right
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from commzoo.comms.network.multisets import Share
from commzoo.comms.network.prior import Histogram
from commzoo.comms.network.wire import malformed

type Array = np.ndarray
TOTAL_BITS = 44
TOTAL = 2**TOTAL_BITS  # what the frequencies of one alphabet add up to, at most
PARTS = 64  # of a bit: the unit of costs
_WHOLE = 2**20  # a share of 1, where shares are whole numbers
_UNLEARNED = 1 / 32  # of a learned column's mass: for what its bounds allow, whether or not it was seen


@lru_cache(2**16)
def log2_below(value: int) -> int:
    """`PARTS` times the binary logarithm, rounded down."""
    return (value**PARTS).bit_length() - 1


class Alphabet:
    """Symbols in segments, within which they are equally likely. An earlier symbol may choose the context.

    `edges` [segments + 1] holds each segment's first symbol, and the end of the last. `masses` [contexts,
    segments] are whole-numbered weights; a segment without any has no code.
    """

    def __init__(self, edges: Array, masses: Array) -> None:
        counts, masses = np.diff(edges), masses.astype(object)  # their products pass 64 bits
        spare = TOTAL - int(counts.sum())
        frequencies = masses * spare // (masses.sum(1, keepdims=True) * counts) + (masses > 0)
        self.edges: list[int] = edges.tolist()
        self.frequencies: list[list[int]] = frequencies.astype(np.int64).tolist()
        """Of each symbol, by context and segment."""
        self._starts = np.pad(np.cumsum(self.frequencies * counts, axis=1), [(0, 0), (1, 0)]).tolist()

    @classmethod
    def of_shares(cls, *contexts: Sequence[float] | Array) -> Alphabet:
        """The symbols 0, 1, 2, ..., with these weights, of at most about 1, in each context."""
        return cls(np.arange(len(contexts[0]) + 1), np.ceil(np.array(contexts) * 2**30).astype(np.int64))

    def costs(self) -> Array:
        """int [contexts, segments]: the bits that a symbol takes, in `PARTS`, rounded up."""
        logarithms = [[log2_below(each) for each in row] for row in self.frequencies]
        return PARTS * TOTAL_BITS - np.array(logarithms)

    def segment(self, symbol: int) -> int:
        return bisect_right(self.edges, symbol) - 1

    def share(self, symbol: int, context: int = 0) -> Share:
        segment = self.segment(symbol)
        width = self.frequencies[context][segment]
        return Share(self._starts[context][segment] + (symbol - self.edges[segment]) * width, width)

    def symbol_at(self, point: int, context: int = 0) -> int:
        """The one whose share of [0, TOTAL) holds `point`. A point that none holds is refused."""
        starts = self._starts[context]
        if point >= starts[-1]:
            raise malformed()
        segment = bisect_right(starts, point) - 1
        return self.edges[segment] + (point - starts[segment]) // self.frequencies[context][segment]


class Grid(NamedTuple):
    """Cell k of a column stands for `origin + k * spacing`."""

    origin: float
    spacing: float
    first: int
    last: int

    @classmethod
    def over(cls, origin: float, spacing: float, least: float, greatest: float) -> Grid:
        """The cells that values from `least` to `greatest` are rounded to."""
        return cls(origin, spacing, round((least - origin) / spacing), round((greatest - origin) / spacing))

    def cells(self, values: Array | Sequence[float]) -> Array:
        """Not rounded, and such that cell k reaches from k to k + 1."""
        return ((np.asarray(values) - self.origin) / self.spacing + 0.5).clip(self.first, self.last + 1)


def alphabet_of(grid: Grid, column: Histogram, outside: float) -> Alphabet:
    """Of a column's cells. Any can be sent: the share `outside` is for those beyond the column's bounds."""
    low, high = np.minimum(np.floor(grid.cells([column.low, column.high])), grid.last).astype(int).tolist()
    bins, learned = column.counts.shape[1], bool(column.counts.any())
    if len(column.values):
        begins = np.minimum(np.floor(grid.cells(column.values)), grid.last)
        ends = begins + 1
    else:
        limits = grid.cells(column.low + (column.high - column.low) * (np.arange(bins + 1) / bins))
        begins, ends = limits[:-1], limits[1:]
    reach = 2 ** np.arange(math.ceil(math.log2(grid.last - grid.first + 2)) + 1) - 1
    edges = np.r_[grid.first, low - reach, high + 1 + reach, grid.last + 1, np.floor(begins), np.ceil(ends)]
    edges = np.unique(edges.clip(grid.first, grid.last + 1)).astype(np.int64)

    overlap = np.minimum(edges[1:], ends[:, None]) - np.maximum(edges[:-1], begins[:, None])
    of_bins = (overlap.clip(0) / np.maximum(ends - begins, 2**-20)[:, None] * _WHOLE).astype(np.int64)
    within = (edges[:-1] >= low) & (edges[:-1] <= high)
    masses = outside * _shares(~within) + (_UNLEARNED if learned else 1) * _shares(within * np.diff(edges))
    if learned:  # a context that was seldom seen leans on all of them together
        counts = column.counts + (bins * _shares(column.counts.sum(0))).round().astype(np.int64)
        masses = masses + _shares(counts @ of_bins) + _UNLEARNED * _shares(of_bins.sum(0))
    return Alphabet(edges, np.atleast_2d(masses * _WHOLE**2).astype(np.int64) + 1)


def _shares(counts: Array) -> Array:
    return counts / np.maximum(counts.sum(-1, keepdims=True), 1)
