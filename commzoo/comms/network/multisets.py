"""Arithmetic coding of a set, in Python's whole numbers, with no bits for its order.

Each object has a share of [0, total), as wide as it is likely. Of the total^n sequences of n points, a set
gets all those that spell it in any order. Ranking sequences by their greatest object, then by how often that
occurs, then by the rest, makes them one interval. It is n! times as wide as that of a single order.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple


class Share(NamedTuple):
    """The points from `start` up to, but not including, `start + width`."""

    start: int
    width: int

    def narrowed(self, part: Share, total: int) -> Share:
        """The `part` of [0, total) that lies within this share, on a scale that is `total` times as fine."""
        return Share(self.start * total + self.width * part.start, self.width * part.width)


def share_of_set(objects: Iterable[Share]) -> Share:
    """Within [0, total^n), for n `objects` whose shares are equal or apart."""
    size, start, width = 0, 0, 1
    for share, copies in sorted(Counter(objects).items()):
        size += copies
        ways = _ways(share, size, copies)
        fewer = sum(_ways(share, size, k) * share.start ** (size - k) for k in range(copies))
        start, width = fewer + ways * start, ways * width
    return Share(start, width)


def set_at[T](point: int, size: int, object_at: Callable[[int], tuple[T, Share]]) -> list[tuple[T, Share]]:
    """The set of so many objects whose share holds `point`, each with its own share, in rising order.

    `object_at` gives the object whose share holds a point of [0, total), and that share.
    """
    objects: list[tuple[T, Share]] = []
    while size:
        greatest, share = object_at(_root(point, size))
        copies = 0
        while point >= (sequences := _ways(share, size, copies) * share.start ** (size - copies)):
            point, copies = point - sequences, copies + 1
        objects += [(greatest, share)] * copies
        point, size = point // _ways(share, size, copies), size - copies
    return objects[::-1]


def _ways(share: Share, size: int, copies: int) -> int:
    """To put so many points within `share` into a sequence of `size`."""
    return math.comb(size, copies) * share.width**copies


def _root(value: int, degree: int) -> int:
    """Rounded down. Newton's steps fall to it from any guess that is too high."""
    if not value or degree == 1:
        return value
    exponent = math.log2(value) / degree
    shift = max(int(exponent) - 40, 0)
    root = int(2 ** (exponent - shift) * (1 + 1e-6) + 1) << shift
    while (lower := ((degree - 1) * root + value // root ** (degree - 1)) // degree) < root:
        root = lower
    return root
