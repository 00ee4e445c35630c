"""What a scheme learns from consecutive frames, without reward or identities: motion, sensing and exits."""

from typing import Any

import numpy as np

from commzoo.comms.codecs.units import Units
from commzoo.comms.fusion.linking import Frames, Links, link, motion_of
from commzoo.comms.fusion.motion import Motion
from commzoo.comms.fusion.recording import Recording
from commzoo.comms.fusion.sensing import Exits, Sensing, kind_of
from commzoo.envs.engine.jit import njit
from commzoo.envs.sensor import Sensor

type Array = np.ndarray
_FRAMES = 3000  # of a team's play, from which motion is learned
_RINGS, _ENOUGH = 24, 30  # a ring with fewer sightings is pooled with the next ones out
_MOST_AGENTS = 16  # of a team, whose sightings are compared
_CELLS = 48  # along each side of the map of exits
_LEAVING = 0.3  # the share of objects, beyond the usual, that must end at a place to make it an exit
_LEAST_ENDINGS = 0.3  # near a cell, weighted by distance


def from_play(
    recording: Recording, sensor: Sensor, units: Units, noise: Array, radius: Array
) -> dict[str, Any]:
    """Entries of a card. Two agents' sightings within `radius` [width] are taken for one object."""
    scale = units.scale.astype(float)
    links = link(recording.sequences(units, _FRAMES), scale, noise)
    learned = {"motion": motion_of(links, scale, noise) if (links.before >= 0).any() else None}
    if sensor.placed:
        return _records(learned | {"sensing": _sensing(recording, sensor, units, radius)})
    return _records(learned)


def from_frames(frames: Frames, units: Units, noise: Array) -> dict[str, Any]:
    """Entries of a card, for a recording of one scene."""
    scale = units.scale.astype(float)
    links = link([[units.local(frame) for frame in frames]], scale, noise)
    if not (links.before >= 0).any():
        return {}
    motion = motion_of(links, scale, noise)
    placed = len(scale) >= 2 and motion.step[:2].all()
    return _records({"motion": motion, "exits": _exits(links, motion) if placed else None})


def _records(learned: dict[str, Any]) -> dict[str, Any]:
    return {name: part.as_record() for name, part in learned.items() if part is not None}


def _sensing(recording: Recording, sensor: Sensor, units: Units, radius: Array) -> Sensing | None:
    """How often an agent sensed what a teammate did at the same moment, by its distance from that."""
    own, objects, mask = (part.reshape(-1, *part.shape[2:])[:, :_MOST_AGENTS] for part in recording[:3])
    viewpoints = sensor.viewpoints(own.reshape(-1, own.shape[2]))
    assert viewpoints is not None
    viewpoints, objects = units.local(viewpoints).reshape(*own.shape[:2], -1), units.local(objects)
    reach = float(np.linalg.norm((objects - viewpoints[:, :, None])[mask][:, :2], axis=1).max(initial=0))
    if own.shape[1] < 2 or not reach > 0:
        return None
    sensed, tried = _sightings(objects, np.ascontiguousarray(mask), viewpoints, units.scale, radius, reach)
    if len(sensor.frame) == 2:
        sensed[0], tried[0] = sensed[1], tried[1]
    chance = np.zeros(tried.shape)
    for kind, ring in np.ndindex(tried.shape):
        pooled = slice(ring, ring + 1 + np.searchsorted(tried[kind, ring:].cumsum(), _ENOUGH))
        chance[kind, ring] = sensed[kind, pooled].sum() / (tried[kind, pooled].sum() + 1)
    return Sensing(reach, chance)


@njit(cache=True, nogil=True)
def _sightings(
    objects: Array, mask: Array, viewpoints: Array, scale: Array, radius: Array, reach: float
) -> Array:
    """[2, kinds, rings]: how many of its teammates' objects an agent sensed too, and how many there were."""
    counts = np.zeros((2, 2, _RINGS))
    for moment in range(len(mask)):
        for witness, slot in zip(*np.nonzero(mask[moment])):  # noqa: B905 (Numba takes no `strict`)
            seen = objects[moment, witness, slot]
            for agent in range(mask.shape[1]):
                viewpoint = viewpoints[moment, agent]
                distance = np.hypot(seen[0] - viewpoint[0], seen[1] - viewpoint[1])
                if agent == witness or not distance < reach:
                    continue
                found = False
                for own in np.flatnonzero(mask[moment, agent]):
                    found |= np.square((objects[moment, agent, own] - seen) / radius).sum() < 1
                kind, ring = kind_of(seen, viewpoint, scale), min(int(distance / reach * _RINGS), _RINGS - 1)
                counts[0, kind, ring] += found
                counts[1, kind, ring] += 1
    return counts


def _exits(links: Links, motion: Motion) -> Exits | None:
    """The places where objects that were heading there were seldom seen again."""
    from scipy.ndimage import gaussian_filter  # slow to import

    heading = (links.objects + motion.persistence * links.moves())[:, :2]
    ended = np.ones(len(heading), bool)
    ended[links.before[links.before >= 0]] = False
    judged = ~links.ending & (links.before >= 0)
    if not (ended & judged).any():
        return None
    low, high = heading[judged].min(0) - 3 * motion.step[:2], heading[judged].max(0) + 3 * motion.step[:2]

    def near_each_cell(chosen: Array) -> Array:
        """How many of these objects, each weighted by a Gaussian that is 1 at its own cell."""
        counts, _ = np.histogramdd(heading[chosen], _CELLS, np.c_[low, high].tolist())
        return 2 * np.pi * gaussian_filter(counts, 1, mode="constant")

    ends, arrivals = near_each_cell(judged & ended), near_each_cell(judged)
    # Objects also end where a sensor just missed them, which is as likely anywhere.
    share = ends / np.maximum(arrivals, 1e-9)
    usual = np.quantile(share, 0.5, weights=arrivals, method="inverted_cdf")
    leaving = (share > usual + _LEAVING * (1 - usual)) & (ends > _LEAST_ENDINGS)
    return Exits(low, (high - low) / _CELLS, leaving) if leaving.any() else None
