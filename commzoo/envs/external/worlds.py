"""Copies of someone else's ParallelEnv as a batch, so that commzoo's learners can train on it."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from commzoo import memory
from commzoo.envs.external.links import links_of
from commzoo.envs.external.observations import Elements, Roster
from commzoo.envs.rng import next_episode, streams
from commzoo.envs.task import World
from commzoo.envs.worlds import LINK_BYTES, Step, Turns, View, Worlds
from commzoo.errors import UsageError

type Array = np.ndarray
_FLAGS = ("acted", "terminated", "truncated", "present")
_NUMBER_BYTES = 32  # of an observed number: the env's own, and its copies in three views


class ExternalWorlds(Worlds):
    """Observations are `Elements`, and actions [worlds, agents, k], each padded to the largest agent's.

    Agents may come and go one by one, so `info` says of each whether it `acted`, was `terminated`
    or `truncated`, and is `present`. A world ends when no agent is left. The env's
    `state()` costs time, so it is read only `with_state`.
    """

    resumable = False

    def __init__(self, make: Callable[[], ParallelEnv], n_worlds: int, with_state: bool = False) -> None:
        self.envs = [make()]
        self.elements = elements = Elements(self.envs[0])
        self.n_worlds, self.n_agents, self.sensor = n_worlds, len(elements.agents), elements.sensor
        self.n_objects = None if elements.are_sets else self.n_agents
        self._actions = [self.envs[0].action_space(agent) for agent in elements.agents]
        for space in self.action_spaces:
            if not isinstance(space, spaces.Discrete | spaces.Box):
                raise UsageError(f"the learner takes Discrete or Box actions, not {space}")
        self.action_space, self._states = self.action_spaces[0], None
        if with_state and isinstance(space := getattr(self.envs[0], "state_space", None), spaces.Space):
            self._states = space
        self.state_space = spaces.Box(-np.inf, np.inf, (spaces.flatdim(self._states) if self._states else 0,))
        self.observation_space = spaces.Dict({"self": spaces.Box(-np.inf, np.inf, (elements.own_size,))})
        self._observations: dict[int, Mapping[Any, Any]] = {}
        self._rosters: dict[int, Roster] = {}
        self._make_the_rest(make)
        self._next_seeds = streams(None, n_worlds)[:, 0]

    def _make_the_rest(self, make: Callable[[], ParallelEnv]) -> None:
        first = self.envs[0]
        numbers = sum(spaces.flatdim(first.observation_space(agent)) for agent in self.elements.agents)
        try:
            self.claim_memory(_NUMBER_BYTES * (numbers + self.state_space.shape[0]), LINK_BYTES)
            for index in self._while_they_fit():
                if index:
                    self.envs.append(make())
        except UsageError:
            for env in self.envs:
                env.close()
            raise

    def _while_they_fit(self) -> Iterator[int]:
        return memory.while_they_fit(self.n_worlds, f"{self.n_worlds:,} copies of this env")

    def usual_links(self) -> float:
        """An env that gives its own links can tell them only once it runs."""
        return 0 if callable(getattr(self.envs[0].unwrapped, "links", None)) else super().usual_links()

    @property
    def action_spaces(self) -> list[spaces.Space]:
        return self._actions

    @property
    def groups(self) -> list[list[int]]:
        """The agents' rows, gathered by equal spaces."""
        env, agents = self.envs[0], self.elements.agents
        kinds = [(env.observation_space(agent), env.action_space(agent)) for agent in agents]
        leaders = [kinds.index(kind) for kind in kinds]
        return [np.flatnonzero(np.equal(leaders, leader)).tolist() for leader in sorted(set(leaders))]

    def reset(self, seed: int | None = None) -> View:
        if seed is not None:
            self._next_seeds = streams(seed, self.n_worlds)[:, 0]
        return self._begin(np.arange(self.n_worlds))

    def advance(self, actions: Any) -> Step:
        actions, rows = np.reshape(actions, (self.n_worlds, self.n_agents, -1)), self.elements.rows
        reward = np.zeros((self.n_worlds, self.n_agents), np.float32)
        flags = np.zeros((3, *reward.shape), bool)
        for w, env in enumerate(self.envs):
            chosen = {
                a: as_member(self.action_spaces[rows[a]], actions[w, rows[a]]) for a in self._rosters[w].live
            }
            self._observations[w], rewards, terminated, truncated, _ = env.step(chosen)
            self._rosters[w].update(env, terminated, truncated)
            for agent in chosen:
                over = terminated.get(agent, False)
                reward[w, rows[agent]] = np.asarray(rewards.get(agent, 0)).item()
                flags[:, w, rows[agent]] = True, over, not over and agent not in self._rosters[w].live
        ended, view = np.array([not roster.live for roster in self._rosters.values()]), self._view(flags)
        cut = flags[2].any(1)
        return Step(view, view, reward, ended & ~cut, ended & cut, Turns(*flags))

    def restart(self, step: Step) -> View:
        return self._begin(np.flatnonzero(step.ended))

    def world(self, index: int = 0) -> World:
        raise UsageError("only commzoo tasks can be drawn")

    def watch(self, observations: Mapping[Any, Any]) -> View:
        """The view of a batch of one whose env somebody else resets and steps."""
        self._observations[0], self._rosters[0] = observations, Roster(self.envs[0])
        return self._view(np.zeros((3, 1, self.n_agents), bool))

    def _begin(self, worlds: Array) -> View:
        """Every episode gets a seed, or its start would depend on what the env drew in the last."""
        seeds = self._next_seeds[worlds]
        self._next_seeds[worlds] = next_episode(seeds)
        chosen = worlds.tolist() if self._rosters else self._while_they_fit()  # many envs grow at first reset
        for w, seed in zip(chosen, (seeds >> 33).tolist(), strict=True):
            self._observations[w] = self.envs[w].reset(seed=seed)[0]
            self._rosters[w] = Roster(self.envs[w])
        return self._view(np.zeros((3, self.n_worlds, self.n_agents), bool))

    def _view(self, flags: Array) -> View:
        present = np.array([self.elements.present(roster.present) for roster in self._rosters.values()])
        readings = map(self.elements.read, self._observations.values(), present, strict=True)
        own, objects, mask = map(np.stack, zip(*readings, strict=True))
        links = [links_of(env, None, present[w]) + w * self.n_agents for w, env in enumerate(self.envs)]
        ids = np.where(mask, np.arange(mask[0].size, dtype=np.int32).reshape(mask.shape[1:]), -1)
        obs = {"self": own, "objects": objects, "mask": mask}
        states: list[Any] = [
            spaces.flatten(self._states, env.state()) if self._states else [] for env in self.envs
        ]
        state = np.array(states, np.float32)
        return View(obs, np.concatenate(links, axis=1), state, ids, present=present)


def as_member(space: spaces.Space, numbers: Array) -> Any:
    if isinstance(space, spaces.Discrete):
        return int(numbers[0])
    assert isinstance(space, spaces.Box)
    return numbers[: space.low.size].reshape(space.shape).astype(space.dtype)
