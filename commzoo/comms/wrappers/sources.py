"""How the wrapper of one ParallelEnv learns what its agents sense, and who hears whom."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from pettingzoo import ParallelEnv

from commzoo.envs.adapters.parallel import TaskEnv
from commzoo.envs.external.follower import Follower, Geometry
from commzoo.envs.external.layout import Layout
from commzoo.envs.external.links import links_among
from commzoo.envs.worlds import Step

type Array = np.ndarray


class Sight(NamedTuple):
    """One moment, with a row for each possible agent."""

    own: Array
    objects: Array
    mask: Array
    links: Array
    present: Array | None  # None means all
    places: Array | None  # if `own` does not start with them
    replaced: Sequence[int] = ()  # rows that a newcomer has just taken over
    left: Sequence[int] = ()  # rows whose agent has had its last observation, in an episode that goes on
    action_masks: Mapping[Any, Any] = {}  # by agent, where the infos may not hold them yet


class FromObservations(Follower):
    """Reads and checks each agent's observation, as any env gives it."""

    _infos: Mapping = {}
    _linked: tuple[bytes, Array] | None = None  # who was present, and the links among all of those

    def step(self, actions: Mapping[Any, Any]) -> tuple[Mapping, Mapping, Mapping, Mapping, Mapping]:
        result = super().step(actions)
        self._infos = result[4]
        return result

    def sight(self) -> Sight:
        layout, sensed = self.layout, self.sensed
        obs, links = layout.sets(sensed), self._links_in_use()
        replaced: list[int] = []
        left: list[int] = []
        for agent in self.ended if self.listed else ():
            taken = self._lists_the_absent and self._infos[agent].get("present")
            (replaced if taken else left).append(layout.rows[agent])
        places = sensed.places[0] if layout.placed else None
        arrays = obs["self"][0], obs["objects"][0], obs["mask"][0], links, sensed.present[0], places
        return Sight(*arrays, replaced, left, self.masks)

    def _links_in_use(self) -> Array:
        links, present = self.links(), self.sensed.present
        if links is not None:
            return links_among(present, [links])
        if not self._linked or self._linked[0] != present.tobytes():
            self._linked = present.tobytes(), links_among(present, [None])
        return self._linked[1]


class FromBatch:
    """Takes a task's arrays from its batch, which is several times quicker."""

    def __init__(self, env: TaskEnv) -> None:
        self.env, self._unread = env, dict.fromkeys(env.possible_agents)
        self._step: Step | None = None

    def reset(self, seed: int | None = None, options: dict | None = None) -> tuple[Mapping, Mapping]:
        self._step = None
        return self.env.reset(seed, options)

    def step(self, actions: Mapping[Any, Any]) -> tuple[Mapping, Mapping, Mapping, Mapping, Mapping]:
        self._step, rewards, terminations, truncations, infos = self.env.advance(actions)
        return self._unread, rewards, terminations, truncations, infos

    def join(self) -> None:
        """Nothing is kept from one step to the next."""

    def sight(self) -> Sight:
        view, step = self.env.view, self._step
        arrays = view.obs["self"][0], view.obs["objects"][0], view.obs["mask"][0], view.links
        places = None if view.places is None else view.places[0]
        if view.present is None:
            return Sight(*arrays, None, places)
        if step is None or step.replaced is None:
            return Sight(*arrays, view.present[0], places)
        replaced, left = np.flatnonzero(step.replaced).tolist(), np.flatnonzero(step.left).tolist()
        return Sight(*arrays, view.present[0], places, replaced, left)


def source_of(env: ParallelEnv, layout: Layout, geometry: Geometry) -> FromObservations | FromBatch:
    if type(env) is TaskEnv and env.batch.has_task and layout.are_sets and not any(geometry):
        return FromBatch(env)
    return FromObservations(env, layout, geometry)
