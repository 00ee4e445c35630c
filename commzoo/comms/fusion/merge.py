"""The selection step of fusion: which of the objects that an agent holds or receives it keeps.

An agent's own objects all stay apart, however alike. Each message is then matched against what the
agent has so far, one to one. What matches nothing is added. Of two copies of one object:

- the younger wins;
- at equal age, copies from disjoint sets of sensors are averaged, weighted by their number;
- otherwise the copy with more sensors behind it wins, then the one from fewer hops away.

So a copy that comes round a loop is recognised, and never counted twice.
"""

from typing import NamedTuple

import numpy as np

from commzoo.comms.arrays import chosen_rows
from commzoo.comms.fusion.sets import TAGS, Sets
from commzoo.comms.kernels.counting_sort import grouped
from commzoo.comms.kernels.merging import merge_sets, unrolled
from commzoo.envs.engine.jit import njit

type Array = np.ndarray


class Inboxes(NamedTuple):
    """Who receives what: row r reads the messages `source[start[r] : start[r + 1]]`, in that order."""

    start: Array
    source: Array


class Tolerance(NamedTuple):
    """Copies match if sum_c precision[n, hops, c] * max(|gap_c| - drift_c * age gap, 0)^2 < 1.

    `hops` is the two copies' sum. Fuller messages are coarser, and n is the size of the fullest
    that either copy is likely to have crossed a link in: the larger of the two sets that hold them.
    """

    precision: Array  # float32 [sizes, hops, width]; the last entry of an axis serves beyond it
    drift: Array  # float32 [width]: the most that a column changes in one step
    reach: Array  # float32 [sizes, hops]: a gap in the first column that alone rules out a match

    @classmethod
    def of(cls, radius: Array, link_error: Array | float = 0.0, drift: Array | float = 0.0) -> Tolerance:
        """`radius` [width], widened in quadrature by `link_error` [sizes, width] for each link crossed."""
        error = np.maximum.accumulate(np.atleast_2d(link_error))[:, None]
        matters = (error > 0.02 * radius).any()
        error, hops = (error, np.arange(32)[:, None]) if matters else (error[:1], np.arange(1)[:, None])
        squared = np.square(radius) + hops * np.square(error)
        parts = 1 / squared, np.broadcast_to(drift, radius.shape), 1.001 * np.sqrt(squared[..., 0])
        return cls(*(part.astype(np.float32) for part in parts))


class Merged(NamedTuple):
    sets: Sets
    origin: Array  # int64 [rows, capacity]: where a slot came from, among known, then message slots; or -1
    dropped: Array  # int64 [rows]: distinct objects for which there was no room; exact up to 1,024


@njit(cache=True, nogil=True)
def inboxes(sender: Array, receiver: Array, rows: int) -> Inboxes:
    """Group links by receiver, so that their order never matters. Linear in links.

    A receiver reads the senders after itself first, so that in a crowd each is first for someone.
    """
    ahead = sender - receiver
    by_sender = grouped(ahead + rows * (ahead < 0), np.arange(len(sender)), rows)[1]
    start, order = grouped(receiver, by_sender, rows)
    return Inboxes(start, sender[order])


def merge(
    known: Sets,
    heard: Sets,
    mail: Inboxes,
    places: Array | None = None,
    *,
    tolerance: Tolerance,
    capacity: int,
) -> Merged:
    """Add the decoded messages in `heard` to `known`, as `mail` delivers them.

    Past `capacity`, an agent keeps the objects nearest to its row of `places` [rows, 2]. With no places it
    keeps the youngest, then those from fewest hops away, then the first to arrive.
    """
    rows, _, width = known.objects.shape
    objects, sizes = np.zeros((rows, capacity, width), np.float32), np.empty(rows, np.int64)
    tags = np.zeros((rows, capacity, TAGS), np.uint16)
    origin, dropped = np.empty((rows, capacity), np.int64), np.zeros(rows, np.int64)
    places = np.empty((rows, 0), np.float32) if places is None else np.ascontiguousarray(places, np.float32)
    inputs = known.objects, known.sizes, known.tags, heard.objects, heard.sizes, heard.tags
    merge_sets(*inputs, *mail, *tolerance, places, unrolled(width), objects, sizes, tags, origin, dropped)
    tracked = heard.tracked if known.tracked is None else known.tracked
    if tracked is not None:  # the gradient follows each object that was kept
        tracked = chosen_rows([known.tensor(tracked.device), heard.tensor(tracked.device)], origin, objects)
    return Merged(Sets(objects, sizes, tags, tracked), origin, dropped)
