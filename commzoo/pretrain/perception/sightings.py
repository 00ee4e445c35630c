"""The raw readings of a team's play, and which of them show one thing, as far as its own senses tell."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from commzoo.envs.sensor import Sensor, columns
from commzoo.pretrain.play import Frame

type Array = np.ndarray
_APART = 1e9  # between the groups within which nearest neighbours are looked for
_SAME_PLACE = 4.0  # deviations of the sensor: two errors in the plane lie further apart one time in 55
_USUAL_MOVES = 4.0  # times their lower quartile, which few of the wrong pairs come under


class Sightings(NamedTuple):
    """One entry for each object that an agent sensed."""

    readings: Array  # float32 [n, size]
    places: Array  # float64 [n, 2], or zero if objects have none
    step: Array  # int64 [n], which jumps between episodes
    world: Array
    agent: Array

    @classmethod
    def of(cls, frames: Iterable[Frame], sensor: Sensor) -> Sightings:
        assert sensor.reading
        parts, episodes = [], np.zeros(1, np.int64)
        for step, obs, fresh in frames:
            episodes, (world, agent, slot) = episodes + fresh, np.nonzero(obs["mask"])
            objects = obs["objects"][world, agent, slot]
            places = objects[:, :2].astype(float) if sensor.placed else np.zeros((len(objects), 2))
            readings = objects[:, -sensor.reading.size :].astype(np.float32, copy=False)
            parts.append((readings, places, step + episodes[world], world, agent))
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def at_one_place(self, sensor: Sensor) -> Array:
        """[2, pairs]: two agents' sightings in one step, which lie as near as their noise explains."""
        if not (sensor.placed and len(self.step)):
            return np.zeros((2, 0), np.int64)
        points = self._points(self.step, self.world)
        gaps, other = _nearest(points, points, rank=2)
        pairs = np.array([np.arange(len(other)), other])[:, gaps <= _same_place(sensor)]
        return np.unique(np.sort(pairs[:, self.agent[pairs[0]] != self.agent[pairs[1]]], axis=0), axis=1)

    def in_consecutive_steps(self, sensor: Sensor) -> Array:
        """[2, pairs]: a sighting, and the same agent's nearest in the next step, unless that is oddly far."""
        if not len(self.step):
            return np.zeros((2, 0), np.int64)
        who = self.world * (self.agent.max() + 1) + self.agent
        gaps, later = _nearest(self._points(self.step, who), self._points(self.step + 1, who), rank=1)
        found = gaps < _APART / 2
        if sensor.drift is not None:
            move = np.linalg.norm(columns("drift", sensor.drift, sensor.width)[:2])
        else:
            move = _USUAL_MOVES * np.quantile(gaps[found], 0.25) if found.any() else 0
        return np.array([np.arange(len(later)), later])[:, found & (gaps <= _same_place(sensor) + move)]

    def _points(self, step: Array, group: Array) -> Array:
        return np.column_stack([self.places, _APART * step, _APART * group])


def _same_place(sensor: Sensor) -> float:
    noise = columns("noise", 0 if sensor.noise is None else sensor.noise, sensor.width)
    return _SAME_PLACE * float(noise[:2].max(initial=0)) + 1e-6


def _nearest(points: Array, queries: Array, rank: int) -> tuple[Array, Array]:
    from scipy.spatial import KDTree  # slow to import

    gaps, found = KDTree(points).query(queries, [rank])
    return gaps[:, 0], found[:, 0]
