"""Worlds in which skills are learned. The task's own reward plays no part."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from commzoo.agents.hierarchy.skills import Skills, arrived
from commzoo.envs.engine.batch import Batch
from commzoo.envs.worlds import Step, Turns, View, WorldsWrapper

type Array = np.ndarray
_EXPLORERS, _HOLDS = 0.3, 0.25  # shares of agents, and of the others' goals
_PROGRESS, _NEW_CELL = 0.05, 0.1  # rewards; an arrival and a new object each pay 1
_CELLS = 32  # along each side of an agent's record of where it has been, which wraps around


class Practice(WorldsWrapper):
    """Some agents explore for a whole episode: they earn by sensing new objects and entering new cells.

    The others are given goals, each an episode of its own: to reach the place where an object or a teammate
    was, or to stay where they are.
    """

    kept = ("inner", "exploring", "places", "own", "sensed", "visited")
    inner: Batch

    def __init__(self, inner: Batch, skills: Skills) -> None:
        super().__init__(inner)
        self.skills, shape = skills, (inner.n_worlds, inner.n_agents)
        self.exploring, self.places = np.zeros(shape, bool), np.zeros((*shape, 2), np.float32)
        self.own = inner.agents.copy()
        self.sensed = np.zeros((*shape, inner.task.object_count + 1), bool)  # the last is for padding
        self.visited = np.zeros((*shape, _CELLS**2), bool)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"rng": self.rng.bit_generator.state}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        self.rng.bit_generator.state = state["rng"]

    def reset(self, seed: int | None = None) -> View:
        self.rng = np.random.default_rng(seed)
        return self._begin(self.inner.reset(seed), np.ones(self.n_worlds, bool))

    def restart(self, step: Step) -> View:
        return self._begin(self.inner.restart(self._inner_step), step.ended)

    def advance(self, actions: Any) -> Step:
        self._inner_step = step = self.inner.advance(actions)
        before, self.own = self.own, step.obs["self"]
        gaps = [np.linalg.norm(self.places - own[..., :2], axis=-1) for own in (before, self.own)]
        whole = step.turns
        left = whole.terminated & ~step.terminated[:, None]
        stayed = whole.acted & ~left
        done = arrived(self.task, self.own, self.places) & ~self.exploring & stayed
        progress = done + _PROGRESS * (gaps[0] - gaps[1]) / self.task.stride
        reward = np.where(self.exploring, self._novelty(step.final), progress).astype(np.float32) * stayed
        self._assign_goals(done | ~stayed)
        turns = Turns(whole.acted, done, (whole.terminated | whole.truncated) & ~done)
        view = self._for_skills(step.final)._replace(info={"arrivals": done.astype(np.float32)})
        return step._replace(view=view, final=view, reward=reward, own_turns=turns, figures={})

    def _begin(self, view: View, worlds: Array) -> View:
        self.own = view.obs["self"]
        self.exploring[worlds] = self.rng.random((worlds.sum(), self.n_agents)) < _EXPLORERS
        self.sensed[worlds], self.visited[worlds] = False, False
        self._novelty(view)
        self._assign_goals(np.repeat(worlds[:, None], self.n_agents, axis=1))
        return self._for_skills(view)

    def _for_skills(self, view: View) -> View:
        return view._replace(
            obs=self.skills.observations(self.own, self.exploring, self.places, view.action_mask)
        )

    def _assign_goals(self, idle: Array) -> None:
        """Give `idle` agents new goals. In a large arena, the nearest of several draws keeps one near."""
        world, here = np.nonzero(idle)[0], self.own[idle][:, :2]
        sites = np.concatenate([self.inner.objects[..., :2], self.own[..., :2]], axis=1)
        draws = self.rng.integers(
            sites.shape[1], size=(len(world), min(math.ceil(self.task.arena**2 / 4), 64))
        )
        drawn = sites[world[:, None], draws]
        places = drawn[np.arange(len(world)), np.square(drawn - here[:, None]).sum(-1).argmin(1)]
        self.places[idle] = np.where(self.rng.random((len(world), 1)) < _HOLDS, here, places)

    def _novelty(self, view: View) -> Array:
        """Note what agents sense and where they are, and give the reward for what was new in that."""
        found = (~np.take_along_axis(self.sensed, view.ids, 2) & view.obs["mask"]).sum(2)
        np.put_along_axis(self.sensed, view.ids, True, 2)
        cell = (np.floor(self.own[..., :2] / self.task.stride + 0.25).astype(int) % _CELLS) @ [[_CELLS], [1]]
        entered = ~np.take_along_axis(self.visited, cell, 2)[..., 0]
        np.put_along_axis(self.visited, cell, True, 2)
        return found + _NEW_CELL * entered
