"""Which values objects take, and how often: what a scheme learns so that its messages can be short."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from commzoo.errors import UsageError

type Array = np.ndarray
_BINS = 32  # of a column that varies continuously
_MOST_VALUES = 256  # of one that does not
_MOST_CONTEXTS = 12
_SAME = 1e-4  # of a column's scale: values this near differ only by rounding
_RECURRING = 0.98  # in a discrete column, this share of later values has been seen before
_MOST_OBJECTS, _MOST_PARENTS = 2**16, 8  # that are looked at
_WORTH_A_PARENT = 0.1  # nats that it must save on values that it was not learned from
_LARGEST_COUNT = 2**20


class Histogram(NamedTuple):
    """Of one column, in a codec's local coordinates."""

    low: float
    high: float
    """Values beyond these are rare."""
    values: Array
    """The few that the column takes, in rising order. Without any, it has even bins from `low` to `high`."""
    parent: int
    """The earlier column that it depends on, or -1."""
    counts: Array
    """int [contexts, bins]. The contexts share the parent's bins evenly."""

    def bins_of(self, values: Array) -> Array:
        """The nearest bin to each value."""
        if len(self.values):
            return np.searchsorted((self.values[1:] + self.values[:-1]) / 2, values)
        bins = self.counts.shape[1]
        return np.searchsorted(self.low + (self.high - self.low) * (np.arange(1, bins) / bins), values)

    def contexts_of(self, values: Array, contexts: int) -> Array:
        """Which of a child's `contexts` each value gives it."""
        return self.bins_of(values) * contexts // self.counts.shape[1]


class Prior(NamedTuple):
    """A histogram for each column, given at most one earlier column, as in a Chow-Liu tree."""

    columns: list[Histogram]

    @classmethod
    def learned(cls, objects: Array, scale: Array, bounds: Array | None = None) -> Prior | None:
        """From `objects` [n, width], whose two halves come from other scenes or times. None from too few.

        `scale` [width] is the codec's, and `bounds` [2, width] are what an env declares.
        """
        if len(objects) < _BINS:
            return None
        objects = objects[:: -(-len(objects) // _MOST_OBJECTS)].astype(float)
        low, high = (objects.min(0), objects.max(0)) if bounds is None else bounds.astype(float)
        columns: list[Histogram] = []
        for c, values in enumerate(objects.T):
            few = _few_values(values, _SAME * scale[c], low[c], high[c])
            column = Histogram(low[c].item(), high[c].item(), few, -1, np.zeros((1, len(few) or _BINS), int))
            bins, best = column.bins_of(values), np.inf
            for parent in [-1, *range(max(c - _MOST_PARENTS, 0), c)]:
                contexts, given = 1, np.zeros(len(values), int)
                if parent >= 0:
                    contexts = min(columns[parent].counts.shape[1], _MOST_CONTEXTS)
                    given = columns[parent].contexts_of(objects[:, parent], contexts)
                shape = contexts, len(few) or _BINS
                halves = np.array_split(np.ravel_multi_index((given, bins), shape), 2)
                earlier, later = (
                    np.bincount(half, minlength=np.prod(shape)).reshape(shape) for half in halves
                )
                nats = (_surprise(earlier, later) + _surprise(later, earlier)) / len(values)
                if (nats := nats + _WORTH_A_PARENT * (parent >= 0)) < best:
                    best, column = nats, column._replace(parent=parent, counts=earlier + later)
            columns.append(column)
        return cls(columns)

    @classmethod
    def of(cls, record: Mapping[str, Any], width: int) -> Prior:
        """From what `as_record` gave."""
        columns = record.get("columns")
        if not isinstance(columns, list) or len(columns) != width:
            raise UsageError(f"a scheme's prior needs {width} columns")
        return cls([_checked(Histogram(**column), c) for c, column in enumerate(columns)])

    def as_record(self) -> dict[str, Any]:
        as_lists = (c._replace(values=c.values.tolist(), counts=c.counts.tolist()) for c in self.columns)
        return {"columns": [column._asdict() for column in as_lists]}


def _checked(column: Histogram, index: int) -> Histogram:
    low, high, parent = float(column.low), float(column.high), int(column.parent)
    values, counts = np.array(column.values, float), np.array(column.counts)
    shaped = values.ndim == 1 and counts.ndim == 2 and counts.shape[1] == (len(values) or _BINS)
    if not (
        shaped
        and len(values) <= _MOST_VALUES
        and len(counts) <= (_MOST_CONTEXTS if parent >= 0 else 1)
        and -1 <= parent < index
        and counts.dtype.kind == "i"
        and 0 <= counts.min() <= counts.max() <= _LARGEST_COUNT
        and np.isfinite([low, high, *values]).all()
        and low <= high
        and (np.diff(values) > 0).all()
    ):
        raise UsageError(f"column {index} of a scheme's prior is no histogram")
    return Histogram(low, high, values, parent, counts)


def _few_values(values: Array, rounding: float, low: float, high: float) -> Array:
    """The values of a discrete column, or none. One of whole numbers may take any within its bounds."""
    rounded = np.rint(values / rounding)
    firsts = np.unique(rounded, return_index=True)[1]
    earlier, later = np.array_split(rounded, 2)
    if len(firsts) > _MOST_VALUES or np.isin(later, earlier).mean() < _RECURRING:
        return np.empty(0)
    few = values[firsts]
    if (few == np.rint(few)).all() and high - low + len(few) < _MOST_VALUES:
        return np.union1d(few, np.arange(np.ceil(low), np.floor(high) + 1))
    return few


def _surprise(learned: Array, met: Array) -> float:
    """Nats for the counts that are `met`, under those that were `learned`; both are [contexts, bins]."""
    return float(-(met * np.log((learned + 1) / (learned + 1).sum(1, keepdims=True))).sum())
