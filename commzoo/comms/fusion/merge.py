"""The selection step of fusion: which of the objects that an agent holds or receives it keeps.

An agent's own objects all stay apart, however alike. Each message is then matched against what the
agent has so far, one to one: `Tolerance` says which pairs may be one object, and where that leaves a
choice, the pairs are assigned jointly. What matches nothing is added. Of two copies of one object:

- the younger wins;
- at equal age, copies from disjoint sets of sensors are averaged, weighted by their number;
- otherwise the copy with more sensors behind it wins, then the more exact, then the one from fewer hops away.

So a copy that comes round a loop is recognised, and never counted twice.
"""

from typing import NamedTuple

import numpy as np

from commzoo.comms.arrays import chosen_rows
from commzoo.comms.fusion.sets import Sets
from commzoo.comms.fusion.tolerance import Tolerance
from commzoo.comms.kernels.counting_sort import grouped
from commzoo.comms.kernels.merging import merge_sets, unrolled
from commzoo.envs.engine.jit import njit

type Array = np.ndarray
_NONE = np.zeros((0, 0, 0), np.float32)
UNTRACED = np.zeros((0, 0), np.int64)


class Inboxes(NamedTuple):
    """Who receives what: row r reads the messages `source[start[r] : start[r + 1]]`, in that order."""

    start: Array
    source: Array


class Merged(NamedTuple):
    sets: Sets
    origin: Array  # int64 [rows, capacity]: where a slot came from, among known, then message slots; or -1
    dropped: Array  # int64 [rows]: distinct objects for which there was no room; exact up to 1,024
    changed: Array  # bool [rows]: who has taken a copy in. Once anyone has dropped one, that is everyone


@njit(cache=True, nogil=True)
def by_receiver(sender: Array, receiver: Array, rows: int) -> tuple[Array, Array]:
    """Where each receiver's links start, and the links in that order, whatever theirs. Linear in links.

    A receiver reads the senders after itself first, so that in a crowd each is first for someone.
    """
    ahead = sender - receiver
    by_sender = grouped(ahead + rows * (ahead < 0), np.arange(len(sender)), rows)[1]
    return grouped(receiver, by_sender, rows)


@njit(cache=True, nogil=True)
def inboxes(sender: Array, receiver: Array, rows: int) -> Inboxes:
    """The mail, where each link brings its sender's message."""
    start, order = by_receiver(sender, receiver, rows)
    return Inboxes(start, sender[order])


def merge(
    known: Sets,
    heard: Sets,
    mail: Inboxes,
    places: Array | None = None,
    *,
    tolerance: Tolerance,
    capacity: int,
    skew: int = 0,
    in_place: bool = False,
) -> Merged:
    """Add the decoded messages in `heard` to `known`, as `mail` delivers them.

    Past `capacity`, an agent keeps the objects nearest to its row of `places` [rows, 2]. With no places it
    keeps the youngest, then those from fewest hops away, then the first to arrive. `skew` is how many
    steps further apart than their ages say two sightings may be. `in_place` uses up `known`, which must have
    that capacity, no gradient and no array in common with `heard`, and gives no `origin`.
    """
    rows, _, width = known.objects.shape
    objects, sizes, tags, tracked, velocities = known if in_place else Sets.empty(rows, capacity, width)
    if not len(tolerance.forecast):
        velocities = None
    elif velocities is None:
        velocities = np.zeros((rows, capacity, width + 2), np.float32)
    origin = UNTRACED if in_place else np.empty((rows, capacity), np.int64)
    dropped, changed = np.zeros(rows, np.int64), np.empty(rows, bool)
    places = np.empty((rows, 0), np.float32) if places is None else np.ascontiguousarray(places, np.float32)
    held = known.objects, known.sizes, known.tags, _NONE if known.velocities is None else known.velocities
    sent = heard.objects, heard.sizes, heard.tags, _NONE if heard.velocities is None else heard.velocities
    out = objects, sizes, tags, _NONE if velocities is None else velocities, origin, dropped, changed
    merge_sets(*held, *sent, *mail, *tolerance, skew, places, unrolled(width), *out)
    tracked = heard.tracked if known.tracked is None else known.tracked
    if tracked is not None:  # the gradient follows each object that was kept
        tracked = chosen_rows([known.tensor(tracked.device), heard.tensor(tracked.device)], origin, objects)
    return Merged(Sets(objects, sizes, tags, tracked, velocities), origin, dropped, changed)
