"""Learning how objects move from consecutive frames, in which nothing says which object is which.

This is record linkage (Fellegi and Sunter, 1969). Near neighbours in time are the first links. Each pass
then weighs a gap in a column by how much commoner it is among links than among unrelated objects, and
assigns each frame to the next again.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from commzoo.comms.fusion.motion import MOST_PERSISTENCE, Motion
from commzoo.comms.kernels.assignment import assigned

type Array = np.ndarray
type Frames = Sequence[Array]
"""What one sensor found in consecutive steps, each [n, width]."""

_PASSES = 2
_STILL = 1e-4  # of a column's scale: a smaller change is rounding
_BINS = 44  # of gaps, each half an octave wide, from `_STILL` up
_RAREST = 2e-3  # the least share of unrelated objects that is assumed in a bin
_FEW = 50  # links, too few to judge a far gap by
_MOST_GAPS = 2**24  # compared in one pass; further frames are left out


class Links(NamedTuple):
    objects: Array  # [all, width]: the frames, one after another
    before: Array  # int [all]: the same object in the frame before, or -1
    ending: Array  # bool [all]: whether no frame follows this object's

    def moves(self) -> Array:
        """[all, width]: each object's change since the frame before, or 0."""
        return (self.objects - self.objects[self.before]) * (self.before >= 0)[:, None]


def link(sequences: Sequence[Frames], scale: Array, noise: Array) -> Links:
    """Follow objects through each of `sequences`. `scale` and `noise` [width] are those of the columns."""
    frames = [frame for sequence in sequences for frame in sequence]
    objects = np.concatenate([np.empty((0, len(scale))), *frames])
    pairs = list(_consecutive(sequences, len(scale)))
    links = Links(objects, np.full(len(objects), -1), np.ones(len(objects), bool))
    for old, _ in pairs:
        links.ending[old] = False
    pairs = [(old, new) for old, new in pairs if old.stop > old.start and new.stop > new.start]
    if not pairs:
        return links

    # A constant column is no evidence, for or against.
    varying = np.ptp(objects, axis=0) > _STILL * scale
    unrelated = _unrelated_gaps(frames, scale)
    furthest = max(np.square(unrelated / scale)[:, varying].sum(1).mean(), 2 * varying.sum()) / 4
    for old, new in pairs:
        distance = np.square((objects[new, None] - objects[old]) / scale).sum(2)
        nearest, rows = distance.argmin(1), np.arange(len(distance))
        mutual = (distance.argmin(0)[nearest] == rows) & (distance[rows, nearest] <= furthest)
        links.before[new] = np.where(mutual, old.start + nearest, -1)

    columns, by_chance = np.flatnonzero(varying), _shares(unrelated, scale, 0) + _RAREST
    for _ in range(_PASSES if varying.any() else 0):
        moves, linked = links.moves(), links.before >= 0
        twice = linked & linked[links.before]
        persistence = motion_of(links, scale, noise).persistence
        surprises = moves[twice] - persistence * moves[links.before[twice]]
        evidence = np.stack([_evidence(gaps, by_chance, scale) for gaps in (moves[linked], surprises)])
        few, links = linked.sum() < _FEW, links._replace(before=np.full(len(objects), -1))
        for old, new in pairs:
            followed = (links.before[old] >= 0) & (not few)
            velocity = (objects[old] - objects[links.before[old]]) * followed[:, None]
            gaps = objects[new, None] - objects[old] - persistence * velocity
            odds = evidence[followed.astype(int)[:, None], columns, _bins(gaps, scale)[..., columns]].sum(2)
            distance = np.square(gaps / scale).sum(2)
            odds -= np.log(len(followed)) + 0.1 * distance / furthest  # the latter breaks ties
            chosen = assigned(odds * (distance <= furthest) if few else odds)
            links.before[new] = np.where(chosen >= 0, old.start + chosen, -1)
    return links


def motion_of(links: Links, scale: Array, noise: Array) -> Motion:
    """The motion that `links` show, beyond what the sensor's `noise` explains. With none, nothing moves."""
    moves, linked = links.moves(), links.before >= 0
    count, twice = max(int(linked.sum()), 1), linked & linked[links.before]
    variance = np.square(moves).sum(0) / count
    jitter = 2 * _noise_variance(links, variance, noise)
    largest = np.abs(moves).max(0, initial=0) - 5 * np.sqrt(jitter)
    moving = (largest > _STILL * scale) | (variance > jitter * (1 + 6 / count**0.5) + (_STILL * scale) ** 2)
    step = np.sqrt(np.maximum(variance - jitter, 0)) * moving
    drift = (1.25 + 2 / count**0.5) * np.maximum(largest, 2 * step) * moving
    fastest = drift / scale
    if count < _FEW:  # other objects may go other ways
        drift = fastest.max() * scale * moving
    if count < _FEW or moving[:2].all():  # and a position may turn
        drift[:2] = np.maximum(drift[:2], fastest[:2].max() * scale[:2])
    drift = np.maximum(drift, np.sqrt(3 * jitter / count**0.5))  # so slow a movement hides in the noise
    persistence = Motion.bounded_by(drift).persistence * moving
    if twice.any():
        jitter = 0.95 * jitter  # a little too much would make any walk look straight
        now, then = moves[twice], moves[links.before[twice]]
        power = (np.square(now) + np.square(then)).mean(0) / 2 - jitter
        persistence = ((now * then).mean(0) + jitter / 2) / np.maximum(power, 1e-30) * moving
    return Motion(drift, step, persistence.clip(0, MOST_PERSISTENCE))


def _noise_variance(links: Links, variance: Array, noise: Array) -> Array:
    """That of `noise`, unless the frames are plainly cleaner, as a recording may be.

    Noise adds 2r to the `variance` v of the moves, and -r to their covariance c1 one step apart. Motion
    alone has c1^2 = c2 v, so r solves (c1 + r)^2 = c2 (v - 2r).
    """
    moves, before = links.moves(), links.before
    thrice = (before >= 0) & (before[before] >= 0) & (before[before[before]] >= 0)
    if thrice.sum() < _FEW:
        return np.square(noise)
    one, two = ((moves[thrice] * moves[then[thrice]]).mean(0) for then in (before, before[before]))
    found = np.sqrt(np.maximum(two * (two + 2 * one + variance), 0)) - one - two
    return np.where(found < np.square(noise) / 2, np.maximum(found, 0), np.square(noise))


def _consecutive(sequences: Sequence[Frames], width: int) -> Iterator[tuple[slice, slice]]:
    """The rows of each frame and of the next, among all objects."""
    start = gaps = 0
    for sequence in sequences:
        ends = np.cumsum([start, *map(len, sequence)]).tolist()
        for old, new in pairwise(slice(a, b) for a, b in pairwise(ends)):
            more = (old.stop - old.start) * (new.stop - new.start) * width
            if gaps + more <= _MOST_GAPS:
                gaps += more
                yield old, new
        start = ends[-1]


def _unrelated_gaps(frames: Frames, scale: Array) -> Array:
    """Gaps between objects of one frame, and a few that the scale alone suggests."""
    rng = np.random.default_rng(0)
    shuffled = [rng.permutation(frame) for frame in frames if len(frame) > 1]
    within = [frame - np.roll(frame, 1, axis=0) for frame in shuffled]
    return np.concatenate([*within, 2**0.5 * scale * rng.standard_normal((32, len(scale)))])


def _bins(gaps: Array, scale: Array) -> Array:
    return np.log2(np.maximum(np.square(gaps / (_STILL * scale)), 1)).astype(int).clip(max=_BINS - 1)


def _shares(gaps: Array, scale: Array, prior: Array | float) -> Array:
    """[width, bins]: a histogram of each column's gaps, with `prior` as if it were one more."""
    flat = (_bins(gaps, scale) + _BINS * np.arange(len(scale))).ravel()
    counts = np.bincount(flat, minlength=_BINS * len(scale)).reshape(-1, _BINS)
    return (counts + prior) / (len(gaps) + 1)


def _evidence(gaps: Array, by_chance: Array, scale: Array) -> Array:
    """[width, bins]: the log odds that a gap gives a link. A smaller gap never counts for less."""
    odds = np.log(_shares(gaps, scale, by_chance) / by_chance)
    return np.maximum.accumulate(odds[:, ::-1], axis=1)[:, ::-1]
