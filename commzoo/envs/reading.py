"""A raw reading: pixels, ranges or features, which a scheme's perception turns into a short code."""

import math
from typing import Literal, NamedTuple, get_args

from commzoo.errors import UsageError, unknown

type Kind = Literal["patch", "image", "scan", "vector"]
MAX_READING = 2**20  # numbers


class Reading(NamedTuple):
    """The last `size` columns of each object, flattened in C order. Those before them, such as a place, stay.

    A `patch` is a camera's crop around one thing, whose brightness and contrast mean nothing. An `image` is
    a whole frame. Both have the shape (rows, columns) or (rows, columns, channels). A `scan` is a ring of
    ranges, and a `vector` is any other row of numbers.
    """

    shape: tuple[int, ...]
    kind: Kind
    in_self: bool = False
    """Whether `self` ends with such a reading too."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_picture(self) -> bool:
        return self.kind in ("patch", "image")

    def __str__(self) -> str:
        return f"{self.kind} of {' x '.join(map(str, self.shape))}"

    def check(self) -> None:
        if self.kind not in get_args(Kind.__value__):
            raise unknown("kind of reading", self.kind, get_args(Kind.__value__))
        needed = "(rows, columns) or (rows, columns, channels)" if self.is_picture else "(numbers,)"
        if len(self.shape) not in ((2, 3) if self.is_picture else (1,)) or min(self.shape) < 1:
            raise UsageError(f"each {self.kind} must have the shape {needed}, not {self.shape}")
        if self.size > MAX_READING:
            raise UsageError(f"a reading of {self.size:,} numbers is past the limit of {MAX_READING:,}")
