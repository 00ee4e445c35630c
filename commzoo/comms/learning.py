"""What a scheme learns from a team's random play, without reward: motion, sensing, and the prior.

These go into its card, and leave its weights alone. So a shipped scheme can learn them for any task.
"""

from copy import copy
from pathlib import Path
from typing import Any

import numpy as np

from commzoo.comms.codecs.units import Units
from commzoo.comms.fusion.linking import link, motion_of
from commzoo.comms.fusion.recording import Recording, play_task
from commzoo.comms.fusion.sensing import Sensing, kind_of
from commzoo.comms.fusion.tolerance import Tolerance
from commzoo.comms.network.prior import Prior
from commzoo.comms.scheme import Scheme, load
from commzoo.envs.engine.jit import njit
from commzoo.envs.registry import make_task
from commzoo.envs.sensor import Sensor, columns
from commzoo.envs.task import Task
from commzoo.envs.worlds import Worlds
from commzoo.errors import UsageError

type Array = np.ndarray
_PLAYERS = 512
_FRAMES, _QUICK_FRAMES = 3000, 800  # from which motion is learned: in pretraining, and on the spot
_RINGS, _ENOUGH = 24, 30  # a ring with fewer sightings is pooled with the next ones out
_MOST_AGENTS = 16  # of a team, whose sightings are compared


def adapt(scheme: Scheme | str | Path, task: Any) -> Scheme:
    """The scheme that a team uses on a commzoo task when it sends short messages, for a `Node` or to `save`.

    `task` is an id, an env or a batch.
    """
    if isinstance(task, str):
        task = make_task(task)
    elif isinstance(batch := getattr(getattr(task, "unwrapped", None), "batch", task), Worlds):
        task = batch.task if batch.has_task else None
    if not isinstance(task, Task):
        raise UsageError("only a commzoo task can be adapted to; for any other env, use `pretrain.fit`")
    scheme, sensor = scheme if isinstance(scheme, Scheme) else load(scheme), Sensor.of(task)
    if scheme.perception:  # it has learned all from the play that it was pretrained on
        return scheme
    scheme.require_width(sensor.width)
    return adapted(scheme, sensor)


def adapted(scheme: Scheme, sensor: Sensor) -> Scheme:
    """`scheme`, with what its card lacks learned from the sensor's task. The two share their weights.

    A control, which is not pretrained, learns no prior.
    """
    if sensor.task is None or sensor.signed or "prior" in scheme.card:
        return scheme
    noise = columns("noise", scheme.noise if sensor.noise is None else sensor.noise, sensor.width)
    learned = from_play(scheme, play_task(sensor.task, _PLAYERS), sensor, noise, _QUICK_FRAMES)
    if not scheme.pretrained:
        learned.pop("prior", None)
    twin = copy(scheme)
    twin.card = learned | scheme.card | {"noise": noise.tolist()}
    return twin


def from_play(
    scheme: Scheme, recording: Recording, sensor: Sensor, noise: Array, frames: int = _FRAMES
) -> dict[str, Any]:
    """Entries of a card, for a sensor with this `noise` [width]."""
    units = scheme.codec.units()
    scale, bounds = units.scale.astype(float), sensor.bounds
    links = link(recording.sequences(units, frames), scale, noise)
    by_world = units.local(recording.objects.swapaxes(0, 1)[recording.mask.swapaxes(0, 1)])
    bounds = None if bounds is None else units.local(bounds).clip(*units.bounds)
    learned: dict[str, Any] = {"prior": Prior.learned(by_world, scale, bounds)}
    if (links.before >= 0).any():
        learned["motion"] = motion_of(links, scale, noise)
    if sensor.placed:  # two agents' sightings within the filter's radius are taken for one object
        learned["sensing"] = _sensing(
            recording, sensor, units, Tolerance.of(scheme.radius, noise=noise).radius
        )
    return card_entries(learned)


def card_entries(learned: dict[str, Any]) -> dict[str, Any]:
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
