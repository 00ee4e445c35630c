"""What a team sensed as it played, step by step: all that motion and sensing are learned from."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from commzoo.comms.codecs.units import Units
from commzoo.comms.fusion.linking import Frames
from commzoo.envs.engine.batch import Batch
from commzoo.envs.policies import RandomPolicy
from commzoo.envs.task import Task
from commzoo.envs.worlds import Worlds

type Array = np.ndarray
_STEPS, _MOST_AGENTS = 50, 512


class Recording(NamedTuple):
    """Observations in the user's coordinates; each array starts with [steps, worlds, agents]."""

    own: Array
    objects: Array
    mask: Array
    fresh: Array  # bool [steps, worlds]: whether an episode begins

    @classmethod
    def of(cls, observations: Sequence[Mapping[str, Array]], fresh: ArrayLike) -> Recording:
        parts = (np.stack([obs[key] for obs in observations]) for key in ("self", "objects", "mask"))
        own, objects, mask = parts
        return cls(own, objects, mask.astype(bool), np.reshape(fresh, mask.shape[:2]))

    def sequences(self, units: Units, most_frames: int) -> list[Frames]:
        """Each agent's own episodes in local coordinates, from those who sensed something most often."""
        steps, _, agents = self.mask.shape[:3]
        sequences: list[Frames] = []
        busiest = np.argsort(-self.mask.any(3).sum(0), axis=None, kind="stable")
        for world, agent in zip(*np.divmod(busiest[: max(most_frames // steps, 1)], agents), strict=True):
            objects, mask = units.local(self.objects[:, world, agent]), self.mask[:, world, agent]
            for episode in np.split(np.arange(steps), np.flatnonzero(self.fresh[:, world])):
                sequences.append([objects[t, mask[t]] for t in episode])
        return sequences


def random_play(worlds: Worlds, seed: int) -> Recording:
    """Reset a bare batch, let it act at random, and record its first worlds."""
    policy, view = RandomPolicy(worlds.action_spaces, seed), worlds.reset(seed)
    kept, ended = max(_MOST_AGENTS // worlds.n_agents, 1), np.ones(worlds.n_worlds, bool)
    observations, fresh = [], []
    for _ in range(_STEPS):
        observations.append({key: values[:kept].copy() for key, values in view.obs.items()})
        fresh.append(ended[:kept])
        step = worlds.step(policy(view.obs, ended))
        view, ended = step.view, step.ended
    return Recording.of(observations, fresh)


def play_task(task: Task, agents: int, seed: int = 0) -> Recording:
    """Random play of about so many `agents`, in worlds of their own."""
    return random_play(Batch(task, max(agents // task.n_agents, 1)), seed)
