"""Synthetic scenes: teams on connected graphs, who between them sense every object."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from commzoo.comms.fusion.sets import Sets

type Array = np.ndarray
type Source = Callable[[np.random.Generator, int], tuple[Array, Array]]
"""A source of data: (rng, sets) -> floats [sets, capacity, width] and how many rows of each count."""

MAX_AGENTS = 16
NEAREST_MISS = 0.005  # distinct objects are at least this far apart in some column, in units of its scale


class Scenes(NamedTuple):
    """Many scenes as one graph, with a row for each agent."""

    views: Sets
    ids: Array  # int64 [rows, capacity]: the object that each slot of a view shows, within its scene
    links: Array  # int64 [2, edges]
    scene: Array  # int64 [rows]: each agent's scene
    objects: Sets  # one row for each scene: the truth


def gaussian(capacity: int, width: int, shift: Array | float = 0.0, scale: Array | float = 1.0) -> Source:
    """0 to `capacity` objects from N(shift, scale^2)."""

    def draw(rng: np.random.Generator, sets: int) -> tuple[Array, Array]:
        objects = rng.standard_normal((sets, capacity, width), np.float32) * scale + shift
        return objects, rng.integers(0, capacity + 1, sets)

    return draw


def shuffled_places(sizes: Array, slots: int, rng: np.random.Generator) -> Array:
    """[sets, slots]: the places that each set fills, in random order, and then the others."""
    return np.argsort(rng.random((len(sizes), slots)) + (np.arange(slots) >= sizes[:, None]), axis=1)


def with_near_misses(objects: Array, least_gap: Array, rng: np.random.Generator, share: float) -> Array:
    """Turn a `share` of the odd-numbered objects into copies of their neighbours, moved in one column.

    Gaussian objects lie about 3.3 apart, so without these a filter may be loose enough to merge real
    neighbours and still score 1.0. A move is 1 to 30 times `least_gap` [width].
    """
    objects = objects.copy()
    sets, slots = np.nonzero(rng.random((len(objects), objects.shape[1] // 2)) < share)
    column = rng.integers(objects.shape[2], size=len(sets))
    objects[sets, 2 * slots + 1] = objects[sets, 2 * slots]
    objects[sets, 2 * slots + 1, column] += (
        least_gap[column] * 30 ** rng.random(len(sets)) * rng.choice([-1, 1], len(sets))
    )
    return objects


def make_scenes(objects: Array, sizes: Array, rng: np.random.Generator, noise: Array | float = 0.0) -> Scenes:
    """A scene of 2 to 16 agents around each set of `objects`. Each sensed value has an error of `noise`."""
    n_scenes, capacity, _ = objects.shape
    teams: Array = rng.integers(2, MAX_AGENTS + 1, (n_scenes,))
    first, scene = np.cumsum(teams) - teams, np.repeat(np.arange(n_scenes), teams)
    rows = np.arange(len(scene))
    place = rows - first[scene]

    # A random tree connects each team, and some further links close loops.
    joined = rows[place > 0]
    further = joined[rng.random(len(joined)) < 0.4]
    later = np.concatenate([joined, further])
    earlier = later - 1 - rng.integers(place[later])
    links = np.unique(np.array([np.r_[later, earlier], np.r_[earlier, later]]), axis=1)

    sees = rng.random((len(rows), capacity)) < 0.5 * rng.random((n_scenes, 1))[scene]
    witness = first[:, None] + (teams[:, None] * rng.random((n_scenes, capacity))).astype(int)
    sees[witness, np.arange(capacity)] = True
    truth = Sets.untagged(objects, sizes)
    sees &= truth.mask[scene]
    sensed = objects[scene] + noise * rng.standard_normal((len(rows), *objects.shape[1:]), np.float32)
    views = Sets.untagged(sensed.astype(np.float32), sizes[scene]).where(sees)
    # Discrete data holds equal objects, which no filter can tell apart: they share the first one's id.
    marks = objects.astype(float) @ np.sqrt(np.arange(objects.shape[2]) + np.pi)
    names = (marks[:, :, None] == marks[:, None]).argmax(-1)
    ids = np.where(views.mask, names[scene[:, None], np.argsort(~sees, axis=1, kind="stable")], -1)
    return Scenes(views, ids, links, scene, truth.where(truth.mask))
